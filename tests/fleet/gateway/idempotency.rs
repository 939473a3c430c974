//! One call or job for each `Idempotency-Key`.

use creditfleet_testkit::wait_for;
use serde_json::json;

use super::jobs::searches;
use super::{Gateway, new_key, results, slow_answers};
use crate::support::Fleet;

const ONCE: &[&str] = &["Idempotency-Key: order-17"];

#[test]
fn a_paid_answer_outlives_its_gateway() {
    let (mut fleet, redis) = Fleet::shared(json!({}));
    let [killed, gateway] = [(); 2].map(|()| Gateway::start(&mut fleet, json!({})));
    let (key, other, calls) = (new_key(&fleet, "app"), new_key(&fleet, "other"), slow_answers(&fleet, "tea"));
    let _processes = fleet.start(1);

    let _lost = killed.search(&key, "tea", ONCE);
    wait_for("the call", || calls() == 1);
    drop(killed);
    let repeats: Vec<_> = (0..5).map(|_| gateway.search(&key, "tea", ONCE)).collect();
    gateway.search(&key, "coffee", ONCE).reply().refuses(422, "idempotency_conflict", "another request");
    assert!(repeats.into_iter().all(|repeat| repeat.reply().is_ok().json()["number"] == 0));

    wait_for("the database", || redis.ask::<u64>("XLEN cf:{default}:journal") == 0);
    redis.ask::<()>("XTRIM cf:{default}:results MAXLEN 0");
    assert_eq!(gateway.search(&key, "tea", ONCE).reply().is_ok().json()["number"], 0);
    assert_eq!(calls(), 1);
    gateway.search(&other, "coffee", ONCE).reply().is_ok();
}

#[test]
fn a_key_whose_call_was_never_sent_is_free_again() {
    let (mut fleet, _redis) = Fleet::shared(json!({}));
    let hasty = Gateway::start(&mut fleet, json!({"wait": "300ms"}));
    let key = new_key(&fleet, "app");
    // The first waits in the inbox, and the second in a lane.
    assert!(
        hasty.search(&key, "a", ONCE).reply().refuses(504, "timeout", "nothing was charged").invites_retry()
    );
    let _coordinator = fleet.start(0);
    assert!(
        hasty.search(&key, "b", ONCE).reply().refuses(504, "timeout", "nothing was charged").invites_retry()
    );

    let gateways = [(); 2].map(|()| Gateway::start(&mut fleet, json!({})));
    let calls: Vec<_> = (0..8).map(|number| gateways[number % 2].search(&key, "c", ONCE)).collect();
    let _worker = fleet.spawn("worker");
    let replies: Vec<_> = calls.into_iter().map(|call| call.reply()).collect();
    assert!(replies.iter().all(|reply| reply.is_ok().task() == replies[0].task()));
    assert_eq!(fleet.sandbox.books().served, 1);
}

#[test]
fn one_who_joined_is_answered_though_the_first_hangs_up() {
    let (mut fleet, redis) = Fleet::shared(json!({}));
    let gateways = [(); 2].map(|()| Gateway::start(&mut fleet, json!({})));
    let (key, _coordinator) = (new_key(&fleet, "app"), fleet.start(0));
    let first = gateways[0].search(&key, "a", ONCE);
    fleet.until("the task", |status| status["budget"]["reserved"] == 1);
    let second = gateways[1].search(&key, "a", ONCE);
    fleet.until("its repeat", |status| status["queue"]["duplicates"] == 1);
    drop(first);
    wait_for("the cancellation", || !results(&redis).is_empty());

    let _worker = fleet.spawn("worker");
    second.reply().is_ok();
    assert_eq!(fleet.sandbox.books().served, 1);
}

#[test]
fn a_job_starts_once_however_often_it_is_sent() {
    let (mut fleet, _redis) = Fleet::shared(json!({"budget": {"daily": 30}}));
    let gateways = [(); 2].map(|()| Gateway::start(&mut fleet, json!({})));
    let (key, _processes) = (new_key(&fleet, "app"), fleet.start(1));
    let send =
        |number: usize, tasks| gateways[number % 2].send_job(&key, ONCE, json!({"tasks": searches(tasks)}));
    send(0, 31).reply().refuses(402, "budget", "31 credits");

    let together: Vec<_> = (0..6).map(|number| send(number, 20)).collect();
    let mut replies: Vec<_> = together.into_iter().map(|open| open.reply()).collect();
    let job = replies[0].json()["job"].as_str().unwrap().to_owned();
    assert_eq!(gateways[0].finish(&fleet, &key, &job).len(), 20);
    // The budget would not cover it a second time.
    replies.push(send(1, 20).reply());
    assert!(replies.iter().all(|reply| reply.status == 201 && reply.json()["job"] == job), "{replies:?}");
    send(0, 2).reply().refuses(422, "idempotency_conflict", "another request");
    assert_eq!(fleet.billed(), 20.0);
}

#[test]
fn a_job_that_may_have_started_invites_no_retry() {
    let (mut fleet, mut redis) = Fleet::shared(json!({"lease": "30s"}));
    let (gateway, key) = (Gateway::start(&mut fleet, json!({})), new_key(&fleet, "app"));
    let processes = fleet.start(0);
    fleet.until("the balance", |status| status["budget"]["available"].as_f64() > Some(0.0));
    processes[0].signal(rustix::process::Signal::STOP);
    let open = gateway.send_job(&key, &[], json!({"job": "a", "tasks": searches(2)}));
    wait_for("the start entry", || redis.ask::<u64>("XLEN cf:{default}:inbox") == 3);
    redis.kill();
    assert!(!open.reply().refuses(503, "unavailable", "job `a`").invites_retry());
}
