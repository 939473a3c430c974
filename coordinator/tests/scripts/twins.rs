//! Twins make one call, and none is left waiting whatever becomes of the one that was to make it.

use std::collections::{HashMap, HashSet};

use creditfleet_model::Credits;
use creditfleet_model::job::JobOptions;
use creditfleet_model::reply::{Answer, Outcome};
use creditfleet_model::task::{Policy, Task};
use creditfleet_store::producer::Producer;
use creditfleet_store::session::{Call, Session};
use creditfleet_testkit::Redis;
use fastrand::Rng;

use crate::rig::{DAY, Rig, SECOND, answer, id_of, item, seeds, succeed, task};

const CONFIG: &str = "limits: {credits_per_second: 1000, burst: 1000}\nretry: {max_attempts: 2}\nlease: 3s\n";
const CATALOG: &str = "{a: 1, bulk: {price: 1, batch: {max_items: 3, flush: 0s}}}";
const ONE: Credits = Credits::whole(1);

fn asking(id: &str, request: &str, priority: usize) -> Task {
    Task { id: id.into(), ..task(request, "a", priority) }
}

/// Sends tasks that allow reuse. The job '' is none.
async fn send(rig: &Rig, job: &str, tasks: &[Task], options: &JobOptions) {
    let mut producer = Producer::new(&rig.store, job, options);
    for task in tasks {
        producer.add(&Task { reuse: Some(crate::rig::REUSE), ..task.clone() }).await.unwrap();
    }
    producer.flush().await.unwrap();
    rig.take_in().await;
    if !job.is_empty() {
        rig.start(job, tasks.len() as u64, options).await;
    }
}

/// Each item's body is its payload.
async fn reply(worker: &mut Session, call: Call, outcome: Outcome) {
    let charge = Some(if outcome == Outcome::Success { ONE } else { Credits::ZERO });
    let items = call
        .payloads
        .iter()
        .map(|payload| creditfleet_model::reply::Item { body: payload.clone(), ..item(outcome, charge) });
    let mut items: Vec<_> = items.collect();
    let whole = !call.batched || outcome != Outcome::Success;
    let mut finished = answer(call, outcome, charge);
    finished.reply.as_mut().unwrap().answer =
        if whole { Answer::Whole(items.remove(0)) } else { Answer::Items(items) };
    worker.settle(&[finished], 0).await.unwrap();
}

/// Runs the fleet until no task is open. Returns the requests that it called for.
async fn finish(rig: &mut Rig, outcome: Outcome) -> Vec<String> {
    let (mut worker, mut called) = (rig.worker(), Vec::new());
    for _ in 0..100 {
        rig.advance(SECOND);
        rig.store_answers().await;
        rig.serve().await;
        rig.sweep().await;
        rig.shed().await;
        if rig.state().await.open == 0 {
            rig.store_answers().await;
            return called;
        }
        for call in worker.claim(8).await.unwrap().0 {
            called.push(id_of(&call));
            reply(&mut worker, call, outcome).await;
        }
    }
    panic!("tasks are left waiting: {:?}", rig.state().await);
}

fn statuses(rig: &mut Rig) -> HashMap<String, String> {
    rig.results().into_iter().map(|result| (result["id"].clone(), result["status"].clone())).collect()
}

async fn lose_every_call(rig: &Rig) {
    rig.leader.recover(true).await.unwrap();
}

#[tokio::test]
async fn twins_reserve_once_in_a_job_and_for_themselves_otherwise() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, &CONFIG.replace("max_attempts: 2", "reserve: 0"), CATALOG).await;
    let three = |name: &str| [0, 1, 2].map(|number| asking(&format!("{name}{number}"), "x", 1));
    for (job, reserved) in [("first", 1), ("second", 2), ("", 5)] {
        send(&rig, job, &three(job), &JobOptions::default()).await;
        assert_eq!(rig.state().await.reserved, Credits::whole(reserved));
    }
    assert_eq!(finish(&mut rig, Outcome::Success).await, ["x"]);
    let state = rig.state().await;
    assert_eq!((state.succeeded, state.figures().confirmed, state.reserved), (9, ONE, Credits::ZERO));
    assert_eq!(state.saved, Credits::whole(8));
}

#[tokio::test]
async fn an_urgent_twin_does_not_wait_for_an_idle_one() {
    let redis = Redis::start();
    for urgent_job in ["job", "other"] {
        let rig = Rig::new(&redis, CONFIG, CATALOG).await;
        let mut tasks = vec![asking("ahead", "y", 2), asking("idle", "x", 3), asking("urgent", "x", 0)];
        let others = tasks.split_off(if urgent_job == "job" { 3 } else { 2 });
        send(&rig, "job", &tasks, &JobOptions::default()).await;
        send(&rig, "", &others, &JobOptions::default()).await;
        assert_eq!(id_of(&rig.worker().claim(1).await.unwrap().0[0]), "x");
    }
}

#[tokio::test]
async fn a_failure_is_shared_only_within_a_job() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, CONFIG, CATALOG).await;
    send(&rig, "a", &[asking("a0", "x", 0), asking("a1", "x", 0)], &JobOptions::default()).await;
    send(&rig, "b", &[asking("b0", "x", 1)], &JobOptions::default()).await;
    let mut worker = rig.worker();
    let [call] = <[Call; 1]>::try_from(worker.claim(8).await.unwrap().0).ok().unwrap();
    reply(&mut worker, call, Outcome::Invalid).await;
    rig.sweep().await;
    assert_eq!(finish(&mut rig, Outcome::Success).await, ["x"]);
    let statuses = statuses(&mut rig);
    assert_eq!(["a0", "a1", "b0"].map(|id| &statuses[id][..]), ["failed", "failed", "succeeded"]);
}

#[tokio::test]
async fn a_twin_outlives_the_one_that_was_to_call() {
    let redis = Redis::start();
    for fate in ["cancelled", "expired", "lost", "cancelled in flight"] {
        let mut rig = Rig::new(&redis, CONFIG, CATALOG).await;
        send(&rig, "", &[asking("first", "x", 0)], &JobOptions::default()).await;
        rig.advance(8 * DAY);
        rig.publish().await;
        send(&rig, "job", &[asking("second", "x", 1), asking("third", "x", 1)], &JobOptions::default()).await;
        let mut worker = rig.worker();
        let calls =
            worker.claim(if fate == "cancelled" || fate == "expired" { 0 } else { 8 }).await.unwrap().0;
        match fate {
            "expired" => rig.store.expire_tasks(rig.now).await.unwrap(),
            "lost" => lose_every_call(&rig).await,
            _ => drop(rig.store.cancel_tasks(Some(&["first".into()])).await.unwrap()),
        }
        for call in calls.into_iter().filter(|_| fate != "lost") {
            reply(&mut worker, call, Outcome::Transient).await;
        }
        assert_eq!(finish(&mut rig, Outcome::Success).await, ["x"], "{fate}");
        let statuses = statuses(&mut rig);
        assert_eq!(["second", "third"].map(|id| &statuses[id][..]), ["succeeded"; 2], "{fate}");
        assert_eq!(statuses["first"] == "succeeded", fate == "lost", "{fate}");
    }
}

#[tokio::test]
async fn a_twin_goes_on_however_many_ahead_of_it_cannot_send() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, CONFIG, CATALOG).await;
    let jobs = Vec::from_iter((0..12).map(|number| format!("job{number:02}")));
    for job in &jobs {
        send(&rig, job, &[asking(job, "x", 1)], &JobOptions::default()).await;
    }
    let mut worker = rig.worker();
    let [call] = <[Call; 1]>::try_from(worker.claim(16).await.unwrap().0).ok().unwrap();
    for job in &jobs[..11] {
        rig.store.hold(job, true).await.unwrap();
    }
    reply(&mut worker, call, Outcome::Invalid).await;
    for _ in 0..2 {
        rig.advance(rig.state().await.next_timer - rig.now);
        rig.sweep().await;
    }
    let calls = worker.claim(16).await.unwrap().0;
    succeed(&mut worker, calls).await;
    assert_eq!(statuses(&mut rig)["job11"], "succeeded");
}

#[tokio::test]
async fn a_task_whose_stored_answer_has_gone_makes_its_own_call() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, CONFIG, CATALOG).await;
    send(&rig, "first", &[asking("first", "x", 1)], &JobOptions::default()).await;
    finish(&mut rig, Outcome::Success).await;
    send(&rig, "second", &[asking("second", "x", 1), asking("third", "x", 1)], &JobOptions::default()).await;
    assert_eq!(rig.state().await.reserved, Credits::ZERO);
    assert_eq!(rig.term.ledger.forget_answers(&Default::default()).await.unwrap(), 1);
    rig.serve().await;
    assert_eq!(rig.state().await.reserved, ONE);
    assert_eq!(rig.worker().claim(8).await.unwrap().0.len(), 1);
}

/// Jobs of overlapping requests come and go while calls succeed, fail and are lost.
async fn play(redis: &Redis, seed: u64) {
    let mut random = Rng::with_seed(seed);
    let budget = format!("{CONFIG}budget: {{daily: {}}}", random.choice([12, 1000]).unwrap());
    let mut rig = Rig::new(redis, &budget, CATALOG).await;
    let (mut worker, mut open) = (rig.worker(), Vec::<Call>::new());
    let (mut jobs, mut sent, mut paid_for) = (vec![String::new()], 0, HashSet::new());
    for step in 0..120 {
        rig.advance(random.u64(..SECOND / 2));
        let job = random.choice(&jobs).unwrap().clone();
        match random.u8(..20) {
            0..=2 => {
                let tasks = (sent..sent + random.usize(1..12)).map(|number| {
                    let request = step / 20 * 4 + random.usize(..8);
                    let task = task(request, ["a", "bulk"][request % 2], random.usize(..4));
                    Task { id: format!("t{number}"), ..task }
                });
                let tasks: Vec<_> = tasks.collect();
                let name = if random.u8(..4) == 0 { String::new() } else { format!("job{step}") };
                let max_credits = random.bool().then(|| Credits::whole(random.i64(1..6)));
                send(
                    &rig,
                    &name,
                    &tasks,
                    &JobOptions { policy: Policy::Degrade, max_credits, ..Default::default() },
                )
                .await;
                sent += tasks.len();
                jobs.push(name);
            }
            3..=7 => open.extend(worker.claim(random.usize(1..5)).await.unwrap().0),
            8..=13 if !open.is_empty() => {
                let call = open.swap_remove(random.usize(..open.len()));
                let outcomes = [
                    Outcome::Success,
                    Outcome::Success,
                    Outcome::Transient,
                    Outcome::Invalid,
                    Outcome::Throttled,
                ];
                let outcome = random.choice(outcomes).unwrap();
                for payload in call.payloads.iter().filter(|_| outcome == Outcome::Success) {
                    assert!(paid_for.insert(payload.clone()), "seed {seed} paid twice for {payload:?}");
                }
                reply(&mut worker, call, outcome).await;
            }
            14 if job.is_empty() => drop(rig.store.cancel_tasks(None).await.unwrap()),
            14 => drop(rig.store.cancel(&job).await.unwrap()),
            15 if random.u8(..3) == 0 => {
                open.clear();
                lose_every_call(&rig).await;
            }
            16 => rig.store_answers().await,
            17 => rig.serve().await,
            18 => rig.sweep().await,
            _ => rig.shed().await,
        }
        let requests: Vec<_> = open.iter().flat_map(|call| &call.payloads).collect();
        assert_eq!(
            requests.len(),
            HashSet::<_>::from_iter(&requests).len(),
            "seed {seed} has twins in flight"
        );
    }
    lose_every_call(&rig).await;
    for job in rig.store.open_jobs().await.unwrap() {
        if rig.store.job(&job).await.unwrap().admitted_at.is_none() {
            rig.store.cancel(&job).await.unwrap();
        }
    }
    finish(&mut rig, Outcome::Success).await;

    let (state, results) = (rig.state().await, rig.results());
    assert_eq!((results.len(), statuses(&mut rig).len()), (sent, sent), "seed {seed}");
    let successes = || results.iter().filter(|result| result["status"] == "succeeded");
    assert!(successes().all(|result| result["body"] == result["payload"]), "seed {seed}");
    let distinct = successes().map(|result| &result["payload"]).collect::<HashSet<_>>().len() as i64;
    let reused = successes().count() as i64 - distinct;
    let expected = (Credits::whole(distinct), Credits::whole(reused), Credits::ZERO);
    assert_eq!((state.figures().confirmed, state.saved, state.reserved), expected, "seed {seed}");
    for kind in ["asked", "twins", "calling", "answered", "shared:*", "whereabouts:*", "lane*"] {
        assert_eq!(redis.ask::<Vec<String>>(&format!("KEYS cf:{{default}}:{kind}")), [""; 0], "seed {seed}");
    }
}

#[tokio::test]
async fn each_request_is_paid_for_once_and_every_twin_ends() {
    let redis = Redis::start();
    for seed in seeds(10) {
        play(&redis, seed).await;
    }
}
