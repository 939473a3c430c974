//! Users, a worker and a coordinator that act in a random order.

use std::collections::HashMap;

use creditfleet_model::Credits;
use creditfleet_model::chain::Asked;
use creditfleet_model::job::JobOptions;
use creditfleet_model::task::{Policy, Priority, Task};
use creditfleet_rules::money::admission::Verdict;
use creditfleet_store::producer::Producer;
use creditfleet_store::session::Session;
use creditfleet_store::stream::START;
use creditfleet_testkit::Redis;
use fastrand::Rng;
use serde_json::{Value, json};

use super::provider::{CATALOG, Provider, Sent};
use crate::rig::{DAY, Rig, SECOND};

pub const CONFIG: &str = "
limits: {credits_per_second: 1000, burst: 1000}
retry: {max_attempts: 3, base_delay: 200ms, reserve: 0}
lease: 3s
";
/// Twins ask for one of these keywords. Every other task has one of its own.
const SHARED_KEYWORDS: u64 = 3;

/// What a task that a user sent asks for.
pub struct Root {
    pub pages: u64,
    pub children: u64,
}

pub struct Ended {
    pub fields: HashMap<String, String>,
    /// How many jobs were unfinished just before.
    pub rivals: u64,
    /// How many of the provider's bills came before it.
    pub bills: usize,
}

pub struct World {
    pub rig: Rig,
    pub provider: Provider,
    pub roots: HashMap<String, Root>,
    pub ended: Vec<Ended>,
    /// Cancellations and lost workers.
    pub faults: u64,
    random: Rng,
    is_rough: bool,
    worker: Session,
    open: Vec<Sent>,
    late: Vec<Sent>,
    jobs: Vec<String>,
    read_to: String,
}

/// With `children` above 0, the first that many items of each page are followed up.
pub fn asking(id: &str, payload: &Value, pages: u64, children: u64) -> Task {
    let mut child = json!({"at": "detail", "q": "{/name}", "of": payload["at"]});
    for field in ["cap", "client", "team", "yields_at"].into_iter().filter(|&field| !payload[field].is_null())
    {
        child[field] = payload[field].clone();
    }
    let then = json!({"endpoint": "detail", "payload": child, "limit": children}).to_string();
    let (most, until) = (pages.to_string(), Some("/link is sought").filter(|_| pages > 0));
    let asked = Asked::parse([until.and(Some(&most)), until, None, Some(&then[..]).filter(|_| children > 0)])
        .unwrap();
    let mut task = Task {
        id: id.into(),
        endpoint: payload["at"].as_str().unwrap().into(),
        priority: Priority::P1,
        payload: payload.to_string(),
        tags: payload["client"].as_str().map(|client| {
            let mut tags = json!({"client": format!(" {}", client.to_uppercase())});
            if let Some(team) = payload.get("team") {
                tags["team"] = team.clone();
            }
            tags.to_string()
        }),
        ..Task::default()
    };
    let catalog = creditfleet_provider::catalog::Catalog::parse(CATALOG).unwrap();
    Task {
        chain: catalog.find(&task.endpoint).unwrap().begin(asked, &mut task.payload, None).unwrap(),
        ..task
    }
}

/// The job '' is none. Returns whether the tasks are to run.
pub async fn send(rig: &Rig, job: &str, tasks: &[Task], options: &JobOptions) -> bool {
    let mut producer = Producer::new(&rig.store, job, options);
    for task in tasks {
        producer.add(task).await.unwrap();
    }
    producer.flush().await.unwrap();
    rig.take_in().await;
    job.is_empty() || rig.start(job, tasks.len() as u64, options).await.verdict != Verdict::Refused
}

impl World {
    pub async fn new(redis: &Redis, seed: u64, is_rough: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let [day, acme, other, team] = [[60, 100, 1000], [8, 20, 1000], [15, 30, 1000], [10, 25, 1000]]
            .map(|some| random.choice(some).unwrap());
        let clients = json!({"acme": {"daily": acme}, "*": {"daily": other}});
        let budget = json!({"daily": day, "by_tag": {"client": clients, "team": {"seo": {"daily": team}}}});
        let rig = Rig::new(redis, &format!("{CONFIG}budget: {budget}"), CATALOG).await;
        let limits = [("day", day), ("acme", acme), ("bolt", other), ("crux", other), ("seo", team)];
        let limits = limits.map(|(account, limit)| (account.into(), Credits::whole(limit))).into();
        Self {
            worker: rig.worker(),
            rig,
            provider: Provider { limits, ..Provider::default() },
            roots: HashMap::new(),
            ended: Vec::new(),
            faults: 0,
            random,
            is_rough,
            open: Vec::new(),
            late: Vec::new(),
            jobs: vec![String::new()],
            read_to: START.into(),
        }
    }

    pub async fn step(&mut self) {
        self.rig.advance(self.random.u64(..SECOND / 4));
        let rivals = self.rig.state().await.open_jobs + 1;
        match self.random.u8(..40) {
            0 | 1 => self.submit().await,
            2..=11 => self.claim().await,
            12..=25 if !self.open.is_empty() => {
                let sent = self.open.swap_remove(self.random.usize(..self.open.len()));
                self.deliver(sent).await;
            }
            26 if self.is_rough && self.random.bool() => {
                self.faults += 1;
                match self.random.choice(&self.jobs).unwrap().as_str() {
                    "" => drop(self.rig.store.cancel_tasks(None).await.unwrap()),
                    job => drop(self.rig.store.cancel(job).await.unwrap()),
                }
            }
            27 if self.is_rough => {
                self.faults += 1;
                self.rig.leader.recover(true).await.unwrap();
                self.provider.excused.extend(self.open.iter().flat_map(|sent| sent.answers.clone()));
                self.late.append(&mut self.open);
                self.late.retain(|_| self.random.u8(..4) > 0);
            }
            28..=30 if !self.late.is_empty() => {
                let sent = self.late.swap_remove(self.random.usize(..self.late.len()));
                self.deliver(sent).await;
            }
            31 | 32 => self.rig.store_answers().await,
            33 => self.rig.serve().await,
            34 => self.rig.sweep().await,
            35 | 36 => self.rig.heed_news().await,
            _ => self.rig.place().await,
        }
        self.read_results(rivals);
    }

    async fn submit(&mut self) {
        let random = &mut self.random;
        let job = if random.u8(..4) == 0 { String::new() } else { format!("job{}", self.jobs.len()) };
        let max_credits = (!job.is_empty() && random.bool()).then(|| Credits::whole(random.i64(3..16)));
        self.provider.limits.extend(max_credits.map(|most| (job.clone(), most)));
        let policy = random.choice([Policy::Strict, Policy::Degrade]).unwrap();
        let (mut tasks, has_twins) = (Vec::new(), random.bool());
        for _ in 0..random.usize(1..9) {
            let (number, at) =
                (self.roots.len() as u64, random.choice(["search", "queued", "chat"]).unwrap());
            let mut payload = json!({"at": at, "q": if has_twins { random.u64(..SHARED_KEYWORDS) } else { SHARED_KEYWORDS + number }});
            if max_credits.is_some() {
                payload["cap"] = json!(job);
            }
            if random.u8(..4) > 0 {
                payload["client"] =
                    json!(random.choice(&["acme", "bolt", "crux"][..if has_twins { 1 } else { 3 }]));
            }
            let priority = random.usize(..4);
            if !has_twins && !payload["client"].is_null() && random.u8(..3) == 0 {
                payload["team"] = json!("seo");
            }
            if !has_twins && (job.is_empty() || policy == Policy::Degrade) {
                payload["yields_at"] = json!(priority);
            }
            let mut root = Root { pages: random.u64(2..5), children: random.u64(..3) };
            if at == "chat" {
                (payload["most"], root) = (json!(random.choice([2, 6])), Root { pages: 0, children: 0 });
            }
            let mut task = asking(&format!("t{number}"), &payload, root.pages, root.children);
            task.priority = Priority::ALL[priority];
            task.reuse = has_twins.then_some(crate::rig::REUSE);
            self.roots.insert(task.id.clone(), root);
            tasks.push(task);
        }
        if !send(&self.rig, &job, &tasks, &JobOptions { policy, max_credits, ..JobOptions::default() }).await
        {
            self.rig.store.cancel(&job).await.unwrap();
        }
        self.jobs.push(job);
    }

    async fn claim(&mut self) {
        for call in self.worker.claim(self.random.usize(1..8)).await.unwrap().0 {
            self.open.push(self.provider.receive(call, &mut self.random, self.is_rough));
        }
    }

    async fn deliver(&mut self, Sent { finished, answers }: Sent) {
        self.worker.settle(&[finished], 0).await.unwrap();
        self.provider.delivered.extend(answers);
    }

    fn read_results(&mut self, rivals: u64) {
        for (entry, fields) in self.rig.results_after(&self.read_to.clone()) {
            // A ticket that has brought no answer is of no use to a twin.
            if let (Some(ticket), true) = (fields.get("ticket"), fields["status"] != "succeeded") {
                self.provider.excused.insert(ticket.clone());
            }
            self.read_to = entry;
            self.ended.push(Ended { fields, rivals, bills: self.provider.bills.len() });
        }
    }

    /// Runs the fleet, with no limit lifted, until no task is open or nothing has moved for minutes.
    pub async fn come_to_rest(&mut self) {
        let mut still = 0;
        for _ in 0..800 {
            let (state, ended) = (self.rig.state().await, self.ended.len());
            if state.open + state.unadmitted == 0 || still == 10 {
                return;
            }
            self.rig.advance(SECOND << still.min(6));
            self.claim().await;
            self.read_results(state.open_jobs + 1);
            let has_called = !self.open.is_empty();
            while let Some(sent) = self.open.pop().or_else(|| self.late.pop()) {
                self.deliver(sent).await;
            }
            self.rig.store_answers().await;
            self.rig.serve().await;
            self.rig.place().await;
            self.rig.sweep().await;
            self.rig.heed_news().await;
            self.read_results(state.open_jobs + 1);
            still = if has_called || self.ended.len() > ended { 0 } else { still + 1 };
        }
        panic!("the fleet does not come to rest: {:?}", self.rig.store.open_jobs().await);
    }

    pub fn begin_another_day(&mut self) {
        self.rig.advance(DAY);
        self.provider.billed.retain(|account, _| account.starts_with("job"));
    }
}
