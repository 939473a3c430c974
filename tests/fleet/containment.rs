//! Caps, replays, names and schedules that must not lose track of anything.

use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_sandbox::{Canned, Options};
use creditfleet_testkit::{Redis, wait_for};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Fleet, balance, runs_that_ended, slow};

#[test]
fn a_task_that_is_told_bad_key_fails_alone() {
    let fleet = Fleet::new(json!({"limits": {"credits_per_second": 200, "burst": 2}}));
    fleet.sandbox.intercept(|call| (call.query() == "ranks 8").then(|| Canned::refusal(1001)));
    fleet.tasks("ranks", 200);
    fleet.cli("run ranks.jsonl", 4).says("199 of 200 tasks succeeded").says("status 1001: invalid API key");
}

#[test]
fn a_provider_that_bills_late_does_not_refill_the_cap() {
    let redis = Redis::start();
    let options = Options {
        null_share: 1.0,
        null_billed_share: 1.0,
        billing_lag: Duration::from_secs(4),
        ..Options::default()
    };
    let reconcile = json!({"window": "500ms", "billing_lag": "200ms", "settle_after": "1m"});
    let fleet = Fleet::against(
        options,
        json!({"redis": redis.url(), "budget": {"daily": 20}, "reconcile": reconcile}),
    );
    let _processes = fleet.start(1);
    fleet.tasks("ranks", 20);
    fleet.cli("submit ranks.jsonl --wait", 0);
    fleet.until("the charges to be closed", |status| status["ledger"]["unknown"] == 0);
    fleet.cli("submit ranks.jsonl", 3);
    fleet.until("the late bill", |status| status["ledger"]["reconciled"] == 20);
    assert_eq!(fleet.status()["ledger"]["unexplained"], 0);
}

#[test]
fn a_resumed_run_applies_a_new_cap() {
    let fleet = Fleet::new(slow());
    fleet.tasks("ranks", 400);
    let first = fleet.spawn("run ranks.jsonl");
    fleet.until_served(5);
    first.signal(Signal::TERM);
    first.exits(1);
    let most = fleet.sandbox.books().served + 10;
    fleet.cli(&format!("run ranks.jsonl --max-credits {most}"), 4).says("may now spend").says("max_credits");
    assert_eq!(fleet.sandbox.books().served, most);
}

#[test]
fn a_resumed_run_applies_a_new_deadline() {
    let fleet = Fleet::new(slow());
    fleet.tasks("ranks", 4000);
    let first = fleet.spawn("run ranks.jsonl --deadline 1h");
    fleet.until_served(5);
    first.signal(Signal::TERM);
    first.exits(1);
    fleet.cli("run ranks.jsonl --deadline 2s", 4).says("now has the deadline").says("skipped (deadline)");
}

#[test]
fn a_replay_keeps_its_jobs_terms_also_after_a_wipe() {
    let (fleet, redis) = Fleet::shared(json!({}));
    let _processes = fleet.start(1);
    fleet.tasks("ranks", 50);
    fleet.cli("submit ranks.jsonl --job ranks --policy degrade --max-credits 10 --series weekly --wait", 4);
    redis.ask::<()>("FLUSHALL");
    fleet.cli("replay ranks --wait", 4).says("It runs 10 of its 40 tasks");
    assert_eq!(fleet.status()["jobs"][0]["series"], "weekly");
    fleet.cli("replay ranks --max-credits 25 --wait", 4);
    fleet.cli("replay ranks --wait", 0);
    fleet.audit("ranks", 50);
}

#[test]
fn a_name_that_is_used_again_mixes_no_results() {
    let (fleet, redis) = Fleet::shared(json!({}));
    let _processes = fleet.start(1);
    fleet.tasks("first", 7);
    fleet.cli("submit first.jsonl --job ranks --policy degrade --max-credits 5 --wait", 4);
    let earlier = format!("ranks#{}", fleet.status()["jobs"][0]["id"]);
    redis.ask::<()>("FLUSHALL");
    fleet.tasks("second", 3);
    fleet.cli("submit second.jsonl --job ranks --wait", 0);
    assert_eq!((fleet.results("ranks").len(), fleet.results(&earlier).len()), (3, 7));
    fleet.cli("report --by job --csv", 0).says("ranks,3,3,").says(&format!("{earlier},5,5,"));
    fleet.cli("replay ranks", 0).says("nothing to replay");
    fleet.cli(&format!("replay {earlier} --wait"), 0);
    assert_eq!(
        (fleet.results("ranks").len(), fleet.results(&format!("{earlier} --status succeeded")).len()),
        (3, 7)
    );
}

#[test]
fn a_job_named_probe_has_none_of_a_probes_charges() {
    let fleet = Fleet::new(json!({}));
    fleet.command(r#"probe --endpoint google/search --payload {"q":"x"} --max-credits 6"#).output().unwrap();
    let probed = fleet.sandbox.books().served;
    fleet.tasks("ranks", 20);
    fleet.cli("run ranks.jsonl --job probe", 0);
    fleet.cli("report --by job --csv", 0).says("probe,20,20,").says(&format!("probe#1,{probed},{probed},"));
}

#[test]
fn a_learned_price_that_depends_on_the_payload_is_shown_and_reset() {
    let fleet = Fleet::new(json!({"catalog": "prices.yaml"}));
    fleet.write("prices.yaml", "google/search: {price: 1, cases: [{when: {q: '*'}, price: 2}]}");
    fleet.sandbox.set_price("google/search", Credits::whole(7));
    fleet.tasks("ranks", 10);
    fleet.cli("run ranks.jsonl", 0);
    fleet.cli("catalog show", 0).says("learned: 7 where the catalog says 2");
    fleet.cli("run ranks.jsonl --dry-run", 0).says("70 credits");
    fleet.cli("catalog reset google/serch", 2).says("google/search");
    fleet.cli("catalog reset google/search", 0).says("back at its catalog price of 2");
    fleet.cli("run ranks.jsonl --dry-run", 0).says("20 credits");
}

#[test]
fn tasks_with_no_job_are_cancelled_by_id_or_all_together() {
    let (fleet, redis) = Fleet::shared(json!({}));
    let _coordinator = fleet.start(0);
    for id in ["a", "b", "c"] {
        redis.ask::<String>(&format!(
            r#"XADD cf:{{default}}:inbox * id {id} endpoint google/search payload {{"q":"x"}}"#
        ));
    }
    fleet.cli("cancel --task b", 0).says("Cancelled 1 task");
    fleet.cli("cancel --task b", 2).says("no task with the id `b`");
    fleet.cli("cancel --no-job", 0).says("Cancelled 2 tasks");
    assert_eq!(fleet.status()["budget"]["reserved"], 0);
}

fn every_second(redis: &Redis, credits: i64) -> Fleet {
    let schedule = json!({"ranks": {"cron": "* * * * * *", "file": "ranks.jsonl"}});
    Fleet::against(balance(credits), json!({"redis": redis.url(), "schedules": schedule}))
}

#[test]
fn a_scheduled_run_whose_file_is_unreadable_leaves_a_trace() {
    let redis = Redis::start();
    let fleet = every_second(&redis, 1000);
    fleet.write("ranks.jsonl", r#"{"endpoint": "google/search", "payload": {}, "priority": "high"}"#);
    let processes = fleet.start(1);
    fleet.until("missed runs", |status| runs_that_ended(status, "missed") >= 4);
    let name = fleet.status()["jobs"][0]["name"].as_str().unwrap().to_owned();
    fleet.cli(&format!("status {name}"), 0).says("is missed").says("line 1: priority `high`");
    let database = rusqlite::Connection::open(fleet.path(".creditfleet/ledger.db")).unwrap();
    let sql = "SELECT COUNT(*) FROM jobs JOIN events ON job = name WHERE name = ?1 AND kind = 'job_refused'";
    wait_for("its rows", || database.query_row(sql, [&name], |row| row.get::<_, u32>(0)).unwrap() == 1);
    assert_eq!(processes[0].log().matches("missed its run").count(), 2, "twice a minute at most");

    fleet.tasks("ranks", 3);
    fleet.until("the alert to clear", |status| status["alerts"] == json!([]));
}

#[test]
fn refused_scheduled_runs_do_not_pile_up() {
    let redis = Redis::start();
    let fleet = every_second(&redis, 2);
    fleet.tasks("ranks", 3);
    let _processes = fleet.start(1);
    fleet.until("superseded runs", |status| runs_that_ended(status, "superseded") >= 3);
    fleet.until("only the last to be open", |status| status["queue"]["open_jobs"] == 1);
}
