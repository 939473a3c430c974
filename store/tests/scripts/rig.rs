use std::time::Duration;

use creditfleet_core::Credits;
use creditfleet_core::admission::{Application, Decision};
use creditfleet_core::catalog::Catalog;
use creditfleet_core::config::{Config, Setup};
use creditfleet_core::inbox::{Entry, JobOptions};
use creditfleet_core::profile::Profile;
use creditfleet_core::reply::{Answer, Item, Outcome, Reply};
use creditfleet_core::task::{Priority, Task};
use creditfleet_store::Store;
use creditfleet_store::leader::{Bid, Election, Leader};
use creditfleet_store::producer::Producer;
use creditfleet_store::session::{Call, Finished, Session};
use creditfleet_store::state::State;
use creditfleet_store::stream::START;
use creditfleet_testkit::Redis;

pub const SECOND: u64 = 1_000_000;
pub const DAY: u64 = 86_400 * SECOND;
/// Noon on 2 March 2040.
const BEGINNING: u64 = 25_628 * DAY + DAY / 2;

/// A fleet whose coordinator is the test.
pub struct Rig {
    pub store: Store,
    pub leader: Leader,
    pub setup: Setup,
    pub now: u64,
    pub redis: redis::Connection,
}

impl Rig {
    /// Empties the server first. The provider has no balance call.
    pub async fn new(server: &Redis, config: &str, catalog: &str) -> Self {
        server.ask::<()>("FLUSHALL");
        server.ask::<()>(&format!("HSET cf:{{default}}:state test_clock {BEGINNING}"));
        let setup = Setup {
            config: Config::parse(config).unwrap(),
            profile: Profile::builtin("plain").unwrap(),
            catalog: Catalog::parse(catalog).unwrap(),
            base_url: String::new(),
        };
        let store = Store::new(&server.url(), "default").unwrap();
        let bid = Bid { ledger: "ledger", lease: setup.config.lease, sole: false, adopt: false };
        let Election::Leading(leader) = store.bid(bid).await.unwrap() else { panic!("nobody else leads") };
        let rig = Self { store, leader, setup, now: BEGINNING, redis: server.connection() };
        rig.publish().await;
        rig.leader.restore(Default::default(), 0, &[]).await.unwrap();
        rig.cover().await;
        rig
    }

    pub async fn publish(&self) {
        let config = &self.setup.config;
        self.leader.publish_days(self.state().await.time(), &config.budget.timezone).await.unwrap();
        self.leader.publish_catalog(&self.setup.catalog).await.unwrap();
        self.leader.configure(&self.setup, config.results.keep).await.unwrap();
    }

    pub async fn state(&self) -> State {
        self.store.state().await.unwrap()
    }

    pub fn advance(&mut self, micros: u64) {
        self.now += micros;
        redis::cmd("HSET")
            .arg((self.store.keys().state(), "test_clock", self.now))
            .exec(&mut self.redis)
            .unwrap();
    }

    pub fn worker(&self) -> Session {
        Session::new(self.store.clone())
    }

    /// Sends a job through the inbox and gives it its verdict.
    pub async fn submit(&self, name: &str, tasks: &[Task], options: &JobOptions) -> Decision {
        let mut producer = Producer::new(&self.store, name);
        for task in tasks {
            producer.add(task).await.unwrap();
        }
        producer.start(tasks.len() as u64, options).await.unwrap();
        let read = self.store.tail(self.store.keys().inbox()).read(START, 1000).await.unwrap();
        let entries: Vec<_> =
            read.into_iter().map(|raw| Entry::read(raw.id, &raw.fields, &self.setup.catalog)).collect();
        assert_eq!(self.leader.intake(&entries).await.unwrap(), (tasks.len() + 1, None));

        let (state, job) = (self.state().await, self.store.job(name).await.unwrap());
        let found = self.leader.lanes(name).await.unwrap();
        let application = Application {
            name,
            options,
            lanes: &found.lanes,
            funds: state.funds(),
            pace: state.pace(),
            now: state.time(),
            low_runs: 0,
            config: &self.setup.config,
        };
        let decision = application.decide(&self.leader.order(&job, &found).await.unwrap());
        assert!(self.leader.admit(name, &found, &decision, state.repriced, None).await.unwrap());
        self.sweep().await;
        decision
    }

    pub async fn sweep(&self) {
        while self.leader.sweep().await.unwrap() {}
    }

    /// Brings every reservation up to date. Returns whether all waiting work is covered.
    pub async fn cover(&self) -> bool {
        let (repriced, mut is_covered) = (self.state().await.repriced, true);
        for job in self.store.open_jobs().await.unwrap() {
            let cover = self.leader.cover(&job).await.unwrap();
            is_covered &= cover.lacking + cover.retries_lack == Credits::ZERO;
        }
        self.leader.covered(repriced).await.unwrap();
        is_covered
    }
}

/// A task whose payload is its id.
pub fn task(id: impl ToString, endpoint: &str, priority: usize) -> Task {
    let id = id.to_string();
    let payload = format!(r#"{{"id":"{id}"}}"#);
    Task { id, endpoint: endpoint.into(), priority: Priority::ALL[priority], payload, tags: None }
}

pub fn id_of(call: &Call) -> String {
    serde_json::from_slice::<serde_json::Value>(&call.payloads[0]).unwrap()["id"].as_str().unwrap().into()
}

pub fn answer(call: Call, outcome: Outcome, charge: Option<Credits>) -> Finished {
    let item = Item { outcome, charge, request_id: None, detail: String::new(), body: "{}".into() };
    let reply = Reply {
        http_status: Some(200),
        retry_after: None,
        limit: Default::default(),
        answer: Answer::Whole(item),
    };
    Finished { call, latency: Duration::from_millis(1), reply: Some(reply) }
}

pub async fn succeed(worker: &mut Session, calls: Vec<Call>) {
    let finished: Vec<_> = calls
        .into_iter()
        .map(|call| (call.cost, call))
        .map(|(cost, call)| answer(call, Outcome::Success, Some(cost)))
        .collect();
    if !finished.is_empty() {
        worker.settle(&finished, 0).await.unwrap();
    }
}
