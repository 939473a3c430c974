//! Calls that cost what they turn out to use, and the windows that limit them.

mod bills;
mod vendor;

use std::time::Duration;

use creditfleet_sandbox::{Options, Window};
use serde_json::json;

use crate::support::{Fleet, having};

/// Writes `chats.jsonl`. Each reserves about 0.001 credits, and uses a quarter of that.
fn chats(fleet: &Fleet, count: usize) {
    fleet.write_tasks("chats", count, |number| {
        let messages = json!([{"role": "user", "content": format!("Question {number}")}]);
        let payload = json!({"model": "large-1", "messages": messages, "max_tokens": 80});
        json!({"endpoint": "chat/completions", "payload": payload, "tags": {"client": "acme"}})
    });
}

#[test]
fn a_cap_or_an_allowance_is_used_to_its_end_and_never_passed() {
    for (budget, flags) in [
        (json!({}), "--max-credits 0.02"),
        (json!({"daily": 0.02}), "--policy degrade"),
        (json!({"by_tag": {"client": {"acme": {"daily": 0.02}}}}), "--policy degrade"),
        (json!({"by_tag": {"client": {"acme": {"daily": 0.02}}}}), "--max-credits 0.02"),
    ] {
        let fleet = Fleet::new(json!({"provider": "sandbox", "budget": budget}));
        chats(&fleet, 150);
        fleet.cli(&format!("run chats.jsonl --job chats {flags}"), 4);
        assert!((0.0189..=0.02).contains(&fleet.billed()), "{budget} {flags}: {}", fleet.billed());
        let (results, served) = (fleet.results("chats"), fleet.sandbox.books().served as usize);
        assert_eq!(having(&results, "reason", "budget").len(), 150 - served);
        assert_eq!(fleet.status()["budget"]["reserved"], 0);
    }
}

#[test]
fn a_task_that_no_window_could_hold_is_rejected_and_the_others_run() {
    let token_window = Some(Window { most: 1000, per: Duration::from_secs(3600) });
    let limits = json!({"credits_per_second": 1000, "windows": [{"usage": 1000, "per": "1h"}]});
    let options = Options { token_window, ..Options::default() };
    let (mut fleet, redis) = (Fleet::against(options, json!({})), creditfleet_testkit::Redis::start());
    fleet.configure(json!({"provider": "sandbox", "limits": limits, "redis": redis.url()}));
    let _processes = fleet.start(1);
    let payload = json!({"model": "small-1", "messages": [{"content": "Hello"}], "max_tokens": 5000});
    redis.ask::<String>(&format!(
        "XADD cf:{{default}}:inbox * job large endpoint chat/completions payload {payload}"
    ));

    // Their bounds come to five windows, and what they use to less than one.
    chats(&fleet, 30);
    fleet.cli("submit chats.jsonl --job chats --wait", 0);
    assert_eq!(fleet.results("large")[0]["reason"], "too_large");
    fleet.cli("submit chats.jsonl --job more", 0);
    fleet.until("the window to bind", |status| {
        status["queue"]["in_flight"] == 0
            && status["rate"]["binding"].as_str().unwrap().starts_with("limits.windows")
    });
    fleet.cli("status", 0).says("As fast as the config allows: limits.windows: 1000 units of usage per 1h");
    assert_eq!(fleet.sandbox.books().throttled, 0);
}
