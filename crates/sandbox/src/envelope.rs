//! The JSON of replies, in SerpBase's shape.

use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_model::reply::Balance;
use serde_json::{Value, json};

use crate::results;

pub const INVALID: u32 = 1000;
pub const BAD_KEY: u32 = 1001;
pub const UNKNOWN_ROUTE: u32 = 1004;
pub const OUT_OF_CREDITS: u32 = 1020;
pub const THROTTLED: u32 = 1029;
pub const PENDING: u32 = 1202;
pub const UNAVAILABLE: u32 = 1503;

pub fn error(status: u32, request_id: &str) -> Value {
    let error = words(status);
    json!({"status": status, "request_id": request_id, "elapsed_ms": 0, "credits_charged": 0, "error": error})
}

pub fn words(status: u32) -> &'static str {
    match status {
        INVALID => "invalid request",
        BAD_KEY => "invalid API key",
        UNKNOWN_ROUTE => "unknown route",
        OUT_OF_CREDITS => "insufficient credits",
        THROTTLED => "rate limit exceeded",
        1500.. => "temporarily unavailable",
        _ => "refused",
    }
}

pub fn balance(balance: Balance) -> Value {
    json!({
        "status": 0,
        "credits": balance.total(),
        "permanent_credits": balance.permanent,
        "expiring_credits": balance.expiring,
        "expiring_expires_at": balance.expires_at.map_or(0, |at| at.as_second()),
    })
}

pub fn success(endpoint: &str, payload: &Value, id: &str, took: Duration, charge: Option<Credits>) -> Value {
    let (key, results) = results::of(endpoint, payload);
    json!({
        "status": 0,
        "request_id": id,
        "elapsed_ms": took.as_millis() as u64,
        "credits_charged": charge,
        "query": payload["q"],
        key: results,
    })
}

/// The answer to a submit, and to a poll that comes too early.
pub fn pending(ticket: &str, id: &str, charge: Option<Credits>) -> Value {
    json!({"status": PENDING, "request_id": id, "elapsed_ms": 0, "credits_charged": charge, "ticket": ticket})
}
