//! Processes and servers that die, freeze or fill up.

use std::time::Duration;

use creditfleet_sandbox::Options;
use creditfleet_testkit::{Postgres, Redis, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Fleet, slow};

/// Calls take a second, so that some are open whenever a fault strikes.
fn with_long_calls(redis: &Redis) -> Fleet {
    let options = Options { latency: Duration::from_secs(1), ..Options::default() };
    let fleet = Fleet::against(options, json!({"redis": redis.url(), "timeouts": {"request": "3s"}}));
    fleet.tasks("ranks", 24);
    fleet
}

fn until_calls_are_open(fleet: &Fleet) {
    wait_for("open calls", || fleet.sandbox.books().open == 8);
}

#[test]
fn a_dead_workers_tasks_are_recovered_and_its_name_goes() {
    let redis = Redis::start();
    let fleet = with_long_calls(&redis);
    let mut processes = fleet.start(1);
    fleet.cli("submit ranks.jsonl --job ranks", 0);
    until_calls_are_open(&fleet);
    processes[1] = fleet.spawn("worker");
    fleet.audit("ranks", 24);
    assert!(
        fleet.results("ranks").iter().any(|result| result["attempts"] == 2 && result["credits_unknown"] == 1)
    );
    assert_eq!(fleet.status()["workers"].as_array().unwrap().len(), 1);
}

#[test]
fn sigterm_finishes_open_calls() {
    let redis = Redis::start();
    let fleet = with_long_calls(&redis);
    let mut processes = fleet.start(1);
    fleet.cli("submit ranks.jsonl --job ranks", 0);
    until_calls_are_open(&fleet);
    while let Some(process) = processes.pop() {
        process.signal(Signal::TERM);
        process.exits(0);
    }
    let status = fleet.status();
    assert_eq!(status["ledger"]["confirmed"], json!(fleet.sandbox.books().billed));
    assert_eq!((&status["queue"]["in_flight"], &status["workers"]), (&json!(0), &json!([])));
}

#[test]
fn sigterm_ends_even_with_redis_down() {
    let mut redis = Redis::start();
    let fleet = with_long_calls(&redis);
    let mut processes = fleet.start(1);
    fleet.cli("submit ranks.jsonl --job ranks", 0);
    until_calls_are_open(&fleet);
    redis.kill();
    processes.iter().for_each(|process| process.signal(Signal::TERM));
    processes.pop().unwrap().exits(1).says("could not be settled");
    processes.pop().unwrap().exits(0);
}

#[test]
fn replies_in_hand_are_settled_after_a_restart_of_redis() {
    let mut redis = Redis::with_options(&["--appendonly", "yes", "--appendfsync", "always"]);
    let fleet = with_long_calls(&redis);
    let _processes = fleet.start(2);
    let job = fleet.spawn("submit ranks.jsonl --job ranks --wait");
    until_calls_are_open(&fleet);
    redis.kill();
    wait_for("the replies", || fleet.sandbox.books().open == 0);
    redis.restart();
    job.exits(0);
    fleet.audit("ranks", 24);
    assert_eq!(fleet.sandbox.books().repeats, 0);
}

#[test]
fn a_script_flush_and_a_full_redis_lose_nothing() {
    let (fleet, redis) = Fleet::shared(slow());
    let _processes = fleet.start(2);
    fleet.tasks("ranks", 120);
    fleet.cli("submit ranks.jsonl --job ranks", 0);
    fleet.until_served(10);
    redis.ask::<()>("SCRIPT FLUSH");
    redis.ask::<()>("CONFIG SET maxmemory 1");
    fleet.cli("submit ranks.jsonl --job more", 1).says("maxmemory");
    fleet.audit("ranks", 120);
    redis.ask::<()>("CONFIG SET maxmemory 0");
    fleet.cli("submit ranks.jsonl --job more", 0);
}

#[test]
fn a_wiped_redis_does_not_refill_the_caps() {
    let (fleet, redis) = Fleet::shared(json!({"budget": {"daily": 50}}));
    let _processes = fleet.start(1);
    fleet.tasks("ranks", 30);
    fleet.cli("submit ranks.jsonl --job ranks --wait", 0);
    redis.ask::<()>("FLUSHALL");
    fleet.cli("submit ranks.jsonl --job again --wait", 3).says("20 are available");
    assert_eq!(fleet.status()["ledger"]["confirmed"], 30);
}

#[test]
fn a_lost_job_says_so_and_buys_only_the_rest_when_it_is_sent_again() {
    let (fleet, redis) = Fleet::shared(slow());
    fleet.tasks("ranks", 60);
    let _processes = fleet.start(1);
    fleet.cli("submit ranks.jsonl --job ranks", 0);
    fleet.until_served(10);
    fleet.cli("pause", 0);
    fleet.until("the open calls", |status| status["queue"]["in_flight"] == 0);
    let served = fleet.sandbox.books().served as usize;
    wait_for("their results", || fleet.results("").len() == served);
    redis.ask::<()>("FLUSHALL");

    fleet.until("the alert", |status| status["alerts"].to_string().contains("lost job ranks"));
    fleet.cli("status ranks", 0).says("Job ranks is lost");
    fleet.cli("status ranks --json", 0).says("\"lost\"");
    fleet.cli("results ranks", 0).says("job ranks is lost");
    fleet.cli("submit ranks.jsonl --job ranks --wait", 0).says("60 of 60 tasks succeeded");
    let books = fleet.sandbox.books();
    assert!(served < 60 && (books.served, books.repeats) == (60, 0), "{served} {books:?}");
    assert!(!fleet.status()["alerts"].to_string().contains("lost job"));
}

#[test]
fn a_private_redis_that_dies_is_started_again() {
    let fleet = Fleet::new(slow());
    fleet.tasks("ranks", 60);
    let run = fleet.spawn("run ranks.jsonl -o out.jsonl");
    fleet.until_served(10);
    let mut server = redis::Client::open(fleet.read(".creditfleet/redis.lock")).unwrap();
    let info: redis::InfoDict = redis::cmd("INFO").query(&mut server).unwrap();
    kill_process(Pid::from_raw(info.get("process_id").unwrap()).unwrap(), Signal::KILL).unwrap();
    run.exits(0).says("started again");
    assert_eq!((fleet.read("out.jsonl").lines().count(), fleet.billed()), (60, 60.0));
    fleet.cli("run ranks.jsonl", 0);
}

#[test]
fn a_frozen_leader_that_wakes_changes_nothing() {
    let postgres = Postgres::start();
    let (mut fleet, _redis) = Fleet::shared(slow());
    fleet.configure(json!({"database": postgres.url()}));
    let processes = fleet.start(1);
    let standby = fleet.spawn("coordinator");
    standby.until_logged("standing by");
    fleet.tasks("ranks", 240);
    fleet.cli("submit ranks.jsonl --job ranks", 0);
    fleet.until_served(10);
    processes[0].signal(Signal::STOP);
    standby.until_logged("leading");
    processes[0].signal(Signal::CONT);
    processes[0].until_logged("standing by");
    fleet.audit("ranks", 240);
    fleet.cli("report --csv", 0).says("google/search,240,240,0,0");
}

#[test]
fn nothing_is_lost_while_the_database_is_down() {
    let mut postgres = Postgres::start();
    let (mut fleet, _redis) = Fleet::shared(slow());
    fleet.configure(json!({"database": postgres.url()}));
    let mut processes = fleet.start(1);
    fleet.tasks("ranks", 100);
    fleet.cli("submit ranks.jsonl --job ranks", 0);
    fleet.until_served(20);
    postgres.stop();
    fleet.until_served(100);
    processes[0] = fleet.spawn("coordinator");
    postgres.restart();
    fleet.audit("ranks", 100);
    fleet.cli("report --csv", 0).says("google/search,100,100,0,0");
}

#[test]
fn a_worker_with_a_stale_key_harms_no_task() {
    let (fleet, _redis) = Fleet::shared(json!({"retry": {"max_attempts": 1}}));
    let _coordinator = fleet.start(0);
    let _stale = fleet.launch(fleet.command("worker").env("CREDITFLEET_API_KEY", "old"));
    fleet.tasks("ranks", 40);
    fleet.cli("submit ranks.jsonl --job ranks", 0);
    fleet.until("the problem", |status| {
        status["workers"][0]["problem"].as_str().is_some_and(|it| it.contains("key"))
    });
    fleet.cli("health worker", 1);
    let _good = fleet.spawn("worker");
    fleet.audit("ranks", 40);
}

#[test]
fn a_coordinator_with_another_database_refuses_to_lead() {
    let (mut fleet, _redis) = Fleet::shared(json!({}));
    let first = fleet.start(0).remove(0);
    first.signal(Signal::TERM);
    first.exits(0);
    fleet.configure(json!({"database": "sqlite://other.db"}));
    fleet.cli("coordinator", 1).says("--adopt-ledger");
    fleet.spawn("coordinator --adopt-ledger").until_logged("leading");
}

#[test]
fn a_newer_format_is_refused() {
    let (fleet, redis) = Fleet::shared(json!({}));
    drop(fleet.start(0));
    assert_eq!(redis.ask::<u32>("HGET cf:{default}:state format"), 3);
    redis.ask::<()>("HSET cf:{default}:state format 4");
    for command in ["worker", "coordinator", "status", "pause"] {
        fleet.cli(command, 1).says("format version 4");
    }
}

#[test]
fn results_are_trimmed_behind_the_database() {
    let (fleet, redis) = Fleet::shared(json!({"results": {"keep": "64KB"}}));
    let _processes = fleet.start(1);
    fleet.tasks("ranks", 600);
    fleet.cli("submit ranks.jsonl --job ranks --wait", 0);
    fleet.audit("ranks", 600);
    wait_for("the trim", || redis.ask::<u64>("XLEN cf:{default}:results") < 200);
}
