//! Calls that go to a Batch API.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use creditfleet_sandbox::{Canned, Options};
use creditfleet_testkit::{Cluster, Postgres, Redis, wait_for};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::gateway::{Gateway, new_key};
use crate::steps::{check_leads, write_leads};
use crate::support::{Fleet, having, json_lines};

const AT_ONCE: Duration = Duration::ZERO;

fn question(number: usize) -> Value {
    let messages = json!([{"role": "user", "content": format!("question {number}")}]);
    json!({"model": if number % 10 == 9 { "large-1" } else { "small-1" }, "max_tokens": 400, "messages": messages})
}

/// It has `job.jsonl`, for two models.
fn asking(count: usize, options: Options) -> Fleet {
    let fleet = Fleet::against(options, json!({"provider": "sandbox"}));
    fleet.write_tasks(
        "job",
        count,
        |number| json!({"endpoint": "chat/completions", "payload": question(number)}),
    );
    fleet
}

fn taking(ticket_wait: Duration) -> Options {
    Options { ticket_wait, ..Options::default() }
}

/// Each task has its own answer, which was bought once, and the books are the bill.
#[track_caller]
fn check(fleet: &Fleet, count: usize) {
    fleet.audit("job", count);
    for (number, result) in fleet.results("job").iter().enumerate() {
        let answer = result["body"]["choices"][0]["message"]["content"].as_str().unwrap();
        assert!(answer.ends_with(&format!("question {number}")), "{result}");
    }
    assert_eq!((fleet.sandbox.books().served, fleet.sandbox.books().repeats), (count as u64, 0));
}

#[test]
fn a_queued_job_costs_half_and_needs_no_room_in_the_limits() {
    let mut fleet = asking(300, taking(AT_ONCE));
    fleet.cli("run job.jsonl --dry-run", 0).says("With `--queued`");
    fleet.cli("run job.jsonl --job live", 0);
    let live = fleet.billed();
    fleet.configure(json!({"limits": {"concurrency": 1, "windows": [{"requests": 2, "per": "1m"}]}}));
    fleet.cli("run job.jsonl --job job --queued", 0);
    assert!(((fleet.billed() - live) / live - 0.5).abs() < 0.01 && fleet.sandbox.books().batches == 2);
    let booked: f64 =
        fleet.results("job").iter().map(|result| result["credits_total"].as_f64().unwrap()).sum();
    assert!((booked - (fleet.billed() - live)).abs() < 1e-9);
    fleet.cli("run job.jsonl --queued --reuse 1h", 0).says("300 tasks reused");
    fleet.write("places.txt", "cafes\n");
    fleet.cli("run places.txt --endpoint google/maps/search --queued", 2).says("no queued twin");
}

#[test]
fn what_expires_fails_or_finds_no_room_is_free_and_goes_again_and_a_lost_reply_buys_nothing() {
    let odd = Options {
        expire_share: 0.1,
        error_share: 0.1,
        lost_share: 0.5,
        queue_limit: Some(20),
        ..taking(AT_ONCE)
    };
    let fleet = asking(30, odd);
    fleet.cli("run job.jsonl --job job --queued", 0);
    check(&fleet, 30);
    assert!(fleet.sandbox.books().batches > 3);
}

#[test]
fn a_run_that_was_killed_collects_its_batch() {
    let fleet = asking(20, taking(Duration::from_secs(2)));
    let first = fleet.spawn("run job.jsonl --job job --queued");
    wait_for("the batches", || fleet.sandbox.books().batches == 2);
    first.signal(Signal::KILL);
    drop(first);
    fleet.cli("run job.jsonl --job job --queued", 0).says("Resuming");
    check(&fleet, 20);
    assert_eq!(fleet.sandbox.books().batches, 2);
}

#[test]
fn a_redis_that_loses_its_last_second_buys_no_batch_again() {
    let (mut fleet, redis) = (asking(5, taking(Duration::from_secs(2))), Redis::start());
    fleet.configure(json!({"redis": redis.url()}));
    let _processes = fleet.start(1);
    fleet.cli("submit job.jsonl --job job --queued", 0);
    let mut copies = Vec::new();
    wait_for("the batch", || {
        copies.push((Instant::now(), redis.copy()));
        fleet.sandbox.books().batches == 1
    });
    redis.go_back_to(&copies.iter().rfind(|(at, _)| at.elapsed() > Duration::from_secs(1)).unwrap().1);
    check(&fleet, 5);
    assert_eq!(fleet.sandbox.books().batches, 1);
}

#[test]
fn a_schedule_and_a_key_may_queue_their_jobs() {
    let (mut fleet, redis) = (asking(5, taking(AT_ONCE)), Redis::start());
    let schedule = json!({"cron": "*/2 * * * * *", "file": "job.jsonl", "queued": true, "reuse": "1h", "output": "out.jsonl"});
    fleet.configure(json!({"redis": redis.url(), "schedules": {"nightly": schedule}}));
    let (gateway, key) = (Gateway::start(&mut fleet, json!({})), new_key(&fleet, "app"));
    let _processes = fleet.start(1);
    let tasks = json!([{"endpoint": "chat/completions", "payload": question(7)}]);
    gateway.post_job(&key, json!({"job": "own", "queued": true, "tasks": tasks}));
    let mut results = gateway.finish(&fleet, &key, "own");
    wait_for("the sheet", || fleet.path("out.jsonl").exists());
    results.extend(json_lines(&fleet.read("out.jsonl")));
    let queued = having(&results, "endpoint", "chat/completions/queued");
    assert_eq!((queued.len(), having(&results, "status", "succeeded").len()), (6, 6));
    assert_eq!((fleet.sandbox.books().batches, fleet.sandbox.books().served), (2, 6));
}

#[test]
fn a_cancelled_job_cancels_its_batch_and_keeps_what_that_had_finished() {
    let (mut fleet, redis) = (asking(100, taking(Duration::from_secs(30))), Redis::start());
    fleet.configure(json!({"redis": redis.url()}));
    let _processes = fleet.start(1);
    let job = fleet.spawn("submit job.jsonl --job job --queued --wait");
    wait_for("a poll", || fleet.sandbox.books().polls >= 2);
    fleet.cli("status job", 0).says("2 batches");
    fleet.cli("cancel job", 0);
    job.exits(4);
    let (results, served) = (fleet.results("job"), fleet.sandbox.books().served as usize);
    let ends = ["succeeded", "cancelled"].map(|status| having(&results, "status", status).len());
    assert!((1..100).contains(&served) && ends == [served, 100 - served], "{ends:?}");
    let status = fleet.status();
    assert_eq!(
        (status["ledger"]["confirmed"].as_f64(), &status["budget"]["reserved"]),
        (Some(fleet.billed()), &json!(0))
    );
    wait_for("its lots to go", || redis.ask::<Vec<String>>("KEYS cf:{default}:lot*").is_empty());
}

#[test]
fn a_batch_that_is_refused_fails_its_tasks_at_no_cost() {
    let fleet = asking(5, taking(AT_ONCE));
    fleet.sandbox.intercept(|_| Some(reply(404, json!({"error": {"message": "no such route"}}).to_string())));
    fleet
        .cli("run job.jsonl --job job --queued", 4)
        .says("its batch was refused")
        .says("; 0 credits confirmed.");
    fleet.sandbox.intercept(|_| None);
    fleet.cli("replay job", 0);
    check(&fleet, 5);
}

#[test]
fn a_queued_step_outlives_its_coordinator_on_a_cluster_with_postgres() {
    let (cluster, postgres) = (Cluster::start(), Postgres::start());
    let mut fleet =
        Fleet::new(json!({"provider": "sandbox", "redis": cluster.url(), "database": postgres.url()}));
    fleet.configure(json!({"budget": {"by_tag": {"client": {"*": {"daily": 2000}}}}}));
    write_leads(&fleet);
    fleet.write(
        "leads.yaml",
        &fleet.read("leads.yaml").replace(r#""name": "label","#, r#""name": "label", "queued": true,"#),
    );
    let mut processes = fleet.start(2);
    let job = fleet.spawn("submit towns.csv --steps leads.yaml --set tag.client=acme --job leads --wait");
    wait_for("a batch", || fleet.sandbox.books().batches > 0);
    processes[0].signal(Signal::KILL);
    processes.push(fleet.spawn("coordinator"));
    job.exits(0);
    check_leads(&fleet.results("leads"));
    let spent = fleet.status()["budget"]["by_tag"]["client"]["acme"]["available"].as_f64().unwrap();
    assert!((2000.0 - spent - fleet.billed()).abs() < 1e-6 && fleet.sandbox.books().repeats == 0);
}

fn reply(http: u16, body: String) -> Canned {
    Canned { http, headers: Vec::new(), body: body.into(), delay: AT_ONCE }
}

/// Its list has a stranger's batch of the same size first, and the reply to the fleet's first is lost.
#[test]
fn at_anthropic_a_lost_batch_is_told_from_a_strangers_by_its_results() {
    let fleet = Fleet::new(json!({"provider": "anthropic"}));
    let rates = json!({
        "litellm_provider": "anthropic", "input_cost_per_token": 1e-6, "output_cost_per_token": 1e-5,
        "input_cost_per_token_batches": 4e-7, "output_cost_per_token_batches": 4e-6,
    });
    fleet.write("prices.json", &json!({"poet": rates}).to_string());
    fleet.write(
        "creditfleet.yaml",
        &fleet.read("creditfleet.yaml").replacen('{', r#"{"catalog": "catalog.yaml","#, 1),
    );
    fleet.cli("catalog sync prices.json", 0);
    fleet.write_tasks("job", 3, |number| {
        let messages = json!([{"role": "user", "content": format!("question {number}")}]);
        json!({"endpoint": "messages", "payload": {"model": "poet", "max_tokens": 200, "messages": messages}})
    });
    let made = Arc::new(Mutex::new(Vec::<Vec<Value>>::new()));
    let batches = made.clone();
    fleet.sandbox.intercept(move |call| {
        let mut batches = batches.lock().unwrap();
        let describe = |(at, requests): (usize, &Vec<Value>)| {
            let counts = json!({"processing": 0, "succeeded": requests.len(), "errored": 0, "canceled": 0, "expired": 0});
            let now = jiff::Timestamp::now().to_string();
            json!({"id": at.to_string(), "processing_status": "ended", "request_counts": counts, "created_at": now})
        };
        let line = |request: &Value| {
            let text = &request["params"]["messages"][0]["content"];
            let usage = json!({"input_tokens": 100, "output_tokens": 100, "service_tier": "batch"});
            let error = json!({"type": "error", "error": {"type": "invalid_request_error", "message": "too odd"}});
            let result = match text == "question 1" {
                true => json!({"type": "errored", "error": error}),
                false => json!({"type": "succeeded", "message": {"content": [{"type": "text", "text": text}], "usage": usage}}),
            };
            format!("{}\n", json!({"custom_id": request["custom_id"], "result": result}))
        };
        Some(match (&call.endpoint.split('/').skip(2).collect::<Vec<_>>()[..], call.payloads.first()) {
            ([], Some(asked)) => {
                batches.push(asked["requests"].as_array().unwrap().clone());
                batches.push(vec![json!({"custom_id": "theirs"}); 3]);
                reply(502, "Bad Gateway".into())
            }
            ([], None) => reply(200, json!({"data": Value::from_iter(batches.iter().enumerate().rev().map(describe))}).to_string()),
            ([id], _) => reply(200, describe((id.parse().unwrap(), &batches[id.parse::<usize>().unwrap()])).to_string()),
            ([id, ..], _) => reply(200, batches[id.parse::<usize>().unwrap()].iter().rev().map(line).collect()),
        })
    });
    fleet.cli("run job.jsonl --queued -o out.jsonl", 4).says("too odd");
    let seen = |result: &Value| {
        json!([result["body"]["content"][0]["text"], result["credits_total"], result["credits_unknown"]])
    };
    let seen = Value::from_iter(json_lines(&fleet.read("out.jsonl")).iter().map(seen));
    assert_eq!(seen, json!([["question 0", 0.00044, 0], [null, 0, 0], ["question 2", 0.00044, 0]]));
    assert_eq!(made.lock().unwrap().len(), 2);
}
