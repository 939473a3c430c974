//! An allowance for each client.

use serde_json::{Value, json};

use crate::support::{Fleet, having};

fn budget(clients: Value) -> Value {
    json!({"budget": {"by_tag": {"client": clients}}, "money": {"per_credit": 0.25, "currency": "USD"}})
}

fn until_available(fleet: &Fleet, client: &str, credits: u64) {
    fleet.until("the allowance", |status| {
        status["budget"]["by_tag"]["client"][client]["available"] == credits
    });
}

fn until_alerts(fleet: &Fleet, words: &str, count: usize) {
    fleet.until(words, |status| {
        status["alerts"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|alert| alert.as_str().unwrap().contains(words))
            .count()
            == count
    });
}

#[test]
fn only_the_client_that_lacks_credits_goes_short() {
    let fleet = Fleet::new(budget(json!({"C0": {"daily": 4}, "*": {"monthly": 10}})));
    fleet.tasks("ranks", 30);
    fleet
        .cli("run ranks.jsonl --job whole", 3)
        .says("client c0 cost 10 credits (2.50 USD)")
        .says("4 credits (1.00 USD) left");
    assert_eq!(fleet.billed(), 0.0);
    fleet
        .cli("run ranks.jsonl --job ranks --policy degrade", 4)
        .says("the allowance of client c0 had 0 credits left");
    let results = fleet.results("ranks");
    let skipped = having(&results, "reason", "budget");
    assert!(skipped.iter().all(|result| result["tags"]["client"] == "c0"));
    assert_eq!((skipped.len(), fleet.billed()), (6, 24.0));
}

#[test]
fn an_allowance_counts_what_was_spent_before_it_was_added_or_redis_was_wiped() {
    let (mut fleet, redis) = Fleet::shared(json!({}));
    let _processes = fleet.start(1);
    fleet.tasks("ranks", 24);
    fleet.cli("submit ranks.jsonl --job before --wait", 0);

    fleet.configure(budget(json!({"c0": {"daily": 10}})));
    until_available(&fleet, "c0", 2);
    until_alerts(&fleet, "10 credits (2.50 USD), has reached 80%", 1);
    until_alerts(&fleet, "used up", 0);

    redis.ask::<()>("FLUSHALL");
    until_available(&fleet, "c0", 2);
    fleet.cli("submit ranks.jsonl --job after --wait --policy degrade", 4);
    assert_eq!(fleet.billed(), 42.0);
    until_alerts(&fleet, "used up", 1);

    fleet.configure(budget(json!({"c0": {"daily": 100}})));
    until_alerts(&fleet, "allowance", 0);
    fleet.cli("replay after --wait", 0);
    until_available(&fleet, "c0", 84);
}

#[test]
fn an_allowance_that_is_added_binds_a_job_that_is_running() {
    let (mut fleet, redis) = Fleet::shared(json!({}));
    let _processes = fleet.start(1);
    fleet.tasks("ranks", 30);
    fleet.cli("pause", 0);
    fleet.cli("submit ranks.jsonl --job ranks", 0);
    fleet.configure(budget(json!({"c0": {"daily": 4}})));
    creditfleet_testkit::wait_for("the tag to be counted", || {
        redis
            .ask::<Option<String>>("HGET cf:{default}:settings allowance_tags")
            .is_some_and(|tags| tags == "client")
    });
    fleet.cli("resume", 0);
    fleet.until_served(24);
    until_alerts(&fleet, "used up", 1);
    assert_eq!(fleet.billed(), 24.0, "a strict job waits");

    fleet.configure(budget(json!({"c0": {"daily": 10}})));
    fleet.audit("ranks", 30);
    until_available(&fleet, "c0", 0);
}

#[test]
fn status_shows_the_allowances_to_someone_without_the_config() {
    let (fleet, redis) = Fleet::shared(budget(json!({"c0": {"daily": 40}, "*": {"monthly": 10.5}})));
    let _processes = fleet.start(1);
    fleet.tasks("ranks", 6);
    fleet.cli("submit ranks.jsonl --job ranks --wait", 0);
    until_available(&fleet, "c0", 38);

    let mut visitor = Fleet::new(json!({}));
    visitor.configure(json!({"redis": redis.url()}));
    let seen = &visitor.status()["budget"]["by_tag"];
    assert_eq!(seen, &fleet.status()["budget"]["by_tag"]);
    assert_eq!(seen["client"]["c1"]["monthly"], 10.5);
}

#[test]
fn a_typo_in_the_config_while_the_coordinator_starts_lifts_no_allowance() {
    let (fleet, mut redis) = Fleet::shared(budget(json!({"acme": {"daily": 3}})));
    let good = fleet.read("creditfleet.yaml");
    fleet.write("good.yaml", &good);
    redis.kill();
    let (coordinator, worker) = (fleet.spawn("coordinator"), fleet.spawn("worker"));
    [&coordinator, &worker].iter().for_each(|process| process.until_logged("trying again"));
    fleet.write("creditfleet.yaml", &good.replace("\"lease\"", "\"leese\""));
    redis.restart();
    coordinator.until_logged("the last good config stays in force");
    fleet.write_tasks(
        "acme",
        20,
        |n| json!({"endpoint": "google/search", "payload": {"q": n}, "tags": {"client": "acme"}}),
    );
    fleet.cli("--config good.yaml submit acme.jsonl --policy degrade --wait", 4);
    assert_eq!(fleet.billed(), 3.0);
}
