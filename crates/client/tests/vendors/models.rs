//! The profiles for language models, against replies in their vendors' shapes.

use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_model::reply::Outcome::{BadKey, Invalid, OutOfCredits, Success, Throttled, Transient};
use creditfleet_provider::catalog::price_list::PriceList;
use serde_json::{Value, json};

use crate::mock::{FREE, KEY, Mock, UNKNOWN, builtin, whole};

const BEARER: (&str, &str) = ("authorization", "Bearer sesame-4f9a27c1");

/// In millionths, at one for a token of input, four for output and a tenth for a read of the cache.
fn metered(profile: &str, endpoint: &str, usage: Value) -> i64 {
    let mut catalog = builtin(profile).catalog.clone();
    let payload = r#"{"model":"m"}"#;
    let unrated = catalog.get(endpoint).unwrap().usage.as_ref().unwrap().bound(payload, Credits::ZERO);
    assert!(unrated.unwrap_err().contains("catalog sync"));
    let list = json!({"m": {
        "input_cost_per_token": 1e-6, "output_cost_per_token": 4e-6, "cache_read_input_token_cost": 1e-7,
    }});
    PriceList::parse(&list.to_string()).unwrap().fill(&mut catalog, None).unwrap();
    let bound = catalog.get(endpoint).unwrap().usage.as_ref().unwrap().bound(payload, Credits::ZERO).unwrap();
    bound.metering.read(&json!({"usage": usage}).to_string()).unwrap().credits.micros()
}

fn error(member: &str, code: impl Into<Value>, message: &str) -> String {
    json!({"error": {member: code.into(), "message": message}}).to_string()
}

#[tokio::test]
async fn openai() {
    let mock = Mock::new(builtin("openai")).await;
    mock.send("chat/completions", "{}").await.check("POST /v1/chat/completions", BEARER, "{}");
    mock.check(&[
        (200, r#"{"id":"chatcmpl-1","choices":[],"usage":{}}"#, Success, UNKNOWN),
        (200, r#"{"id":"resp_1","error":null,"output":[]}"#, Success, UNKNOWN),
        (400, &error("code", "context_length_exceeded", "Too long"), Invalid, FREE),
        (401, &error("code", "invalid_api_key", "Incorrect API key provided"), BadKey, FREE),
        (429, &error("code", "insufficient_quota", "You exceeded your current quota"), OutOfCredits, FREE),
        (429, &error("code", "rate_limit_exceeded", "Rate limit reached"), Throttled, FREE),
        (429, &error("code", "rate_limit_exceeded", "Request too large for m"), Invalid, FREE),
        (500, &error("type", "server_error", "The server had an error"), Transient, FREE),
        (500, r#"{"error":{"message":"Broke off"},"usage":{}}"#, Transient, UNKNOWN),
        (502, "<html>Bad Gateway</html>", Transient, UNKNOWN),
        (429, &error("code", "project_spend_limit_exceeded", "Over the limit"), OutOfCredits, FREE),
        (503, &error("type", "server_error", "The engine is overloaded"), Transient, FREE),
    ])
    .await;
    let headers = [
        ("x-ratelimit-limit-requests", "600"),
        ("x-ratelimit-remaining-requests", "0"),
        ("x-ratelimit-reset-requests", "6m0s"),
    ];
    let limit = mock.call(200, &headers, "{}").await.limit;
    assert_eq!(
        (limit.requests_per_second, limit.exhausted_for),
        (Some(10.0), Some(Duration::from_secs(360)))
    );

    let usage = json!({"prompt_tokens": 150, "prompt_tokens_details": {"cached_tokens": 100}, "completion_tokens": 20});
    assert_eq!(metered("openai", "chat/completions", usage), 50 + 10 + 80);
    let usage =
        json!({"input_tokens": 150, "input_tokens_details": {"cached_tokens": 100}, "output_tokens": 20});
    assert_eq!(metered("openai", "responses", usage), 50 + 10 + 80);
}

#[tokio::test]
async fn anthropic() {
    let mock = Mock::new(builtin("anthropic")).await;
    let sent = mock.send("messages", "{}").await;
    sent.check("POST /v1/messages", ("x-api-key", KEY), "{}");
    assert_eq!(sent.headers["anthropic-version"], "2023-06-01");
    mock.check(&[
        (200, r#"{"id":"msg_1","type":"message","content":[]}"#, Success, UNKNOWN),
        (400, &error("type", "invalid_request_error", "max_tokens: Field required"), Invalid, FREE),
        (400, &error("type", "invalid_request_error", "Your credit balance is too low"), OutOfCredits, FREE),
        (401, &error("type", "authentication_error", "invalid x-api-key"), BadKey, FREE),
        (429, &error("type", "rate_limit_error", "Rate limit exceeded"), Throttled, FREE),
        (429, r#"{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}"#, OutOfCredits, FREE),
        (400, r#"{"error":{"details":{"error_code":"organization_on_hold"}}}"#, BadKey, FREE),
        (500, &error("type", "api_error", "Internal server error"), Transient, FREE),
        (529, &error("type", "overloaded_error", "Overloaded"), Transient, FREE),
    ])
    .await;
    let usage = json!({
        "input_tokens": 50,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 10},
        "output_tokens": 20,
    });
    assert_eq!(metered("anthropic", "messages", usage), 50 + 10 + 25 + 20 + 80);
}

#[tokio::test]
async fn openrouter() {
    let mock = Mock::new(builtin("openrouter")).await;
    mock.send("chat/completions", "{}").await.check("POST /api/v1/chat/completions", BEARER, "{}");
    let empty = error("code", 402, "Insufficient credits");
    mock.check(&[
        (200, r#"{"id":"gen-1","choices":[{}],"usage":{"cost":0.00095}}"#, Success, Some("0.00095")),
        (200, r#"{"id":"gen-1","choices":[{}],"usage":{"cost":1.2e-7}}"#, Success, Some("0.000001")),
        (200, &error("code", 502, "The provider failed"), Transient, UNKNOWN),
        (200, r#"{"choices":[{"error":{"code":502}}],"usage":{"cost":0.01}}"#, Transient, Some("0.01")),
        (401, &error("code", 401, "No auth credentials found"), BadKey, FREE),
        (402, &empty, OutOfCredits, FREE),
        (402, r#"{"error":{"metadata":{"reason":"weight_exceeds_budget"}}}"#, Invalid, FREE),
        (403, r#"{"error":{"metadata":{"limit_source":"openrouter_key_limit"}}}"#, OutOfCredits, FREE),
        (403, &error("code", 403, "Input was flagged"), Invalid, FREE),
    ])
    .await;
    assert_eq!(whole(mock.call(402, &[("Retry-After", "5")], &empty).await).outcome, Throttled);
    let usage = json!({"prompt_tokens": 50, "completion_tokens": 20});
    assert_eq!(metered("openrouter", "chat/completions", usage), 50 + 80);
}
