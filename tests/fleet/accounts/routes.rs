//! Tasks that fall back on another provider.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use creditfleet_sandbox::{Canned, Options};
use serde_json::{Value, json};

use super::{Vendor, cost_of, serve};
use crate::gateway::{Gateway, new_key};
use crate::support::{Fleet, balance, having, json_lines};

/// `google/search` goes to `first` at 0.001 USD, or else to `second` at 0.01.
fn routed(fleet: &mut Fleet, first: Options) -> [Vendor; 2] {
    let vendors = [("a", 0.001, first), ("b", 0.01, Options::default())].map(|one| Vendor::new(fleet, [one]));
    serve(fleet, &[("first", &vendors[0]), ("second", &vendors[1])]);
    fleet.configure(json!({"routes": {"google/search": ["first:google/search", "second:google/search"]}}));
    vendors
}

fn go_down(vendor: &Vendor, account: &str) {
    vendor.at(account).intercept(|_| Some(Canned::refusal(1503)));
}

#[test]
fn a_fallback_escapes_no_budget() {
    let allowance = json!({"by_tag": {"client": {"*": {"daily": "0.035 USD"}}}});
    for (budget, cap, most) in
        [(json!({"daily": "0.1 USD"}), "", 10.0), (json!({}), "--max-cost 0.1", 10.0), (allowance, "", 9.0)]
    {
        let mut fleet = Fleet::new(json!({"budget": budget}));
        let [first, second] = routed(&mut fleet, Options::default());
        go_down(&first, "a");
        fleet.tasks("k", 30);
        fleet.cli(&format!("run k.jsonl --policy degrade {cap} -o out.jsonl"), 4);
        let results = json_lines(&fleet.read("out.jsonl"));
        let skipped = having(&results, "status", "skipped").len() as f64;
        assert_eq!((second.billed("b"), skipped, cost_of(&results)), (most, 30.0 - most, most / 100.0));
    }
}

#[test]
fn attempts_are_counted_once_across_providers() {
    let mut fleet = Fleet::new(json!({"retry": {"max_attempts": 5, "base_delay": "1ms"}}));
    let [first, second] = routed(&mut fleet, Options::default());
    go_down(&first, "a");
    go_down(&second, "b");
    fleet.tasks("k", 1);
    fleet.cli("run k.jsonl -o out.jsonl", 4);
    assert_eq!((first.calls(), second.calls()), (3, 2));
}

#[test]
fn a_queued_job_falls_back_on_the_twin_of_the_next_entry() {
    let mut fleet = Fleet::new(json!({}));
    let options =
        [balance(0), balance(1000)].map(|options| Options { ticket_wait: Duration::ZERO, ..options });
    let [first, second] = [("a", &options[0]), ("b", &options[1])]
        .map(|(account, options)| Vendor::new(&fleet, [(account, 0.01, options.clone())]));
    serve(&mut fleet, &[("first", &first), ("second", &second)]);
    let spare = json!({"use": "second:chat/completions", "set": {"model": "large-1"}});
    fleet.configure(json!({"routes": {"chat": ["first:chat/completions", spare]}}));
    fleet.write_tasks("k", 5, |number| {
        let messages = json!([{"role": "user", "content": format!("question {number}")}]);
        json!({"endpoint": "chat", "payload": {"model": "small-1", "max_tokens": 20, "messages": messages}})
    });
    fleet.cli("run k.jsonl --queued -o out.jsonl", 0);
    let results = json_lines(&fleet.read("out.jsonl"));
    assert!(
        results.iter().all(|result| result["provider"] == "second" && result["body"]["model"] == "large-1")
    );
    assert_eq!((results.len(), first.billed("a"), second.at("b").books().batches), (5, 0.0, 1));
    assert!((cost_of(&results) - second.billed("b") / 100.0).abs() < 1e-6);
}

#[test]
fn a_throttle_moves_no_task() {
    let mut fleet = Fleet::new(json!({}));
    let [first, second] = routed(&mut fleet, Options { request_limit: Some(15), ..Options::default() });
    fleet.tasks("k", 40);
    fleet.cli("run k.jsonl -o out.jsonl", 0);
    assert_eq!((first.billed("a"), second.calls()), (40.0, 0));
}

#[test]
fn one_providers_answer_is_not_given_for_anothers_request() {
    let mut fleet = Fleet::new(json!({"reuse": "1d"}));
    let [first, second] = routed(&mut fleet, Options::default());
    go_down(&first, "a");
    fleet.write("k.txt", "tea\n");
    let run = |endpoint: &str, job: &str| {
        fleet.cli(&format!("run k.txt --endpoint {endpoint} --job {job} -o {job}.jsonl"), 0);
        (first.billed("a"), second.billed("b"))
    };
    assert_eq!(run("google/search", "routed"), (0.0, 1.0));
    first.at("a").intercept(|_| None);
    assert_eq!(run("first:google/search", "direct"), (1.0, 1.0));
    assert_eq!(run("second:google/search", "stored"), (1.0, 1.0));
    assert_eq!(fleet.results("stored")[0]["provider"], "second");
}

/// Serper as the spare, which finds example.com third on every page. Gives the payloads that reach it.
fn with_serper(fleet: &mut Fleet, first: &Vendor) -> Arc<Mutex<Vec<Value>>> {
    let (mut serper, asked) = (Vendor::new(fleet, [("b", 0.01, Options::default())]), Arc::default());
    serper.settings["profile"] = json!("serper");
    let heard: Arc<Mutex<Vec<Value>>> = Arc::clone(&asked);
    serper.at("b").intercept(move |call| {
        heard.lock().unwrap().extend(call.payloads.clone());
        let hit = |position: usize| {
            let host = if position == 3 { "example.com".into() } else { format!("site{position}.test") };
            json!({"title": "Tea", "link": format!("https://{host}/"), "snippet": "Leaves", "position": position})
        };
        let body = json!({"searchParameters": call.payloads[0], "organic": Vec::from_iter((1..=10).map(hit)), "credits": 1});
        Some(Canned { body: body.to_string().into(), ..Canned::refusal(0) })
    });
    serve(fleet, &[("first", first), ("serper", &serper)]);
    fleet.configure(json!({"routes": {"google/search": ["first:google/search", "serper:search"]}}));
    asked
}

#[test]
fn a_rank_check_goes_on_at_another_profile_from_the_page_that_it_had_reached() {
    let mut fleet = Fleet::new(json!({}));
    let first = Vendor::new(&fleet, [("a", 0.001, Options::default())]);
    first.at("a").intercept(|call| {
        let hits = (1..=10).map(|rank| json!({"rank": rank, "link": format!("https://other{rank}.test/")}));
        let page = json!({"status": 0, "credits_charged": 1, "organic": Vec::from_iter(hits)});
        let is_first = call.payloads[0]["page"].as_u64().unwrap_or(1) == 1;
        Some(if is_first {
            Canned { body: page.to_string().into(), ..Canned::refusal(0) }
        } else {
            Canned::refusal(1503)
        })
    });
    let asked = with_serper(&mut fleet, &first);
    fleet.write("k.csv", "q,gl\ntea,de\n");
    fleet.cli("run k.csv --endpoint google/search --rank example.com -o out.jsonl", 0);
    assert_eq!(json_lines(&fleet.read("out.jsonl"))[0]["position"], 13);
    assert_eq!(*asked.lock().unwrap(), [json!({"q": "tea", "gl": "de", "page": 2})]);
}

#[test]
fn another_profile_gets_only_tasks_whose_replies_are_read_alike_and_whose_fields_it_knows() {
    let mut fleet = Fleet::new(json!({"retry": {"max_attempts": 3, "base_delay": "1ms"}}));
    let first = Vendor::new(&fleet, [("a", 0.001, Options::default())]);
    go_down(&first, "a");
    let asked = with_serper(&mut fleet, &first);
    fleet.write("k.txt", "tea\n");
    fleet.cli("run k.txt --endpoint google/search -o raw.jsonl", 4);
    fleet.write("phone.csv", "q,device\ntea,mobile\n");
    fleet.cli("run phone.csv --endpoint google/search --rows hits -o phone-hits.csv", 4);
    assert!(asked.lock().unwrap().is_empty());
    fleet.cli("run k.txt --endpoint google/search --rows hits --columns position,link -o hits.csv", 0);
    assert!(fleet.read("hits.csv").contains("\n3,https://example.com/\r"), "{}", fleet.read("hits.csv"));
}

#[test]
fn a_gateways_callers_fall_back_under_their_keys_budget_in_money() {
    let (mut fleet, _redis) = Fleet::shared(json!({}));
    let [first, second] = routed(&mut fleet, Options::default());
    let gateway = Gateway::start(&mut fleet, json!({}));
    let _processes = fleet.start(1);
    let key = new_key(&fleet, "app --daily 0.025USD");
    gateway.search(&key, "tea", &[]).reply().is_ok();
    go_down(&first, "a");
    let statuses = ["a", "b", "c"].map(|q| gateway.search(&key, q, &[]).reply().status);
    assert_eq!((&statuses[..2], first.billed("a"), second.billed("b")), (&[200, 200][..], 1.0, 2.0));
    assert_ne!(statuses[2], 200);
}
