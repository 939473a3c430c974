//! Jobs' names, tasks that have no job, alerts, and the boundary with Rust.

use creditfleet_model::Credits;
use creditfleet_model::reply::Outcome;
use creditfleet_store::producer::Producer;
use creditfleet_testkit::Redis;

use crate::rig::{DAY, Rig, SECOND, answer, gateway_call, id_of, tasks};

const CONFIG: &str = "limits: {credits_per_second: 100, burst: 100}";

fn enqueue(rig: &mut Rig, fields: &[&str]) {
    redis::cmd("XADD").arg((rig.store.keys().inbox(), "*", fields)).exec(&mut rig.redis).unwrap();
}

async fn with_no_job(redis: &Redis, count: usize) -> Rig {
    let rig = Rig::new(redis, CONFIG, "{a: 1}").await;
    let mut producer = Producer::new(&rig.store, "", &Default::default());
    for task in tasks("t", count, "a") {
        producer.add(&task).await.unwrap();
    }
    producer.flush().await.unwrap();
    rig.take_in().await;
    rig
}

#[tokio::test]
async fn a_job_that_is_only_named_like_a_replay_is_its_own() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, CONFIG, "{a: 1}").await;
    enqueue(&mut rig, &["job", "x~replay-1", "endpoint", "a", "payload", "{oops"]);
    enqueue(&mut rig, &["job", "x~replay-2", "replay_of", "7", "endpoint", "a", "payload", "{oops"]);
    rig.take_in().await;
    let results = rig.results();
    assert_eq!((&results[0]["job"][..], results[0].get("replay")), ("x~replay-1", None));
    assert_eq!(["job", "replay", "job_id"].map(|field| &results[1][field]), ["x", "2", "7"]);
}

#[tokio::test]
async fn a_payload_over_the_limit_is_too_large() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, CONFIG, "{a: 1}").await;
    enqueue(&mut rig, &["endpoint", "a", "payload", &format!(r#"{{"q":"{}"}}"#, "x".repeat(1 << 20))]);
    rig.take_in().await;
    assert_eq!(["status", "reason"].map(|field| rig.results()[0][field].clone()), ["rejected", "too_large"]);
}

#[tokio::test]
async fn a_task_with_no_job_is_cancelled_wherever_it_is() {
    let redis = Redis::start();
    let mut rig = with_no_job(&redis, 500).await;
    let mut worker = rig.worker();
    let mut calls = worker.claim(2).await.unwrap().0;
    worker.settle(&[answer(calls.remove(0), Outcome::Transient, None)], 0).await.unwrap();
    let ids = ["t0", "t1", "t450", "nobody"].map(String::from);
    let recalled = rig.store.cancel_tasks(Some(&ids)).await.unwrap();
    assert_eq!(
        (recalled.cancelled, recalled.in_flight),
        (vec!["t0".into(), "t450".into()], vec![id_of(&calls[0])])
    );
    worker.settle(&[answer(calls.remove(0), Outcome::Transient, None)], 0).await.unwrap();
    assert!(rig.results().iter().map(|result| &result["status"]).eq(["cancelled"; 3]));
    assert_eq!(rig.state().await.reserved, Credits::whole(497));

    assert_eq!(rig.store.cancel_tasks(None).await.unwrap().cancelled.len(), 497);
    assert_eq!(rig.state().await.reserved, Credits::ZERO);
}

#[tokio::test]
async fn a_gateways_call_is_cancelled_wherever_it_is_and_without_a_search() {
    let redis = Redis::start();
    let mut commands = Vec::new();
    for count in [10, 1000] {
        let mut rig = Rig::new(&redis, CONFIG, "{a: 1}").await;
        for number in 0..count {
            rig.store.send_task(&gateway_call(7, number)).await.unwrap();
        }
        rig.take_in().await;
        let mut worker = rig.worker();
        let mut calls = worker.claim(3).await.unwrap().0;
        for outcome in [Outcome::Transient, Outcome::Success] {
            worker.settle(&[answer(calls.remove(0), outcome, None)], 0).await.unwrap();
        }
        let ids = [0, 1, 2, count - 1].map(|number| gateway_call(7, number).id);
        let watching = crate::commands::Watch::start(&redis);
        let recalled = rig.store.cancel_calls(&ids).await.unwrap();
        commands.push(watching.most_commands_of_a_script(&redis));
        assert_eq!(recalled.cancelled, [ids[0].clone(), ids[3].clone()]);
        assert_eq!(recalled.in_flight, [ids[2].clone()]);
        worker.settle(&[answer(calls.remove(0), Outcome::Transient, None)], 0).await.unwrap();
        let statuses = ["succeeded", "cancelled", "cancelled", "cancelled"];
        assert!(rig.results().iter().map(|result| &result["status"]).eq(statuses));

        assert_eq!(rig.store.cancel_tasks(None).await.unwrap().cancelled.len() as u64, count - 4);
        assert_eq!(redis.ask::<u64>("EXISTS cf:{default}:whereabouts:"), 0);
    }
    assert_eq!(commands[0], commands[1]);
}

#[tokio::test]
async fn a_task_with_no_job_expires_after_seven_days() {
    let redis = Redis::start();
    let mut rig = with_no_job(&redis, 300).await;
    for (wait, skipped) in [(7 * DAY - SECOND, 0), (2 * SECOND, 300)] {
        rig.advance(wait);
        rig.store.expire_tasks(rig.now).await.unwrap();
        assert_eq!(rig.state().await.skipped, skipped);
    }
    assert_eq!((&rig.results()[0]["reason"][..], rig.state().await.reserved), ("expired", Credits::ZERO));
}

#[tokio::test]
async fn an_alert_that_comes_and_goes_is_posted_at_most_twice_a_minute() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, CONFIG, "{a: 1}").await;
    let mut posted_at = Vec::new();
    for second in 0..300 {
        // It stands from the 150th second on.
        rig.leader
            .raise("flapping", if second % 2 == 0 || second > 150 { "Trouble." } else { "" })
            .await
            .unwrap();
        rig.leader.tick().await.unwrap();
        posted_at.resize(redis.ask("XLEN cf:{default}:events"), second);
        rig.advance(SECOND);
    }
    assert_eq!(posted_at, [0, 1, 60, 61, 120, 121, 180]);
}

#[tokio::test]
async fn a_misspelt_or_missing_name_is_an_error_and_changes_nothing() {
    #[derive(serde::Serialize)]
    struct Misspelt {
        raeson: &'static str,
    }
    #[derive(serde::Serialize)]
    struct Mistyped {
        reason: u8,
    }
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, CONFIG, "{a: 1}").await;
    let source = creditfleet_lua::bundle();
    let surplus = std::collections::BTreeMap::from([("reason", "why"), ("more", "")]);
    for (request, complaint) in [
        (rmp_serde::to_vec_named(&Misspelt { raeson: "why" }), "`reason` is missing"),
        (rmp_serde::to_vec_named(&Mistyped { reason: 1 }), "`reason` is not a string"),
        (rmp_serde::to_vec_named(&surplus), "`more` is not a name"),
    ] {
        let mut eval = redis::cmd("EVAL");
        eval.arg((&source, 1, rig.store.keys().state(), "pause", request.unwrap(), ""));
        assert!(eval.exec(&mut rig.redis).unwrap_err().to_string().contains(complaint));
    }
    assert_eq!(rig.state().await.pause(), None);
}

#[tokio::test]
async fn the_remains_of_a_half_sent_job_are_gone_within_ten_minutes() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, CONFIG, "{a: 1}").await;
    for job in ["dead", "slow"] {
        assert_eq!(rig.store.claim_job(job, "digest").await.unwrap(), None);
    }
    for job in ["dead", "anothers"] {
        enqueue(&mut rig, &["job", job, "id", "t", "endpoint", "a", "payload", "{}"]);
    }
    for _ in 0..10 {
        enqueue(&mut rig, &["job", "slow", "endpoint", "a", "payload", "{}"]);
        rig.take_in().await;
        rig.advance(60 * SECOND);
        rig.sweep().await;
    }
    assert_eq!(redis.ask::<Vec<String>>("KEYS *dead*"), [""; 0]);
    let mut open = rig.store.open_jobs().await.unwrap();
    open.sort();
    assert_eq!(open, ["anothers", "slow"]);
    assert_eq!(rig.results()[0]["reason"], "expired");
}
