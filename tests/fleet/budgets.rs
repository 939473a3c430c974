//! Admission, and the books.

use std::collections::HashMap;

use creditfleet_model::Credits;
use creditfleet_sandbox::Options;
use creditfleet_testkit::{Redis, wait_for};
use serde_json::json;

use crate::support::{Fleet, balance, slow};

#[test]
fn a_job_is_refused_then_degraded_then_completed_after_a_top_up() {
    let fleet = Fleet::against(balance(30), json!({}));
    fleet.tasks("ranks", 60);
    fleet.cli("submit ranks.jsonl --dry-run", 3).says("it costs 60 credits, and 30 are available");
    fleet
        .cli("submit ranks.jsonl --dry-run --policy degrade", 0)
        .says("skips 15 at P2, 15 at P3")
        .says("Duration");
    fleet.cli("run ranks.jsonl --job ranks", 3).says("degrade would keep 30 of its 60 tasks");
    assert_eq!(fleet.sandbox.books().calls, 0);

    fleet.cli("run ranks.jsonl --job ranks --policy degrade", 4);
    let skipped = fleet.results("ranks --status skipped");
    assert_eq!(skipped.len(), 30);
    assert!(
        skipped.iter().all(|result| result["reason"] == "budget" && result["priority"].as_u64() >= Some(2))
    );
    fleet.cli("replay ranks --policy strict", 3);
    fleet.sandbox.top_up(Credits::whole(100));
    // The reading behind that refusal stands for 2 s.
    wait_for("the replay to be admitted and finish", || {
        fleet.command("replay ranks --policy strict").output().unwrap().status.success()
    });
    fleet.cli("replay ranks", 0).says("nothing to replay");
    fleet.audit("ranks", 60);
    assert_eq!(fleet.sandbox.books().served, 60);
}

#[test]
fn caps_hold_from_run_to_run() {
    let fleet = Fleet::new(json!({"budget": {"daily": 25}}));
    fleet.tasks("ranks", 20);
    fleet.cli("run ranks.jsonl --max-credits 19", 3).says("max");
    fleet.cli("run ranks.jsonl", 0);
    fleet.cli("run ranks.jsonl --dry-run", 3).says("5 are available");
    fleet.cli("run ranks.jsonl", 3).says("daily");
    assert_eq!(fleet.sandbox.books().served, 20);
}

#[test]
fn credits_that_all_expire_next_month_can_be_spent() {
    let expires_in = std::time::Duration::from_secs(30 * 86_400);
    let fleet =
        Fleet::against(Options { expiring: Credits::whole(100), expires_in, ..balance(0) }, json!({}));
    fleet.tasks("ranks", 20);
    fleet.cli("run ranks.jsonl", 0);
    assert_eq!(fleet.sandbox.books().served, 20);
}

#[test]
fn a_backlog_in_the_inbox_is_reserved_for_in_order_until_the_credits_run_out() {
    let redis = Redis::start();
    let fleet = Fleet::against(balance(1000), json!({"redis": redis.url()}));
    let mut backlog = redis::pipe();
    for id in 0..2000 {
        let task = ("id", id, "endpoint", "google/search", "payload", r#"{"q":"tea"}"#);
        backlog.cmd("XADD").arg(("cf:{default}:inbox", "*", task));
    }
    backlog.exec(&mut redis.connection()).unwrap();
    let _processes = fleet.start(0);
    wait_for("the inbox to empty", || redis.ask::<u32>("XLEN cf:{default}:inbox") == 0);
    assert_eq!(fleet.status()["budget"]["reserved"], 1000);
    let results: Vec<(String, HashMap<String, String>)> = redis.ask("XRANGE cf:{default}:results - +");
    let skipped: Vec<u32> = results.iter().map(|(_, result)| result["id"].parse().unwrap()).collect();
    assert_eq!(skipped, Vec::from_iter(1000..2000));
}

#[test]
fn competing_jobs_never_share_a_credit() {
    let redis = Redis::start();
    let fleet = Fleet::against(balance(50), json!({"redis": redis.url()}));
    let _processes = fleet.start(0);
    fleet.tasks("ranks", 30);
    let submits =
        [fleet.command("submit ranks.jsonl").output(), fleet.command("submit ranks.jsonl").output()];
    assert_eq!(submits.map(|done| done.unwrap().status.code()), [Some(0), Some(3)]);
    assert_eq!(fleet.status()["budget"]["reserved"], 30);
    let admitted = fleet.status()["jobs"][0]["name"].as_str().unwrap().to_owned();
    fleet.cli(&format!("cancel {admitted}"), 0);
    fleet.until("the reservation to go", |status| status["budget"]["available"] == 50);
    fleet.cli("cancel nothing", 2).says("unknown job");
}

#[test]
fn null_charges_are_reconciled_to_what_the_provider_took() {
    let redis = Redis::start();
    let options = Options { null_share: 0.4, null_billed_share: 0.5, ..Options::default() };
    let fleet = Fleet::against(options, json!({"redis": redis.url()}));
    let _processes = fleet.start(2);
    fleet.tasks("ranks", 200);
    fleet.cli("submit ranks.jsonl --job ranks --wait", 0);
    fleet.audit("ranks", 200);
    let (books, ledger) = (fleet.sandbox.books(), fleet.status()["ledger"].take());
    assert_eq!(ledger["confirmed"], json!(books.reported));
    assert_eq!(ledger["reconciled"], json!(books.billed - books.reported));

    let report = fleet.cli("report --csv", 0).out;
    assert!(
        report.contains(&format!("google/search,200,{0},{1},{1},", books.reported, books.unreported)),
        "{report}"
    );
    fleet.cli("report --by tag:client", 0).says("c0").says("c2");
    fleet.cli("report --windows", 0).says("reconciled");
}

#[test]
fn an_empty_account_pauses_the_fleet_until_a_top_up() {
    let (fleet, _redis) = Fleet::shared(slow());
    let _processes = fleet.start(1);
    fleet.tasks("ranks", 80);
    let job = fleet.spawn("submit ranks.jsonl --job ranks --wait");
    fleet.until_served(5);
    fleet.sandbox.set_balance(Credits::ZERO);
    fleet.until("the pause", |status| status["rate"]["paused"].is_string());
    fleet.sandbox.top_up(Credits::whole(500));
    job.exits(0);
    assert_eq!(fleet.sandbox.books().served, 80);
}

#[test]
fn a_higher_charge_raises_the_price() {
    let fleet = Fleet::new(json!({}));
    fleet.sandbox.set_price("google/search", Credits::whole(4));
    fleet.tasks("ranks", 10);
    fleet.cli("run ranks.jsonl", 0).says("40 credits confirmed");
    fleet.cli("catalog show", 0).says("learned; the catalog says 1");
    fleet.cli("run ranks.jsonl --dry-run", 0).says("40 credits");
}

#[test]
fn a_deadline_skips_what_is_unsent() {
    let fleet = Fleet::new(json!({"limits": {"credits_per_second": 2, "burst": 1}}));
    fleet.tasks("ranks", 200);
    fleet.cli("run ranks.jsonl --deadline 3s", 4).says("skipped (deadline)");
    assert_eq!(fleet.status()["budget"]["reserved"], 0);
}
