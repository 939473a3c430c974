use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use creditfleet_config::Config;
use creditfleet_model::Credits;
use creditfleet_model::job::JobOptions;
use creditfleet_model::record::Figures;
use creditfleet_model::reply::{Answer, Item, Outcome, Reply};
use creditfleet_model::reuse::Fingerprint;
use creditfleet_model::task::{Priority, Task};
use creditfleet_provider::catalog::Catalog;
use creditfleet_rules::money::admission::{Application, Decision, Due, Outlook};
use creditfleet_rules::money::cover::{Standing, transfers};
use creditfleet_rules::money::reconcile::Closing;
use creditfleet_store::Store;
use creditfleet_store::inbox::{Answering, Arrival};
use creditfleet_store::leader::{Bid, Election, Leader, Made, Served, Serving};
use creditfleet_store::producer::Producer;
use creditfleet_store::session::{Call, Finished, Session};
use creditfleet_store::state::State;
use creditfleet_store::stream::{RawEntry, START};
use creditfleet_store::upstream::Upstream;
use creditfleet_testkit::Redis;

pub const SECOND: u64 = 1_000_000;
pub const DAY: u64 = 86_400 * SECOND;
/// Noon on 2 March 2040.
const BEGINNING: u64 = 25_628 * DAY + DAY / 2;

/// A fleet whose coordinator is the test.
pub struct Rig {
    pub store: Store,
    pub leader: Leader,
    pub config: Config,
    pub now: u64,
    pub redis: redis::Connection,
    /// The answers in SQL: the id of the task that paid, and the body.
    pub answers: HashMap<Fingerprint, (String, Bytes)>,
    stored_to: String,
}

pub fn config_of(text: &str, catalog: &str) -> Config {
    Config {
        catalog: Catalog::parse(catalog).unwrap(),
        ..Config::parse(&format!("provider: plain\n{text}")).unwrap()
    }
}

pub fn bid(config: &Config) -> Bid<'static> {
    static UNKNOWN: std::sync::LazyLock<Upstream> = std::sync::LazyLock::new(Upstream::default);
    let (ledger, lease, upstream) = ("ledger", config.lease, &*UNKNOWN);
    Bid { ledger, lease, sole: false, adopt: false, upstream, account: "", serves: true, is_new: true }
}

impl Rig {
    /// Empties the server first. The provider has no balance call.
    pub async fn new(server: &Redis, config: &str, catalog: &str) -> Self {
        server.ask::<()>("FLUSHALL");
        server.ask::<()>(&format!("HSET cf:{{default}}:state test_clock {BEGINNING}"));
        Self::taking_over(server, config, catalog, BEGINNING).await
    }

    /// Leads the fleet that the server holds, whose test clock says `now`.
    pub async fn taking_over(server: &Redis, config: &str, catalog: &str, now: u64) -> Self {
        let config = config_of(config, catalog);
        let store = Store::new(&server.url(), "default").unwrap();
        let bid = bid(&config);
        let Election::Leading(leader) = store.bid(bid).await.unwrap() else { panic!("nobody else leads") };
        let (redis, answers) = (server.connection(), HashMap::new());
        let rig = Self { store, leader, config, now, redis, answers, stored_to: START.into() };
        rig.publish().await;
        rig.leader.count_tags(&rig.config.budget.by_tag.tags()).await.unwrap();
        rig.leader.restore(Default::default(), Credits::ZERO, 0, &[]).await.unwrap();
        rig.cover().await;
        rig
    }

    pub async fn publish(&self) {
        let config = &self.config;
        self.leader.publish_days(self.state().await.time(), &config.budget.timezone).await.unwrap();
        self.leader.publish_catalog(&self.config.catalog).await.unwrap();
        self.leader.configure(config, config.results.keep).await.unwrap();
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
        let mut producer = Producer::new(&self.store, name, options);
        // A producer waits while the inbox is long.
        for some in tasks.chunks(400) {
            for task in some {
                producer.add(task).await.unwrap();
            }
            producer.flush().await.unwrap();
            self.take_in().await;
        }
        self.start(name, tasks.len() as u64, options).await
    }

    pub async fn start(&self, name: &str, count: u64, options: &JobOptions) -> Decision {
        Producer::new(&self.store, name, options).start(count).await.unwrap();
        self.take_in().await;
        self.decide(name).await
    }

    /// Empties the inbox.
    pub async fn take_in(&self) {
        loop {
            let read = self.store.range(&self.store.keys().inbox(), START, "+", 100).await.unwrap();
            let arrival =
                |raw: RawEntry| self.checked(Arrival::read(raw.id, &raw.fields, &self.config.catalog));
            let arrivals: Vec<_> = read.into_iter().map(arrival).collect();
            if arrivals.is_empty() {
                return;
            }
            assert_eq!(self.leader.take_in(&arrivals).await.unwrap(), (arrivals.len(), None));
        }
    }

    fn checked(&self, arrival: Arrival) -> Arrival {
        let mut arrival = arrival.under(&self.config);
        if let Some(task) = arrival.task().filter(|task| task.reuse.is_some()) {
            arrival.answering = self.answering(Fingerprint::of(&task.endpoint, &task.payload));
        }
        arrival
    }

    /// Prices the tasks that answers have made.
    pub async fn place(&self) {
        while let Some(Made { lane, job_name, tasks, .. }) = self.leader.next_made().await.unwrap() {
            let arrival = |(entry, task)| {
                self.checked(Arrival::made(entry, &job_name, None, task, &self.config.catalog))
            };
            self.leader.place(&lane, &Vec::from_iter(tasks.into_iter().map(arrival))).await.unwrap();
        }
    }

    /// Stores the new answers, and tells their twins.
    pub async fn store_answers(&mut self) {
        let mut new = Vec::new();
        for (entry, result) in self.results_after(&self.stored_to.clone()) {
            self.stored_to = entry;
            if result["status"] != "succeeded" || result.contains_key("reused_from") {
                continue;
            }
            let request = Fingerprint::of(&result["endpoint"], &result["payload"]);
            if let Entry::Vacant(place) = self.answers.entry(request) {
                place.insert((result["id"].clone(), Bytes::from(result["body"].clone())));
            }
            new.push(request);
        }
        self.leader.note_answered(&new).await.unwrap();
    }

    /// Each answer is said to have cost one credit.
    pub async fn serve(&self) {
        while let Some(answered) = self.leader.next_answered().await.unwrap() {
            let serving = answered.tasks.iter().map(|task| match self.answers.get(&task.request) {
                Some((paid_by, body)) => Serving::With(Served {
                    seq: task.request.halves().0,
                    paid_by,
                    fetched_at: Default::default(),
                    charge: Some(Credits::whole(1)),
                    http_status: 200,
                    content_type: None,
                    request_id: None,
                    body,
                }),
                None => Serving::NoAnswer,
            });
            self.leader.serve(&answered, &Vec::from_iter(serving)).await.unwrap();
        }
    }

    pub fn answering(&self, request: Fingerprint) -> Answering {
        if self.answers.contains_key(&request) {
            Answering::Stored(request)
        } else {
            Answering::Shared(request)
        }
    }

    pub async fn decide(&self, name: &str) -> Decision {
        let (state, job) = (self.state().await, self.store.job(name).await.unwrap());
        let found = self.leader.lanes(name).await.unwrap();
        let application = Application {
            name,
            options: &job.options(),
            lanes: &found.lanes,
            funds: state.funds(),
            pace: state.pace(),
            now: state.time(),
            low_runs: 0,
            config: &self.config,
        };
        let allowances = &self.config.budget.by_tag;
        let dues = self.leader.dues(&job, &found, allowances).await.unwrap();
        let outlook = Outlook {
            is_bounded: job.bounded,
            later: job.later,
            is_boundless: job.boundless > 0,
            may_come_back: state.bounded_jobs > 0,
            dues: Due::all(&dues, &self.store.client_standings(allowances).await.unwrap(), allowances),
            money: None,
        };
        let ruling =
            application.rule(&outlook, Some(&self.leader.order(&job, &found).await.unwrap())).unwrap();
        assert!(self.leader.carry_out(name, &found, &ruling, state.repriced, None).await.unwrap());
        self.sweep().await;
        ruling.decision
    }

    pub async fn sweep(&self) {
        while self.leader.sweep().await.unwrap() {}
    }

    async fn top_up(&self) -> Vec<Standing> {
        let (repriced, mut jobs) = (self.state().await.repriced, Vec::new());
        for job in self.store.open_jobs().await.unwrap().into_iter().chain([String::new()]) {
            jobs.push(self.leader.top_up(&job, repriced).await.unwrap());
        }
        self.leader.covered(repriced).await.unwrap();
        jobs
    }

    /// Brings every reservation up to date. Returns whether all waiting work is covered.
    pub async fn cover(&self) -> bool {
        self.top_up().await;
        let jobs = self.top_up().await;
        for transfer in transfers(&jobs) {
            self.leader.transfer(&transfer).await.unwrap();
        }
        jobs.iter().all(|job| job.lacking() == Credits::ZERO)
    }

    /// Skips the tasks whose turn has come without their credits.
    pub async fn shed(&self) {
        self.cover().await;
        for job in self.top_up().await.iter().filter(|job| job.is_overdue(Duration::ZERO, Duration::ZERO)) {
            if job.is_capped || !self.top_up().await.iter().any(Standing::may_give_back) {
                self.leader.skip_stalled(&job.job).await.unwrap();
            }
        }
    }

    /// Closes every unknown charge, in a window that saw the balance fall by that much for them.
    pub async fn reconcile(&self, fall: Credits) {
        let state = self.state().await;
        let figures =
            Figures { unknown: Credits::ZERO, reconciled: state.reconciled + fall, ..state.figures() };
        let closing = Closing {
            figures,
            blur: Credits::ZERO,
            reconciled_floor: Credits::ZERO,
            new_baseline: None,
            note: None,
        };
        assert!(self.leader.reconcile(&state, &closing, state.now, None).await.unwrap());
    }

    /// The entries of the results stream after that id.
    pub fn results_after(&mut self, id: &str) -> Vec<(String, HashMap<String, String>)> {
        redis::cmd("XRANGE")
            .arg((self.store.keys().results(), format!("({id}"), "+"))
            .query(&mut self.redis)
            .unwrap()
    }

    pub fn results(&mut self) -> Vec<HashMap<String, String>> {
        self.results_after(START).into_iter().map(|(_, result)| result).collect()
    }
}

/// Those that a property test runs with. The variable `SEEDS` gives others, as in `200` or `41..42`.
pub fn seeds(usual: u64) -> Range<u64> {
    let Ok(seeds) = std::env::var("SEEDS") else { return 0..usual };
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    first.parse().unwrap()..end.parse().unwrap()
}

/// Tasks at P1 whose ids are `name` and a number.
pub fn tasks(name: &str, count: usize, endpoint: &str) -> Vec<Task> {
    (0..count).map(|number| task(format!("{name}{number}"), endpoint, 1)).collect()
}

/// A task whose payload is its id.
pub fn task(id: impl ToString, endpoint: &str, priority: usize) -> Task {
    let id = id.to_string();
    let payload = format!(r#"{{"id":"{id}"}}"#);
    Task { id, endpoint: endpoint.into(), priority: Priority::ALL[priority], payload, ..Task::default() }
}

pub fn ids_of(call: &Call) -> Vec<String> {
    let id = |payload| {
        serde_json::from_slice::<serde_json::Value>(payload).unwrap()["id"].as_str().unwrap().into()
    };
    call.payloads.iter().map(|payload| id(payload)).collect()
}

pub fn id_of(call: &Call) -> String {
    ids_of(call).remove(0)
}

/// Its detail is the outcome's name.
pub fn item(outcome: Outcome, charge: Option<Credits>) -> Item {
    Item {
        outcome,
        charge,
        request_id: None,
        detail: outcome.as_str().into(),
        body: "{}".into(),
        is_flawed: false,
    }
}

pub fn answer(call: Call, outcome: Outcome, charge: Option<Credits>) -> Finished {
    let reply = Reply {
        content_type: None,
        http_status: Some(200),
        retry_after: None,
        limit: Default::default(),
        answer: Answer::Whole(item(outcome, charge)),
    };
    Finished { call, latency: Duration::from_millis(1), reply: Some(reply) }
}

pub async fn succeed(worker: &mut Session, calls: Vec<Call>) {
    let success = |call: Call| {
        let (count, is_batched) = (call.payloads.len(), call.batched);
        let charge = Some(Credits::from_micros(call.cost.micros() / count as i64));
        let mut finished = answer(call, Outcome::Success, charge);
        if is_batched {
            finished.reply.as_mut().unwrap().answer =
                Answer::Items(vec![item(Outcome::Success, charge); count]);
        }
        finished
    };
    let finished: Vec<_> = calls.into_iter().map(success).collect();
    if !finished.is_empty() {
        worker.settle(&finished, 0).await.unwrap();
    }
}
