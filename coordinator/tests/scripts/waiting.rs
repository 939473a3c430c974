//! Work that waits for credits: who gets them, who is held up, and what the waiting costs.

use creditfleet_model::Credits;
use creditfleet_model::job::JobOptions;
use creditfleet_model::reply::Outcome;
use creditfleet_model::task::{Policy, Task};
use creditfleet_testkit::Redis;

use crate::rig::{DAY, Rig, SECOND, answer, config_of, id_of, succeed, task};

const FAST: &str = "limits: {credits_per_second: 10000, burst: 10000}\nretry: {reserve: 0, base_delay: 10ms}";
/// A call to `chat` reserves 2 credits.
const CATALOG: &str = r#"
a: 1
chat: { usage: { per: 1, meters: { out: { at: /used, most: [most] } }, rates: { "*": { out: 1 } } } }
"#;

fn config(budget: &str) -> String {
    format!("{FAST}\nbudget: {budget}")
}

fn degrade() -> JobOptions {
    JobOptions { policy: Policy::Degrade, ..JobOptions::default() }
}

fn of_client(client: &str, name: &str, count: usize, endpoint: &str, priority: usize) -> Vec<Task> {
    let one = |number| Task {
        tags: Some(format!(r#"{{"client":"{client}"}}"#)),
        payload: format!(r#"{{"id":"{name}{number}","most":2}}"#),
        ..task(format!("{name}{number}"), endpoint, priority)
    };
    (0..count).map(one).collect()
}

/// Runs a worker, and much less often the coordinator, until nothing moves. Returns the ids that were called.
async fn work(rig: &mut Rig) -> Vec<String> {
    let (mut worker, mut ids, mut still) = (rig.worker(), Vec::new(), 0);
    while still < 4 {
        rig.advance(SECOND);
        let calls = worker.claim(4).await.unwrap().0;
        ids.extend(calls.iter().map(id_of));
        still = if calls.is_empty() { still + 1 } else { 0 };
        succeed(&mut worker, calls).await;
        if still > 0 {
            rig.heed_news().await;
        }
    }
    ids
}

/// Admits a strict job whose one task is paid for and fails, so that its retry needs more credits.
async fn fail_once(rig: &mut Rig, name: &str, client: &str, endpoint: &str) {
    rig.submit(name, &of_client(client, name, 1, endpoint, 1), &JobOptions::default()).await;
    rig.advance(SECOND);
    let mut worker = rig.worker();
    let call = worker.claim(1).await.unwrap().0.remove(0);
    let cost = call.cost;
    worker.settle(&[answer(call, Outcome::Transient, Some(cost))], 0).await.unwrap();
    assert_eq!(work(rig).await, [""; 0]);
}

#[tokio::test]
async fn the_most_urgent_work_gets_the_credits_whichever_budgets_bind() {
    let redis = Redis::start();
    for (daily, acme, endpoint, calls) in [
        (20, 20, "chat", 10),
        (20, 99, "chat", 10),
        (99, 20, "chat", 10),
        (20, 20, "a", 20),
        (99, 20, "a", 20),
    ] {
        let budget = format!("{{daily: {daily}, by_tag: {{client: {{acme: {{daily: {acme}}}}}}}}}");
        let mut rig = Rig::new(&redis, &config(&budget), CATALOG).await;
        for (name, priority) in [("backlog", 3), ("middling", 2), ("urgent", 0)] {
            rig.submit(name, &of_client("acme", name, 20, endpoint, priority), &degrade()).await;
        }
        let called = work(&mut rig).await;
        assert!(
            called.len() == calls && called.iter().all(|id| id.starts_with("urgent")),
            "{budget}: {called:?}"
        );
        let state = rig.state().await;
        assert_eq!((state.open, state.reserved), (0, Credits::ZERO), "{budget}");
    }
}

#[tokio::test]
async fn a_strict_job_that_waits_for_its_allowance_holds_nothing_and_goes_on_when_that_refills() {
    let redis = Redis::start();
    for is_raised in [true, false] {
        let budget =
            |acme| config(&format!("{{daily: 8, by_tag: {{client: {{'acme & co': {{daily: {acme}}}}}}}}}"));
        let mut rig = Rig::new(&redis, &budget(2), CATALOG).await;
        fail_once(&mut rig, "strict", "Acme & Co", "chat").await;
        assert_eq!(rig.state().await.reserved, Credits::ZERO);
        let said = rig.store.alerts().await.unwrap().remove("short strict").unwrap();
        assert!(said.contains("wait for the allowance of client acme & co"), "{said}");

        rig.submit("other", &of_client("bolt", "other", 9, "chat", 3), &degrade()).await;
        assert_eq!(work(&mut rig).await.len(), 3);
        assert_eq!(rig.store.open_jobs().await.unwrap(), ["strict"]);

        if is_raised {
            rig.config = config_of(&budget(4).replace("daily: 8", "daily: 10"), CATALOG);
            rig.publish().await;
        } else {
            rig.advance(DAY);
        }
        assert_eq!(work(&mut rig).await, ["strict0"]);
        assert!(rig.store.alerts().await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_task_does_not_wait_for_a_job_that_has_been_set_aside() {
    let redis = Redis::start();
    let rig = Rig::new(&redis, &config("{by_tag: {client: {acme: {daily: 4}}}}"), CATALOG).await;
    rig.submit("first", &of_client("acme", "first", 2, "chat", 3), &JobOptions::default()).await;
    rig.submit("second", &of_client("acme", "second", 1, "chat", 0), &degrade()).await;
    let _open = rig.worker().claim(1).await.unwrap().0;
    rig.heed_news().await;
    assert_eq!(rig.state().await.skipped, 0);
    rig.store.hold("first", true).await.unwrap();
    rig.heed_news().await;
    assert_eq!(rig.state().await.skipped, 1);
}

fn scripts_run(redis: &Redis) -> u64 {
    let stats: String = redis.ask("INFO commandstats");
    let calls = stats.split("cmdstat_evalsha:calls=").nth(1).unwrap();
    calls.split(',').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn jobs_that_wait_add_nothing_to_the_cost_of_other_work() {
    let redis = Redis::start();
    let mut costs = Vec::new();
    for waiting in [2, 12] {
        let budget = "{daily: 999, by_tag: {client: {busy: {daily: 999}, '*': {daily: 1}}}}";
        let mut rig = Rig::new(&redis, &config(budget), CATALOG).await;
        for number in 0..waiting {
            fail_once(&mut rig, &format!("job{number}"), &format!("c{number}"), "a").await;
        }
        assert!(!rig.state().await.has_news_of_credits);
        rig.submit("busy", &of_client("busy", "busy", 20, "chat", 1), &degrade()).await;
        let before = scripts_run(&redis);
        assert_eq!(work(&mut rig).await.len(), 20);
        costs.push(scripts_run(&redis) - before);
        assert_eq!(rig.state().await.open_jobs, waiting);
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test]
async fn a_job_that_waited_under_format_2_goes_on_the_next_day() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, &config("{daily: 1}"), CATALOG).await;
    fail_once(&mut rig, "strict", "acme", "a").await;
    for key in ["waiters:fleet", "lacking", "stirred", "uncovered", "holders"] {
        redis.ask::<()>(&format!("DEL cf:{{default}}:{key}"));
    }
    redis.ask::<()>("HSET cf:{default}:state format 2 leader_until 0 alive_at 1");
    let mut rig = Rig::taking_over(&redis, &config("{daily: 1}"), CATALOG, rig.now).await;
    assert_eq!(work(&mut rig).await, [""; 0]);
    rig.advance(DAY);
    assert_eq!(work(&mut rig).await, ["strict0"]);
}
