//! A Redis that loses its last writes, or everything.

use std::collections::BTreeSet;

use creditfleet_ledger::Filter;
use creditfleet_model::Credits;
use creditfleet_model::job::JobOptions;
use creditfleet_store::producer::Producer;
use creditfleet_testkit::Redis;

use crate::rig::{Rig, SECOND, succeed, task};

const CONFIG: &str = "limits: {credits_per_second: 1000, burst: 1000}
retry: {reserve: 0}
budget: {daily: 100, by_tag: {client: {acme: {daily: 100}}}}";

fn go_back_to(rig: &mut Rig, redis: &Redis, copy: &[Vec<u8>]) {
    redis.go_back_to(copy);
    // Streams number their entries by the real clock, which moves on in any failover.
    let stored = std::time::Instant::now();
    creditfleet_testkit::wait_for("another millisecond", || stored.elapsed().as_millis() > 1);
    rig.advance(SECOND);
}

async fn answer(rig: &Rig, count: usize) {
    let mut worker = rig.worker();
    let calls = worker.claim(count).await.unwrap().0;
    assert_eq!(calls.len(), count);
    succeed(&mut worker, calls).await;
}

#[tokio::test]
async fn lost_writes_double_no_result_and_the_budgets_count_what_they_cost() {
    let redis = Redis::start();
    for (job, is_told) in [("job", true), ("job", false), ("", true), ("", false)] {
        let mut rig = Rig::new(&redis, CONFIG, "{a: 1}").await;
        let mut producer = Producer::new(&rig.store, job, &JobOptions::default());
        for number in 0..10 {
            let mut task = task(number, "a", 1);
            task.tags = Some(r#"{"client":"acme"}"#.into());
            producer.add(&task).await.unwrap();
        }
        producer.flush().await.unwrap();
        rig.take_in().await;
        if !job.is_empty() {
            rig.start(job, 10, &JobOptions::default()).await;
        }
        answer(&rig, 3).await;
        if is_told {
            rig.store_answers().await;
        }
        let earlier = redis.copy();
        answer(&rig, 4).await;
        rig.store_answers().await;
        go_back_to(&mut rig, &redis, &earlier);

        for _ in 0..2 {
            answer(&rig, 1).await;
            rig.store_answers().await;
        }
        answer(&rig, 5).await;
        rig.store_answers().await;
        let filter = Filter { job: Some(job.into()), ..Filter::default() };
        let (results, _) = rig.term.ledger.results(&filter, 0).await.unwrap();
        let ids = BTreeSet::from_iter(results.iter().map(|result| &result.id));
        assert_eq!((results.len(), ids.len()), (10, 10), "{job} {is_told}");
        assert_eq!(rig.term.ledger.summary(job).await.unwrap()[0].succeeded, 10);
        let (state, clients) =
            (rig.state().await, rig.store.client_standings(&rig.config.budget.by_tag).await);
        let acme = clients.unwrap().pop_first().unwrap().1;
        assert_eq!(
            [state.spent_today(), state.figures().confirmed, acme.spent_today],
            [Credits::whole(14); 3],
            "{job} {is_told}"
        );
        assert_eq!([state.reserved, acme.reserved], [Credits::ZERO; 2]);
    }
}
