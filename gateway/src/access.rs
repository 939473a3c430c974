//! Who is calling, and how many requests each key has open.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use creditfleet_ledger::FleetKey;
use creditfleet_provider::profile::serving::authorizing_key;

use crate::refusal::{Code, Refusal};
use crate::{Shared, locked};

/// Open requests by their key's hash.
#[derive(Clone, Default)]
pub struct Seats(Arc<Mutex<HashMap<String, u32>>>);

/// A request with a key in force. It counts as open until this is dropped.
/// As an extractor it takes the key from `Authorization`.
pub struct Caller {
    pub key: Arc<FleetKey>,
    seats: Seats,
}

impl Caller {
    pub async fn admit(shared: &Shared, secret: Option<String>) -> Result<Self, Refusal> {
        let secret = secret.ok_or_else(|| {
            Code::BadKey.because(
                "the request has no fleet key. Send one from `creditfleet keys create` where the provider's key \
                 would go, or as a bearer token",
            )
        })?;
        let key = shared.keyring.find(&secret).await?;
        let key =
            key.ok_or_else(|| Code::BadKey.because("this fleet key is unknown, or has been revoked"))?;
        let most = shared.configs.current().config.gateway.max_open_requests;
        let mut seats = locked(&shared.seats.0);
        let open = seats.entry(key.hash.clone()).or_default();
        if *open >= most {
            let why = format!("this key has {open} requests open, and `gateway.max_open_requests` is {most}");
            return Err(Code::TooManyRequests.because(why));
        }
        *open += 1;
        Ok(Self { key, seats: shared.seats.clone() })
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        let mut seats = locked(&self.seats.0);
        match seats.get_mut(&self.key.hash) {
            Some(open @ 2..) => *open -= 1,
            _ => _ = seats.remove(&self.key.hash),
        }
    }
}

impl FromRequestParts<Arc<Shared>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Refusal> {
        let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        Self::admit(shared, header.and_then(authorizing_key)).await
    }
}
