//! Successes that no other task may get.

use creditfleet_model::reply::Outcome;
use serde_json::{Value, json};

use crate::mock::{Mock, builtin, reply, whole};

fn chat(message: Value, finish: &str) -> Value {
    json!({"choices": [{"message": message, "finish_reason": finish}]})
}

#[tokio::test]
async fn an_answer_that_is_cut_off_empty_or_a_sites_error_is_flawed() {
    let (text, thought) = (json!({"content": "the \"length\" of it"}), json!({"type": "reasoning"}));
    let said = json!({"type": "message", "content": [{"type": "output_text", "text": "fine"}]});
    let scraped =
        |status| json!({"success": true, "data": {"markdown": "x", "metadata": {"statusCode": status}}});
    let mut cases = vec![
        ("openai", json!({"status": "completed", "output": [thought, said]}), false),
        ("openai", json!({"status": "completed", "output": [thought]}), true),
        ("openai", json!({"status": "incomplete", "output": [said]}), true),
        ("openai", json!({"data": [{"embedding": [0.5]}]}), false),
        (
            "anthropic",
            json!({"stop_reason": "end_turn", "content": [{"type": "text", "text": "fine"}]}),
            false,
        ),
        (
            "anthropic",
            json!({"stop_reason": "tool_use", "content": [{"type": "tool_use", "name": "f"}]}),
            false,
        ),
        (
            "anthropic",
            json!({"stop_reason": "max_tokens", "content": [{"type": "text", "text": "fi"}]}),
            true,
        ),
        ("anthropic", json!({"stop_reason": "end_turn", "content": []}), true),
        ("firecrawl", scraped(200), false),
        ("firecrawl", scraped(503), true),
        ("dataforseo", json!({"status_code": 20000, "tasks": [{"status_code": 20000}]}), false),
        ("dataforseo", json!({"status_code": 20000, "tasks": [{"status_code": 40106}]}), true),
    ];
    for profile in ["openai", "openrouter"] {
        cases.extend([
            (profile, chat(text.clone(), "stop"), false),
            (profile, chat(json!({"content": null, "tool_calls": [{"id": "c"}]}), "tool_calls"), false),
            (profile, chat(text.clone(), "length"), true),
            (profile, chat(json!({"content": "", "tool_calls": []}), "stop"), true),
            (profile, json!({"choices": []}), true),
        ]);
    }
    for (profile, body, is_flawed) in cases {
        let mock = Mock::with_key(builtin(profile), "login:sesame").await;
        let item = whole(mock.will(reply(200, &[], body.to_string())).call("any", "{}".into()).await);
        assert_eq!((item.outcome, item.is_flawed()), (Outcome::Success, is_flawed), "{profile} {body}");
    }

    let mock = Mock::new(builtin("scrapingbee")).await;
    for (status, is_flawed) in [("200", false), ("503", true)] {
        let client = mock.will(reply(200, &[("Spb-initial-status-code", status)], "<html>"));
        assert_eq!(whole(client.call("", "{}".into()).await).is_flawed(), is_flawed);
    }
}
