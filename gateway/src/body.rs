//! Reading a request's body within limits of size, time and memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use creditfleet_ledger::FleetKey;
use creditfleet_model::task::MAX_PAYLOAD_BYTES;
use futures_util::StreamExt;
use tokio::time::timeout;

use crate::refusal::{Code, Refusal};
use crate::shares::{Held, Pool, Short};

/// What all the bodies in memory may take together.
const ROOM_BYTES: usize = 48 << 20;
/// A body this small needs no room, so large ones cannot keep ordinary calls out.
const SMALL_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: usize,
    pub time: Duration,
}

pub const CALL: Limits = Limits { bytes: MAX_PAYLOAD_BYTES, time: Duration::from_secs(10) };

pub struct Room(Pool);

impl Default for Room {
    fn default() -> Self {
        Self(Pool::new(ROOM_BYTES))
    }
}

impl Room {
    /// The room that it returns is to be kept for as long as the body, or a copy of it. Callers whose key is not known
    /// yet count as one.
    pub async fn read(
        &self,
        key: Option<&FleetKey>,
        body: Body,
        limits: Limits,
    ) -> Result<(Vec<u8>, Held), Refusal> {
        let too_large =
            || Code::TooLarge.because(format!("the body is over the limit of {} MB", limits.bytes >> 20));
        if body.size_hint().lower() > limits.bytes as u64 {
            return Err(too_large());
        }
        let reading = async {
            let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
            let mut held = self.0.open(key.map_or("", |key| &key.hash));
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|_| Code::BadRequest.because("the body was cut short"))?;
                if bytes.len() + chunk.len() > limits.bytes {
                    return Err(too_large());
                }
                held.grow_to((bytes.len() + chunk.len()).saturating_sub(SMALL_BYTES)).map_err(no_room)?;
                bytes.extend_from_slice(&chunk);
            }
            Ok((bytes, held))
        };
        let too_slow =
            |_| Code::TooSlow.because(format!("the body did not arrive within {} s", limits.time.as_secs()));
        timeout(limits.time, reading).await.map_err(too_slow)?
    }
}

fn no_room(short: Short) -> Refusal {
    match short {
        Short::Share => Code::TooManyRequests.because("this key is sending too many large bodies at once"),
        Short::Pool => Code::Unavailable.because("the gateway is receiving too many large bodies at once"),
    }
}
