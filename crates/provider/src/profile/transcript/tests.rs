use serde_json::{Value, json};

use super::*;
use crate::profile::Profile;
use crate::profile::protocol::NoHeaders;

const KEY: &str = "sk-test-5c81e07d";

struct Read {
    item: Item,
    digest: Value,
    text: String,
}

/// Reads the events in chunks of every small size, which must make no difference.
fn read(profile: &str, path: &str, events: &[Value]) -> Read {
    let protocol = Protocol::new(&Profile::builtin(profile).unwrap(), KEY);
    let spell = |event: &Value| match (event.as_str(), event["type"].as_str()) {
        (Some(data), _) => format!(": a comment\n\ndata:{data}\n\n"),
        (_, Some(name)) => format!("event: {name}\r\ndata: {event}\r\n\r\n"),
        _ => format!("data: {event}\n\n"),
    };
    let sent: String = events.iter().map(spell).collect();
    let response = Response { status: 200, headers: &NoHeaders, received_at: jiff::Timestamp::now() };
    let in_chunks = |size| {
        let prepared = protocol.prepare(path, r#"{"_http":{"stream":true}}"#.into()).unwrap();
        let (mut transcript, mut passed) = (Transcript::new(&protocol, prepared.stream.unwrap()), Vec::new());
        for chunk in sent.as_bytes().chunks(size) {
            if let Some((place, events)) = transcript.read(Bytes::copy_from_slice(chunk)) {
                assert!(place == passed.len() && events.ends_with(b"\n\n"));
                passed.extend_from_slice(events);
            }
        }
        let (item, digest) = transcript.finish(&response, None);
        assert!(item.body.starts_with(&passed));
        (item, digest)
    };
    let (item, digest) = in_chunks(usize::MAX);
    assert!((1..9).all(|size| in_chunks(size) == (item.clone(), digest.clone())));
    let text = String::from_utf8(item.body.to_vec()).unwrap();
    Read { item, digest: serde_json::from_slice(&digest).unwrap(), text }
}

fn word(text: &str) -> Value {
    json!({"service_tier": "flex", "usage": null, "choices": [{"index": 0, "delta": {"content": text}}]})
}

fn stop(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

fn usage() -> Value {
    json!({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4, "cost": 0.00002}})
}

#[test]
fn a_chat_keeps_its_usage_to_itself_unless_that_always_comes() {
    let events = [word(&format!("茶 {KEY}")), stop("stop"), usage(), json!("[DONE]")];
    let Read { item, digest, text } = read("openai", "chat/completions", &events);
    assert_eq!((item.outcome, item.is_flawed()), (Outcome::Success, false));
    assert_eq!((&digest["usage"]["completion_tokens"], &digest["service_tier"]), (&json!(4), &json!("flex")));
    assert!(
        text.contains("茶 [redacted]")
            && !text.contains("prompt_tokens")
            && text.ends_with("data: [DONE]\n\n")
    );

    let Read { item, text, .. } = read("openrouter", "chat/completions", &events);
    assert!(item.charge == Some(Credits::from_micros(20)) && text.contains("prompt_tokens"));
    assert_eq!(read("openai", "chat/completions", &events[..3]).item.outcome, Outcome::Success);
}

#[test]
fn an_answer_that_is_empty_or_cut_off_is_flawed() {
    for (text, reason) in [("", "stop"), ("a", "length")] {
        let events = [word(text), stop(reason), usage(), json!("[DONE]")];
        assert!(read("openai", "chat/completions", &events).item.is_flawed());
    }
}

#[test]
fn a_failure_is_final_once_an_event_has_gone() {
    let busy = json!({"error": {"code": 429, "message": "Busy."}});
    let first = read("openrouter", "chat/completions", std::slice::from_ref(&busy)).item;
    assert_eq!((first.outcome, first.charge), (Outcome::Throttled, Some(Credits::ZERO)));
    let later = read("openrouter", "chat/completions", &[word("a"), busy, json!("[DONE]")]);
    assert_eq!((later.item.outcome, later.item.charge), (Outcome::Broken, None));
    assert!(later.text.ends_with("Busy.\"}}\n\n"));

    let cut = read("openai", "chat/completions", &[word("a"), usage()]);
    assert!(
        cut.item.outcome == Outcome::Broken
            && cut.digest["usage"].is_null()
            && cut.text.contains("\"error\"")
    );
    assert_eq!(read("openai", "chat/completions", &[]).item.outcome, Outcome::Transient);
}

#[test]
fn a_message_has_the_last_of_each_figure() {
    let start = json!({"content": [], "stop_reason": null, "usage": {"input_tokens": 9, "output_tokens": 1}});
    let events = [
        json!({"type": "message_start", "message": start}),
        json!({"type": "ping"}),
        json!({"type": "content_block_start", "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "delta": {"text": "a"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"},
            "usage": {"input_tokens": null, "output_tokens": 7}}),
        json!({"type": "message_stop"}),
    ];
    let Read { item, digest, text } = read("anthropic", "messages", &events);
    assert_eq!((item.outcome, item.is_flawed()), (Outcome::Success, false));
    assert_eq!(digest["usage"], json!({"input_tokens": 9, "output_tokens": 7}));
    assert!(text.contains("event: ping\ndata: "));

    let cut = read("anthropic", "messages", &events[..4]);
    assert!(cut.digest["usage"].is_null() && cut.text.contains("event: error\n"));
    let refused =
        read("anthropic", "messages", &[json!({"type": "error", "error": {"message": "Overloaded"}})]).item;
    assert!(refused.outcome == Outcome::Transient && refused.detail.contains("Overloaded"));
}

#[test]
fn a_response_is_what_its_last_event_holds() {
    let response = json!({"status": "completed", "error": null, "usage": {"input_tokens": 2}});
    for (last, outcome) in [("response.completed", Outcome::Success), ("response.failed", Outcome::Broken)] {
        let events = [json!({"type": "response.created"}), json!({"type": last, "response": response})];
        let Read { item, digest, .. } = read("openai", "responses", &events);
        assert_eq!((item.outcome, &digest["usage"]), (outcome, &response["usage"]));
    }
}
