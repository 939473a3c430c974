//! Random interleavings of all that can happen to a fleet, checked against the model after every step.

use std::collections::{BTreeMap, HashMap};

use creditfleet_core::Credits;
use creditfleet_core::admission::Verdict;
use creditfleet_core::inbox::JobOptions;
use creditfleet_core::reconcile::Closing;
use creditfleet_core::record::Figures;
use creditfleet_core::reply::Outcome;
use creditfleet_core::task::Policy;
use creditfleet_store::session::{Call, Presence, Session, Settled};
use creditfleet_testkit::Redis;

use crate::model::{self, Model, Place, Sent};
use crate::rig::{DAY, Rig, SECOND, answer, id_of, task};

const CAP: Credits = Credits::whole(120);
const CONFIG: &str = "
limits: {credits_per_second: 100000, burst: 1000, concurrency: 12}
retry: {max_attempts: 3, base_delay: 10ms}
lease: 3s
budget: {daily: 120}";
const ENDPOINTS: [&str; 2] = ["cheap", "dear"];

struct World {
    rig: Rig,
    model: Model,
    random: fastrand::Rng,
    workers: Vec<(Session, Vec<(Call, Sent)>)>,
    jobs: usize,
    /// Each task's status, as the results stream has it up to `read_to`.
    results: BTreeMap<String, String>,
    read_to: String,
    seen: BTreeMap<&'static str, u32>,
}

impl World {
    async fn new(redis: &Redis, seed: u64) -> Self {
        let rig = Rig::new(redis, CONFIG, "{cheap: 0.5, dear: 3}").await;
        let prices = ["0.5", "3"].map(|price| price.parse().unwrap());
        Self {
            model: Model { prices, window_began_on: rig.now / DAY, ..Model::default() },
            random: fastrand::Rng::with_seed(seed),
            workers: (0..3).map(|_| (rig.worker(), Vec::new())).collect(),
            jobs: 0,
            results: BTreeMap::new(),
            read_to: "0".into(),
            seen: BTreeMap::new(),
            rig,
        }
    }

    fn saw(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    async fn step(&mut self) {
        self.rig.advance(self.random.u64(1..20_000));
        let worker = self.random.usize(..self.workers.len());
        match self.random.u32(..100) {
            0..10 => self.admit().await,
            10..40 => self.claim(worker).await,
            40..80 => self.settle(worker).await,
            80..85 => self.cover().await,
            85..90 => self.lose(worker).await,
            90..93 => self.cancel().await,
            93..98 => self.reconcile().await,
            _ => self.midnight().await,
        }
        self.check().await;
    }

    async fn admit(&mut self) {
        self.cover().await;
        self.jobs += 1;
        let (job, policy) =
            (format!("job{}", self.jobs), [Policy::Strict, Policy::Degrade][self.random.usize(..2)]);
        let (mut tasks, mut cost) = (Vec::new(), Credits::ZERO);
        for number in 0..self.random.usize(1..25) {
            let (id, endpoint) = (format!("{job}-{number}"), self.random.usize(..2));
            tasks.push(task(&id, ENDPOINTS[endpoint], self.random.usize(..4)));
            cost += self.model.prices[endpoint];
            self.model
                .tasks
                .insert(id, model::Task { job: job.clone(), endpoint, place: Place::Waiting, attempts: 0 });
        }
        let free = CAP - self.model.spent_on(self.rig.now / DAY) - self.rig.state().await.reserved;
        let verdict =
            self.rig.submit(&job, &tasks, &JobOptions { policy, ..JobOptions::default() }).await.verdict;
        assert_eq!(verdict == Verdict::Admitted, cost <= free, "{cost} against {free}");
        if verdict == Verdict::Refused {
            self.saw("refusal");
            self.cancel_job(&job).await;
        } else if verdict == Verdict::Degraded {
            self.saw("degradation");
            self.read_results();
            for skipped in tasks.iter().filter(|task| self.results.contains_key(&task.id)) {
                let task = self.model.tasks.get_mut(&skipped.id).unwrap();
                task.place = Place::Ended("skipped");
                cost -= self.model.prices[task.endpoint];
            }
            assert!(cost <= free.max(Credits::ZERO));
        }
    }

    async fn claim(&mut self, worker: usize) {
        let (calls, _) = self.workers[worker].0.claim(self.random.usize(1..6)).await.unwrap();
        self.send(worker, calls);
    }

    fn send(&mut self, worker: usize, calls: Vec<Call>) {
        for call in calls {
            let price = self.model.send(&id_of(&call));
            assert_eq!(call.cost, price);
            let cost = if self.random.u32(..4) == 0 { Credits::ZERO } else { price };
            let sent = Sent { task: id_of(&call), day: self.rig.now / DAY, price, cost, lost_in: None };
            self.workers[worker].1.push((call, sent));
        }
    }

    async fn settle(&mut self, worker: usize) {
        let mut finished = Vec::new();
        for _ in 0..self.random.usize(1..4).min(self.workers[worker].1.len()) {
            let held = &mut self.workers[worker].1;
            let (call, mut sent) = held.swap_remove(self.random.usize(..held.len()));
            let (outcome, is_reported) = match self.random.u32(..100) {
                _ if sent.lost_in.is_some() => (Outcome::Success, true),
                0..2 => {
                    self.saw("price rise");
                    sent.cost = sent.price + Credits::whole(1);
                    (Outcome::Success, true)
                }
                2..45 => (Outcome::Success, true),
                45..60 => (Outcome::Success, false),
                60..75 => (Outcome::Transient, true),
                75..85 => (Outcome::Timeout, false),
                _ => (Outcome::Throttled, false),
            };
            match outcome {
                _ if sent.lost_in.is_some() => {
                    self.saw(if sent.lost_in == Some(self.model.window) {
                        "late reply"
                    } else {
                        "reconciled late reply"
                    });
                    self.model.hear_late(&sent);
                }
                Outcome::Throttled => self.model.hand_back(&sent),
                _ => self.model.conclude(&sent, outcome == Outcome::Success, is_reported),
            }
            finished.push(answer(call, outcome, is_reported.then_some(sent.cost)));
        }
        if !finished.is_empty()
            && let Settled::Claimed(calls, _) =
                self.workers[worker].0.settle(&finished, self.random.usize(..4)).await.unwrap()
        {
            self.saw("claim in a settlement");
            self.send(worker, calls);
        }
    }

    async fn cover(&mut self) {
        if self.rig.cover().await {
            // A retry is reserved for only when its delay is over.
            assert!(self.rig.state().await.reserved >= self.model.needed(1));
        } else {
            self.saw("uncovered work");
        }
    }

    /// The worker is silent for two leases, and keeps its replies.
    async fn lose(&mut self, silent: usize) {
        for _ in 0..7 {
            self.rig.advance(SECOND);
            self.rig.leader.tick().await.unwrap();
            for (_, (session, held)) in
                self.workers.iter().enumerate().filter(|(worker, _)| *worker != silent)
            {
                let unsettled: Vec<_> = held.iter().map(|(call, _)| call.number).collect();
                session.renew(Presence { taking: true, ..Presence::default() }, &unsettled).await.unwrap();
            }
        }
        self.rig.leader.recover(false).await.unwrap();
        for (_, sent) in self.workers[silent].1.iter_mut().filter(|(_, sent)| sent.lost_in.is_none()) {
            self.model.conclude(sent, false, false);
            sent.lost_in = Some(self.model.window);
        }
    }

    async fn cancel(&mut self) {
        if let Some(job) = self.random.choice(self.rig.store.open_jobs().await.unwrap()) {
            self.saw("cancel");
            self.cancel_job(&job).await;
        }
    }

    async fn cancel_job(&mut self, job: &str) {
        self.rig.store.cancel(job).await.unwrap();
        self.rig.sweep().await;
        self.model.cancel(job);
    }

    async fn reconcile(&mut self) {
        let state = self.rig.state().await;
        let figures = Figures {
            unknown: Credits::ZERO,
            reconciled: state.reconciled + self.model.hidden,
            ..state.figures()
        };
        let closing = Closing {
            figures,
            blur: Credits::ZERO,
            reconciled_floor: Credits::ZERO,
            new_baseline: None,
            note: None,
        };
        assert!(self.rig.leader.reconcile(&state, &closing, state.now, None).await.unwrap());
        self.model.reconcile(self.rig.now / DAY);
    }

    async fn midnight(&mut self) {
        self.saw("midnight");
        self.rig.advance(DAY - self.rig.now % DAY);
        self.rig.publish().await;
    }

    fn read_results(&mut self) {
        let mut range = redis::cmd("XRANGE");
        range.arg((self.rig.store.keys().results(), format!("({}", self.read_to), "+"));
        for (entry, mut result) in
            range.query::<Vec<(String, HashMap<String, String>)>>(&mut self.rig.redis).unwrap()
        {
            let earlier = self.results.insert(result["id"].clone(), result.remove("status").unwrap());
            assert_eq!(earlier, None, "a second result for {}", result["id"]);
            self.read_to = entry;
        }
    }

    async fn check(&mut self) {
        self.read_results();
        let (state, model) = (self.rig.state().await, &self.model);
        let ended = model.tasks.iter().filter_map(|(id, task)| match task.place {
            Place::Ended(status) => Some((id.clone(), status.to_owned())),
            _ => None,
        });
        assert_eq!(self.results, ended.collect());
        assert_eq!(state.open as usize, model.tasks.len() - self.results.len());
        assert_eq!(
            [state.confirmed, state.unknown, state.reconciled, state.flying, state.spent_today],
            [
                model.confirmed,
                model.unknown,
                model.reconciled,
                model.flying,
                model.spent_on(self.rig.now / DAY)
            ]
        );
        assert!(
            model.flying <= state.reserved && state.reserved <= model.needed(model::MAX_ATTEMPTS),
            "{} reserved",
            state.reserved
        );
        assert!(state.spent_today + state.reserved <= state.daily + model.overcharged);
    }

    async fn drain(&mut self) {
        self.rig.setup.config.budget.daily = Some(Credits::whole(1_000_000));
        self.rig.publish().await;
        for round in 0.. {
            if self.rig.state().await.open == 0 && self.workers.iter().all(|(_, held)| held.is_empty()) {
                break;
            }
            assert!(round < 2000, "tasks are stuck");
            self.rig.advance(SECOND);
            self.cover().await;
            self.claim(round % 3).await;
            self.settle(round % 3).await;
            self.check().await;
        }
        assert_eq!(self.rig.state().await.reserved, Credits::ZERO);
        assert!(self.rig.store.open_jobs().await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn the_books_agree_with_the_model_after_every_step() {
    let (redis, mut seen) = (Redis::start(), BTreeMap::new());
    for seed in 0..16 {
        println!("seed {seed}");
        let mut world = World::new(&redis, seed).await;
        for _ in 0..300 {
            world.step().await;
        }
        world.drain().await;
        world.seen.into_iter().for_each(|(what, times)| *seen.entry(what).or_insert(0) += times);
    }
    assert!(seen.len() == 9 && seen.values().all(|&times| times >= 10), "{seen:?}");
}
