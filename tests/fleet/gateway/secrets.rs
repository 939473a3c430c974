//! A key that is not an admin learns what it may spend, and nothing of the fleet's funds or of others' work.

use creditfleet_testkit::wait_for;
use serde_json::json;

use super::jobs::searches;
use super::{Gateway, bearer, new_key};
use crate::support::{Fleet, balance};

#[test]
fn no_verdict_status_or_result_has_the_fleets_figures() {
    let redis = creditfleet_testkit::Redis::start();
    let budget = json!({"daily": 777, "low_water": 771, "by_tag": {"client": {"acme": {"daily": 12}}}});
    let mut fleet = Fleet::against(balance(54_321), json!({"redis": redis.url(), "budget": budget}));
    let gateway = Gateway::start(&mut fleet, json!({}));
    let (key, admin) =
        (new_key(&fleet, "app --tag client=acme --priority P3"), new_key(&fleet, "boss --admin"));
    let _processes = fleet.start(1);

    let dry = json!({"job": "a", "tasks": searches(1000), "dry_run": true});
    assert!(gateway.post_job(&admin, dry.clone()).body.contains("54321"));
    let mut said = vec![
        gateway.post_job(&key, dry),
        gateway.post_job(&key, json!({"job": "a", "tasks": searches(1000)})),
    ];
    assert!(said.iter().all(|reply| reply.body.contains("This key may spend 12 credits")), "{said:?}");
    said.push(gateway.post_job(&key, json!({"job": "a", "tasks": searches(10), "policy": "degrade"})));
    let results = gateway.finish(&fleet, &key, "a");
    let skipped = results.iter().filter_map(|result| result["detail"].as_str()).collect::<Vec<_>>();
    assert_eq!(skipped.len(), 4);
    said.push(gateway.get(&key, "/_fleet/v1/jobs/a"));
    said.push(gateway.search(&key, "tea", &[]).reply());
    said[4].refuses(402, "budget", "This key may spend 6 credits");
    said.push(gateway.get(&key, &format!("/_fleet/v1/tasks/{}", said[4].task())));
    for text in said.iter().map(|reply| reply.body.as_str()).chain(skipped) {
        assert!(!["543", "777", "771"].iter().any(|figure| text.contains(figure)), "{text}");
    }
}

#[test]
fn with_reuse_off_a_key_gets_only_answers_that_it_has_paid_for() {
    let (mut fleet, redis) = Fleet::shared(json!({}));
    let gateway = Gateway::start(&mut fleet, json!({}));
    let [key, other] = ["app", "other"].map(|name| new_key(&fleet, name));
    let _processes = fleet.start(1);
    let is_reused = |key: &str, q, headers: &[&str]| {
        let reply = gateway.search(key, q, headers).reply();
        wait_for("the ledger", || redis.ask::<u64>("XLEN cf:{default}:journal") == 0);
        reply.is_ok().header("creditfleet-reused") == Some("true")
    };
    let old = &["Cache-Control: max-age=600"];
    assert!(!is_reused(&other, "tea 0", &[]) && !is_reused(&other, "tea 1", &[]));
    assert!(!is_reused(&key, "tea 0", old) && is_reused(&key, "tea 0", old));
    // Nor does it show that another has bought the same since.
    assert!(is_reused(&other, "tea 0", old));

    let job = json!({"job": "a", "tasks": searches(2), "reuse": "1h"});
    let mut dry = job.clone();
    dry["dry_run"] = true.into();
    assert_eq!(gateway.post_job(&key, dry).json()["least_credits"], 1);
    gateway.post_job(&key, job);
    let results = gateway.finish(&fleet, &key, "a");
    assert_eq!(Vec::from_iter(results.iter().map(|result| result["attempts"].clone())), [0, 1]);
    assert!(is_reused(&key, "tea 1", old));
    fleet.cli("forget --all", 0);
    assert!(!is_reused(&key, "tea 1", old));
}

#[test]
fn a_name_that_another_has_taken_is_as_good_as_a_free_one() {
    let (mut fleet, _redis) = Fleet::shared(json!({}));
    let gateway = Gateway::start(&mut fleet, json!({}));
    let keys = ["app", "other"].map(|name| new_key(&fleet, name));
    let _processes = fleet.start(1);
    let told = keys.each_ref().map(|key| {
        let order = json!({"job": "weekly", "tasks": searches(2)});
        let before = gateway.get(key, "/_fleet/v1/jobs/weekly");
        let sent = gateway.post_job(key, order.clone());
        assert_eq!(sent.status, 201);
        let jobs =
            Vec::from_iter(gateway.finish(&fleet, key, "weekly").iter().map(|result| result["job"].clone()));
        let again = gateway.post_job(key, order);
        again.refuses(409, "name_taken", "`weekly`");
        let status = gateway.send("DELETE /_fleet/v1/jobs/weekly", &[&bearer(key)], "").reply();
        ([before, sent, again, status].map(|reply| reply.body), jobs)
    });
    assert_eq!(told[0], told[1]);
    assert_eq!(fleet.billed(), 4.0);
}
