//! A request in the provider's own shape.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{self, HeaderMap, StatusCode};
use axum::response::Response;
use creditfleet_model::suggest::excerpt;
use creditfleet_model::task::{MAX_PAYLOAD_BYTES, Task};
use creditfleet_provider::catalog::Method;
use creditfleet_provider::profile::Headers;
use creditfleet_provider::quote::Quote;

use crate::access::Caller;
use crate::exchange::{self, Order};
use crate::in_force::InForce;
use crate::refusal::{Code, Refusal};
use crate::routing::Route;
use crate::terms::Terms;
use crate::{Shared, answer, balance, body};

struct Sent<'a>(&'a HeaderMap);

impl Headers for Sent<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str().ok()
    }
}

pub async fn serve(State(shared): State<Arc<Shared>>, request: Request) -> Result<Response, Refusal> {
    let (in_force, (head, unread)) = (shared.configs.current(), request.into_parts());
    let (caller, (bytes, held)) = match in_force.serving.key_in_head(&Sent(&head.headers), query(&head)) {
        None if in_force.serving.has_key_in_body() => {
            let read = shared.room.read(None, unread, body::CALL).await?;
            (Caller::admit(&shared, in_force.serving.key_in_body(&read.0)).await?, read)
        }
        secret => {
            let caller = Caller::admit(&shared, secret).await?;
            let read = shared.room.read(Some(&caller.key), unread, body::CALL).await?;
            (caller, read)
        }
    };
    let names = match in_force.routes.find(head.uri.path())? {
        Route::Endpoints(names) => names,
        Route::Balance => return balance::serve(&shared, &in_force, &caller.key).await,
        Route::JobsOnly => {
            let why = format!(
                "`{}` answers with a ticket, so it is reached only through jobs",
                excerpt(head.uri.path())
            );
            return Err(Code::NotFound.because(why));
        }
    };
    check_method(&head.method, in_force.serving.method())?;
    let Terms { priority, tags, reuse, idempotency_key } =
        Terms::read(&head.headers, &caller.key, &in_force.config.budget.by_tag)?;
    let (endpoint, payload) = dearest(&in_force, names, query(&head), &bytes)?;
    drop((head, bytes));

    let task =
        Task { id: caller.key.new_task_id(), endpoint, priority, payload, tags, reuse, ..Task::default() };
    let order = Order { task, idempotency_key, _held: held };
    let ending = exchange::make(&shared, &caller.key, order, in_force.config.gateway.wait).await?;
    let mut response = answer::of(&shared, ending, caller).await;
    // Each repeat would get all our attempts anew.
    if response.status() == StatusCode::BAD_GATEWAY && in_force.config.profile.clients_repeat_502 {
        *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    }
    Ok(response)
}

fn query(head: &Parts) -> &str {
    head.uri.query().unwrap_or_default()
}

fn check_method(used: &http::Method, method: Method) -> Result<(), Refusal> {
    let method = format!("{method:?}").to_uppercase();
    match used.as_str() == method {
        true => Ok(()),
        false => Err(Code::WrongMethod.because(format!("this endpoint takes {method}"))),
    }
}

/// The endpoint and the payload, for the dearest of the entries that take this request.
fn dearest(
    in_force: &InForce,
    names: &[String],
    query: &str,
    body: &[u8],
) -> Result<(String, String), Refusal> {
    let (profile, catalog) = (&in_force.config.profile, &in_force.config.catalog);
    let priced = |name: &String| {
        let type_of = |field: &str| profile.field_type(catalog, name, field);
        let payload =
            in_force.serving.payload(query, body, type_of).map_err(|why| Code::BadRequest.because(why))?;
        if payload.len() > MAX_PAYLOAD_BYTES {
            return Err(Code::TooLarge.because("the payload is over the limit of 1 MB"));
        }
        let quote = Quote::of(catalog, name, &payload, None).map_err(|why| Code::BadRequest.because(why))?;
        Ok((quote.price, name.clone(), payload))
    };
    let best = names.iter().map(priced).max_by_key(|offer| offer.as_ref().ok().map(|(price, ..)| *price));
    let (_, name, payload) =
        best.unwrap_or_else(|| Err(Code::NotFound.because("no endpoint has this path")))?;
    Ok((name, payload))
}
