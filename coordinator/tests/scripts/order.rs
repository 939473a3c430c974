//! Which task goes next.

use creditfleet_model::task::Task;
use creditfleet_store::Error;
use creditfleet_store::leader::Election;
use creditfleet_testkit::Redis;

use crate::rig::{Rig, SECOND, bid, gateway_call, id_of, succeed, task};

/// The ids of the next calls, claimed one at a time as the clock moves on by a credit.
async fn next(rig: &mut Rig, count: usize) -> String {
    let (mut worker, mut ids) = (rig.worker(), Vec::new());
    for _ in 0..100 {
        rig.advance(SECOND);
        let (calls, _) = worker.claim(1).await.unwrap();
        ids.extend(calls.iter().map(id_of));
        succeed(&mut worker, calls).await;
        if ids.len() == count {
            break;
        }
    }
    ids.join(" ")
}

async fn rig(redis: &Redis) -> Rig {
    Rig::new(redis, "limits: {credits_per_second: 1, burst: 3}", "{cheap: 1, dear: 10}").await
}

#[tokio::test]
async fn priority_is_strict_and_jobs_take_turns() {
    let redis = Redis::start();
    let mut rig = rig(&redis).await;
    let big: Vec<_> = (0..50).map(|id| task(format!("a{id}"), "cheap", 1)).collect();
    rig.submit("a", &big, &Default::default()).await;
    let small =
        [task("low", "cheap", 2), task("b0", "cheap", 1), task("b1", "cheap", 1), task("urgent", "cheap", 0)];
    rig.submit("b", &small, &Default::default()).await;
    assert_eq!(next(&mut rig, 7).await, "urgent a0 b0 a1 b1 a2 a3");
}

#[tokio::test]
async fn keys_and_clients_with_an_allowance_take_turns() {
    let redis = Redis::start();
    let config = "limits: {credits_per_second: 1, burst: 3}\nbudget: {by_tag: {client: {'*': {daily: 99}}}}";
    let mut rig = Rig::new(&redis, config, "{a: 1}").await;
    let of =
        |client: &str, id| Task { tags: Some(format!(r#"{{"client":"{client}"}}"#)), ..task(id, "a", 1) };
    let mut tasks: Vec<_> = (0..20).map(|number| gateway_call(1, number)).collect();
    tasks.extend((0..20).map(|number| of("acme", format!("acme{number}"))));
    tasks.extend([gateway_call(2, 0), of("bolt", "bolt0".into()), task("plain", "a", 1)]);
    for task in &tasks {
        rig.store.send_task(task).await.unwrap();
    }
    rig.take_in().await;
    assert_eq!(next(&mut rig, 8).await, "1.0 acme0 2.0 bolt0 plain 1.1 acme1 1.2");
}

#[tokio::test]
async fn cheap_tasks_do_not_starve_a_dear_one() {
    let redis = Redis::start();
    let mut rig = rig(&redis).await;
    rig.submit("a", &(0..50).map(|id| task(id, "cheap", 1)).collect::<Vec<_>>(), &Default::default()).await;
    rig.submit("b", &[task("dear", "dear", 1)], &Default::default()).await;
    assert_eq!(next(&mut rig, 3).await, "0 dear 1");
}

#[tokio::test]
async fn a_deposed_leader_changes_nothing() {
    let redis = Redis::start();
    let mut rig = rig(&redis).await;
    let bid = bid(&rig.config);
    assert!(matches!(rig.store.bid(bid).await.unwrap(), Election::Standby));
    rig.advance(16 * SECOND);
    assert!(matches!(rig.store.bid(bid).await.unwrap(), Election::Leading(_)));
    let before: Vec<String> = redis.ask("HGETALL cf:{default}:state");
    let old = &rig.leader;
    for refused in [
        old.tick().await.map(drop),
        old.resign().await.and(old.set_bookmark("place", "1").await),
        old.recover(true).await,
        old.trim().await,
    ] {
        assert!(matches!(refused, Err(Error::Deposed)));
    }
    assert_eq!(before, redis.ask::<Vec<String>>("HGETALL cf:{default}:state"));
}
