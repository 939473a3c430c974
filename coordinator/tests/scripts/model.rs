//! The books as the manual describes them, with no regard to how the scripts keep them. The model is told only
//! what users and the provider do, and which tasks reach the provider.

use std::collections::{BTreeMap, VecDeque};

use creditfleet_model::Credits;

pub const MAX_ATTEMPTS: u32 = 3;
pub const DAILY_CAP: Credits = Credits::whole(150);
const FAILURES_TO_REST: u32 = 20;
const ZERO: Credits = Credits::ZERO;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Waiting,
    InFlight,
    Ended(&'static str),
}

#[derive(Debug)]
pub struct Task {
    pub job: String,
    pub endpoint: usize,
    pub priority: usize,
    pub place: Place,
    pub attempts: u32,
    pub paid_calls: u32,
    pub was_throttled: bool,
    has_failed: bool,
    has_overcharged: bool,
    batch_failures: u32,
    is_alone: bool,
}

#[derive(Debug, Default)]
pub struct Job {
    pub is_strict: bool,
    pub cap: Option<Credits>,
    pub is_cancelled: bool,
    pub spent: Credits,
    /// What it was charged beyond the prices at which its calls were reserved.
    pub overcharged: Credits,
    in_flight: Credits,
}

#[derive(Debug, Default)]
pub struct Endpoint {
    pub listed: Credits,
    pub price: Credits,
    last_charges: VecDeque<Credits>,
    lower_in_a_row: u32,
    failures_in_a_row: u32,
}

/// One task's share of a call, with what only the provider knows: its true cost.
#[derive(Clone, Debug)]
pub struct Sent {
    pub task: String,
    pub day: u64,
    pub price: Credits,
    pub cost: Credits,
    /// The window in which it was given up.
    pub lost_in: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Success,
    Invalid,
    Failure,
    Lost,
}

#[derive(Debug, Default)]
pub struct Model {
    pub tasks: BTreeMap<String, Task>,
    pub jobs: BTreeMap<String, Job>,
    pub endpoints: Vec<Endpoint>,
    pub daily_cap: Credits,
    pub today: u64,
    pub in_flight: Credits,
    pub confirmed: Credits,
    pub unknown: Credits,
    /// What the open unknown charges really cost.
    pub hidden: Credits,
    pub reconciled: Credits,
    pub overcharged: Credits,
    pub window: u32,
    window_began_on: u64,
    spent: BTreeMap<u64, Credits>,
}

impl Task {
    pub fn new(job: &str, endpoint: usize, priority: usize) -> Self {
        Self {
            job: job.into(),
            endpoint,
            priority,
            place: Place::Waiting,
            attempts: 0,
            paid_calls: 0,
            was_throttled: false,
            has_failed: false,
            has_overcharged: false,
            batch_failures: 0,
            is_alone: false,
        }
    }
}

impl Job {
    pub fn new(is_strict: bool, cap: Option<Credits>) -> Self {
        Self { is_strict, cap, ..Self::default() }
    }
}

impl Endpoint {
    pub fn is_resting(&self) -> bool {
        self.failures_in_a_row >= FAILURES_TO_REST
    }

    fn learn(&mut self, charge: Credits) {
        self.lower_in_a_row = if charge < self.price { self.lower_in_a_row + 1 } else { 0 };
        self.last_charges.push_front(charge);
        self.last_charges.truncate(5);
        let reached =
            |level: &&Credits| self.last_charges.iter().filter(|charge| charge >= level).count() >= 3;
        self.price = self.last_charges.iter().filter(reached).copied().fold(self.price, Credits::max);
        if self.lower_in_a_row == 100 {
            self.price = self.listed;
        }
    }
}

impl Model {
    pub fn new(prices: &[Credits], today: u64) -> Self {
        let endpoints =
            prices.iter().map(|&price| Endpoint { listed: price, price, ..Endpoint::default() }).collect();
        Self { endpoints, today, window_began_on: today, daily_cap: DAILY_CAP, ..Self::default() }
    }

    pub fn spent_today(&self) -> Credits {
        self.spent.get(&self.today).copied().unwrap_or_default()
    }

    fn price(&self, task: &Task) -> Credits {
        self.endpoints[task.endpoint].price
    }

    fn cost_of_waiting(&self, counts: impl Fn(&Task) -> bool) -> Credits {
        self.tasks
            .values()
            .filter(|task| task.place == Place::Waiting && counts(task))
            .map(|task| self.price(task))
            .sum()
    }

    fn left_under_cap(&self, job: &Job) -> Credits {
        job.cap.map_or(Credits::MAX, |cap| (cap - job.spent - job.in_flight).max(ZERO))
    }

    fn left_today(&self) -> Credits {
        (self.daily_cap - self.spent_today() - self.in_flight).max(ZERO)
    }

    /// What the waiting tasks cost, as far as their jobs' caps allow.
    fn wanted(&self, counts: impl Fn(&Job, &Task) -> bool) -> Credits {
        let of_job = |(name, job)| {
            self.cost_of_waiting(|task| &task.job == name && counts(job, task)).min(self.left_under_cap(job))
        };
        self.jobs.iter().map(of_job).sum()
    }

    /// The least and the most that is reserved once every reservation has been brought up to date. They differ
    /// only where a charge above its price has overdrawn the day.
    pub fn reserved(&self) -> (Credits, Credits) {
        let wanted = self.wanted(|_, _| true);
        (
            self.in_flight + wanted.min(self.left_today()),
            self.in_flight + wanted.min(self.left_today() + self.overcharged),
        )
    }

    /// Admits, degrades or refuses a job whose tasks are `new`, in order. Returns whether all of it runs.
    pub fn admit(&mut self, name: &str, job: Job, mut new: Vec<(String, Task)>) -> bool {
        let free = (self.left_today() - self.wanted(|_, _| true)).max(ZERO);
        let mut left = free.min(job.cap.unwrap_or(Credits::MAX));
        let fits = new.iter().map(|(_, task)| self.price(task)).sum::<Credits>() <= left;
        new.sort_by_key(|(_, task)| task.priority);
        for (_, task) in new.iter_mut().filter(|_| !fits) {
            match self.price(task) {
                // The test cancels a job that is refused.
                _ if job.is_strict => task.place = Place::Ended("cancelled"),
                price if price <= left => left -= price,
                _ => task.place = Place::Ended("skipped"),
            }
        }
        self.tasks.extend(new);
        self.jobs.insert(name.into(), job);
        fits
    }

    /// Returns the price that its call must have been reserved at.
    pub fn send(&mut self, id: &str, is_batched: bool) -> Credits {
        let price = self.price(&self.tasks[id]);
        let task = self.tasks.get_mut(id).unwrap();
        assert_eq!(task.place, Place::Waiting, "{id} was granted");
        assert!(!(is_batched && task.is_alone), "{id} is in a batch again");
        task.place = Place::InFlight;
        let job = self.jobs.get_mut(&task.job).unwrap();
        (job.in_flight, self.in_flight) = (job.in_flight + price, self.in_flight + price);
        let held = job.spent + job.in_flight;
        assert!(job.cap.is_none_or(|cap| held <= cap + job.overcharged), "{id} was sent past its job's cap");
        price
    }

    fn land(&mut self, sent: &Sent) {
        self.in_flight -= sent.price;
        self.jobs.get_mut(&self.tasks[&sent.task].job).unwrap().in_flight -= sent.price;
    }

    fn spend(&mut self, sent: &Sent, amount: Credits) {
        *self.spent.entry(sent.day).or_default() += amount;
        self.jobs.get_mut(&self.tasks[&sent.task].job).unwrap().spent += amount;
    }

    pub fn throttle(&mut self, sent: &Sent) {
        self.land(sent);
        self.tasks.get_mut(&sent.task).unwrap().was_throttled = true;
        self.wait_again(&sent.task);
    }

    /// Takes in what a call as a whole says of its endpoint. Only a task's first failure counts.
    pub fn note_call(&mut self, call: &[Sent], has_failed: bool) {
        let first = &self.tasks[&call[0].task];
        let failures = &mut self.endpoints[first.endpoint].failures_in_a_row;
        *failures = if has_failed { *failures + u32::from(!first.has_failed) } else { 0 };
        call.iter().for_each(|sent| self.tasks.get_mut(&sent.task).unwrap().has_failed |= has_failed);
    }

    /// `is_whole_batch`: the task's batch has failed as one.
    pub fn conclude(&mut self, sent: &Sent, end: End, is_reported: bool, is_whole_batch: bool) {
        self.land(sent);
        let booked = if is_reported { sent.cost } else { sent.price };
        self.spend(sent, booked);
        if is_reported {
            self.confirmed += sent.cost;
            self.note_charge(sent, end);
        } else {
            (self.unknown, self.hidden) = (self.unknown + sent.price, self.hidden + sent.cost);
        }
        let task = self.tasks.get_mut(&sent.task).unwrap();
        let is_outage = self.endpoints[task.endpoint].is_resting();
        task.paid_calls += u32::from(booked > ZERO);
        task.attempts += u32::from(booked > ZERO || end == End::Success || !(is_outage || is_whole_batch));
        assert!(task.paid_calls <= MAX_ATTEMPTS, "{} was paid for too often", sent.task);
        if is_whole_batch && !is_outage {
            task.batch_failures += 1;
            if end == End::Invalid
                || task.batch_failures >= 2
                || booked > ZERO && task.attempts + 1 >= MAX_ATTEMPTS
            {
                (task.is_alone, task.has_failed) = (true, false);
            }
        }
        match end {
            End::Success => task.place = Place::Ended("succeeded"),
            End::Invalid if !is_whole_batch => task.place = Place::Ended("failed"),
            _ if task.attempts >= MAX_ATTEMPTS => task.place = Place::Ended("failed"),
            _ => self.wait_again(&sent.task),
        }
    }

    fn note_charge(&mut self, sent: &Sent, end: End) {
        let task = self.tasks.get_mut(&sent.task).unwrap();
        let (endpoint, excess) = (&mut self.endpoints[task.endpoint], (sent.cost - sent.price).max(ZERO));
        self.overcharged += excess;
        self.jobs.get_mut(&task.job).unwrap().overcharged += excess;
        let is_repeat = sent.cost > endpoint.price && std::mem::replace(&mut task.has_overcharged, true);
        if !is_repeat && (sent.cost > ZERO || end == End::Success) {
            endpoint.learn(sent.cost);
        }
    }

    /// A success, with its charge, for a call that was given up.
    pub fn hear_late(&mut self, sent: &Sent) {
        self.confirmed += sent.cost;
        if sent.lost_in == Some(self.window) {
            (self.unknown, self.hidden) = (self.unknown - sent.price, self.hidden - sent.cost);
            self.spend(sent, sent.cost - sent.price);
        } else {
            self.reconciled -= sent.cost;
        }
        self.note_charge(sent, End::Success);
        let task = self.tasks.get_mut(&sent.task).unwrap();
        if task.place == Place::Waiting {
            task.place = Place::Ended("succeeded");
        }
    }

    /// Takes in that an admitted task was skipped for budget, which is right only if no less urgent work has
    /// credits that it could have had.
    pub fn skip(&mut self, id: &str) {
        let task = &self.tasks[id];
        let job = &self.jobs[&task.job];
        assert_eq!(task.place, Place::Waiting, "{id} was skipped");
        let is_ahead =
            |other: &Task| other.priority <= task.priority || job.is_strict && other.paid_calls == 0;
        let own = self.cost_of_waiting(|other| {
            other.job == task.job && (is_ahead(other) || job.is_strict && task.paid_calls > 0)
        });
        let is_capped = own > self.left_under_cap(job);
        let all = self.wanted(|other_job, other| other_job.is_strict || other.priority <= task.priority);
        assert!(
            is_capped || !job.is_strict && all > self.left_today(),
            "{id} was skipped, though it could be paid for"
        );
        self.tasks.get_mut(id).unwrap().place = Place::Ended("skipped");
    }

    /// Today's cap gets back what the unknown charges did not cost, unless the window began before today.
    pub fn reconcile(&mut self) {
        if self.window_began_on == self.today {
            let spent = self.spent.entry(self.today).or_default();
            *spent -= (self.unknown - self.hidden).min(*spent);
        }
        self.reconciled += self.hidden;
        (self.unknown, self.hidden) = Default::default();
        (self.window, self.window_began_on) = (self.window + 1, self.today);
    }

    pub fn cancel(&mut self, job: &str) {
        self.jobs.get_mut(job).unwrap().is_cancelled = true;
        for task in self.tasks.values_mut().filter(|task| task.job == job && task.place == Place::Waiting) {
            task.place = Place::Ended("cancelled");
        }
    }

    fn wait_again(&mut self, id: &str) {
        let task = self.tasks.get_mut(id).unwrap();
        task.place =
            if self.jobs[&task.job].is_cancelled { Place::Ended("cancelled") } else { Place::Waiting };
    }
}
