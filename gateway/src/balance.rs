//! What a key may still spend.

use axum::http::header::CONTENT_TYPE;
use axum::response::{AppendHeaders, IntoResponse, Response};
use creditfleet_ledger::FleetKey;
use creditfleet_model::Credits;

use crate::Shared;
use crate::in_force::InForce;
use crate::refusal::Refusal;

pub async fn serve(shared: &Shared, in_force: &InForce, key: &FleetKey) -> Result<Response, Refusal> {
    let (state, allowances) = (shared.store.state().await?, &in_force.config.budget.by_tag);
    let mut left = state.funds().available(state.expiring_counts).unwrap_or(Credits::MAX);
    for client in allowances.clients_of(serde_json::to_string(&key.terms.tags).ok().as_deref()) {
        let standing = shared.store.client_standing(allowances, &client).await?;
        left = left.min(standing.available().unwrap_or(left));
    }
    let (headers, body) = in_force.serving.balance(left.max(Credits::ZERO));
    Ok(([(CONTENT_TYPE, "application/json")], AppendHeaders(headers), body).into_response())
}
