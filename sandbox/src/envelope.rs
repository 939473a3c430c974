//! The JSON of replies, in SerpBase's shape.

use std::time::Duration;

use creditfleet_core::Credits;
use creditfleet_core::reply::Balance;
use serde_json::{Value, json};

pub const INVALID: u32 = 1000;
pub const BAD_KEY: u32 = 1001;
pub const UNKNOWN_ROUTE: u32 = 1004;
pub const OUT_OF_CREDITS: u32 = 1020;
pub const THROTTLED: u32 = 1029;
pub const UNAVAILABLE: u32 = 1503;

pub fn error(status: u32, request_id: &str) -> Value {
    let error = match status {
        INVALID => "invalid request",
        BAD_KEY => "invalid API key",
        UNKNOWN_ROUTE => "unknown route",
        OUT_OF_CREDITS => "insufficient credits",
        THROTTLED => "rate limit exceeded",
        1500.. => "temporarily unavailable",
        _ => "refused",
    };
    json!({"status": status, "request_id": request_id, "elapsed_ms": 0, "credits_charged": 0, "error": error})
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

/// The results depend on the endpoint and the payload alone.
pub fn success(endpoint: &str, payload: &Value, id: &str, took: Duration, charge: Option<Credits>) -> Value {
    let topic =
        ["q", "feature_id", "url"].iter().find_map(|field| payload[field].as_str()).unwrap_or(endpoint);
    let slug: String = topic
        .chars()
        .take(40)
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
        .collect();
    let result = |(kind, rank): (&str, u32)| json!({"rank": rank, "title": format!("{topic}: {kind}"), "link": format!("https://example.com/{kind}/{slug}")});
    let key = results_key(endpoint);
    let results = match key {
        "place" => result(("details", 1)),
        _ => ["guide", "reviews", "prices"].into_iter().zip(1..).map(result).collect(),
    };
    json!({
        "status": 0,
        "request_id": id,
        "elapsed_ms": took.as_millis() as u64,
        "credits_charged": charge,
        "query": payload["q"],
        key: results,
    })
}

fn results_key(endpoint: &str) -> &'static str {
    let keys = [
        ("maps/detail", "place"),
        ("maps", "places"),
        ("image", "images"),
        ("news", "news"),
        ("video", "videos"),
    ];
    keys.into_iter().find(|(word, _)| endpoint.contains(word)).map_or("organic", |(_, key)| key)
}
