//! What `status` and the dashboard show. As JSON, this is the output of `status --json`.

use std::collections::BTreeMap;

use creditfleet_model::Credits;
use creditfleet_model::record::Figures;
use creditfleet_model::reply::Balance;
use creditfleet_rules::money::budget::Cap;
use creditfleet_rules::pace::pulse::{Pulse, Spending};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::fields::record;
use crate::job::Job;
use crate::session::settlement::LATENCY_BOUNDS_MS;
use crate::state::State;
use crate::{Result, Store};

/// The bookmarks in which the leader keeps a [`Pulse`] and a [`Spending`].
pub const PULSE: &str = "pulse";
pub const SPENDING: &str = "spending";
/// How the name of a window's limiter begins.
pub(crate) const WINDOW: &str = "limits.windows: ";
const IDLE: &str = "nothing: no task is waiting";
const ALL_SENT: &str = "nothing: every task has been sent";
const OPEN_JOBS_LISTED: i64 = 40;
const FINISHED_JOBS_LISTED: i64 = 10;

#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    /// Whether a coordinator leads.
    pub coordinator: bool,
    pub queue: Queue,
    pub rate: Rate,
    pub budget: Budget,
    pub ledger: Figures,
    pub workers: Vec<Worker>,
    /// The oldest unfinished jobs, then the latest finished ones.
    pub jobs: Vec<NamedJob>,
    pub alerts: Vec<String>,
    #[serde(skip)]
    pub state: State,
}

#[derive(Clone, Debug, Serialize)]
pub struct Queue {
    pub waiting: u64,
    pub in_flight: u64,
    pub dead: u64,
    /// Tasks of jobs that have not been admitted.
    pub unadmitted: u64,
    pub open_jobs: u64,
    pub duplicates: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rate {
    pub credits_per_second: f64,
    pub ceiling: f64,
    pub paused: Option<String>,
    /// What holds the fleet back, for people.
    pub binding: String,
    /// The limit on requests a second, if there is one.
    pub request_limit: Option<f64>,
    pub concurrency: u64,
    #[serde(flatten)]
    pub pulse: Pulse,
}

#[derive(Clone, Debug, Serialize)]
pub struct Budget {
    /// `None` where there is neither a balance nor a cap.
    pub available: Option<Credits>,
    pub reserved: Credits,
    pub balance: Option<Balance>,
    pub daily: Option<Cap>,
    pub monthly: Option<Cap>,
    pub spent_today: Credits,
    pub credits_per_day: Option<f64>,
    /// How long the balance lasts at that pace.
    pub days_left: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct NamedJob {
    pub name: String,
    #[serde(flatten)]
    pub job: Job,
}

record! {
    #[derive(Serialize)]
    pub struct Worker {
        pub name: String,
        pub host: String,
        /// Calls open now, and calls settled since it started.
        pub calls: u64,
        pub settled: u64,
        pub problem: String,
    }
}

/// Calls that have been answered, throttled ones included.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// By endpoint and outcome.
    pub calls: BTreeMap<(String, String), u64>,
    /// For each bound in seconds, in order and ending in infinity, the calls between it and the one before.
    pub latency: Vec<(f64, u64)>,
}

impl Store {
    pub async fn overview(&self) -> Result<Overview> {
        // First, so that data of an older format is migrated before any of it is read.
        let (keys, state) = (self.keys(), self.state().await?);
        let (workers, alerts, pulse, spending, mut names, finished) = tokio::try_join!(
            self.workers(),
            self.alerts(),
            self.kept::<Pulse>(PULSE),
            self.kept::<Spending>(SPENDING),
            self.ask::<Vec<String>>("ZRANGE", (keys.jobs(), 0, OPEN_JOBS_LISTED - 1)),
            self.ask::<Vec<String>>("ZRANGE", (keys.finished(), 0, FINISHED_JOBS_LISTED - 1, "REV")),
        )?;
        names.extend(finished);
        let jobs = self.jobs(&names).await?;
        let jobs = names.into_iter().zip(jobs).filter(|(_, job)| job.created_at.is_some());
        let State { in_flight, unadmitted, open_jobs, duplicates, .. } = state;
        Ok(Overview {
            coordinator: state.has_leader(),
            queue: Queue {
                waiting: state.waiting(),
                in_flight,
                dead: state.dead(),
                unadmitted,
                open_jobs,
                duplicates,
            },
            rate: Rate {
                credits_per_second: state.rate,
                ceiling: state.ceiling,
                paused: state.pause().map(String::from),
                binding: binding(&state, &workers),
                request_limit: state.request_limit(),
                concurrency: state.concurrency,
                pulse: if state.has_leader() { pulse } else { Pulse::default() },
            },
            budget: budget(&state, &spending),
            ledger: state.figures(),
            workers,
            jobs: jobs.map(|(name, job)| NamedJob { name, job }).collect(),
            alerts: alerts.into_values().collect(),
            state,
        })
    }

    pub async fn counts(&self) -> Result<Counts> {
        let mut fields: BTreeMap<String, u64> = self.ask("HGETALL", self.keys().counts()).await?;
        let latency = LATENCY_BOUNDS_MS
            .map(|(name, ms)| (ms / 1000.0, fields.remove(&format!("latency {name}")).unwrap_or_default()));
        let by_endpoint = |(field, count): (String, u64)| {
            field.split_once(' ').map(|(outcome, endpoint)| ((endpoint.into(), outcome.into()), count))
        };
        Ok(Counts { calls: fields.into_iter().filter_map(by_endpoint).collect(), latency: latency.into() })
    }

    /// A bookmark that holds JSON.
    pub async fn kept<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(self.bookmark(name).await?.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default())
    }
}

impl Rate {
    /// `binding` as a sentence that stands alone, without its full stop.
    pub fn describe(&self) -> String {
        let binding = self.binding.as_str();
        match binding.split_once(": ") {
            _ if binding == IDLE => "Idle: no task is waiting".into(),
            _ if binding == ALL_SENT => "Working: every task has been sent".into(),
            Some(("paused", why)) => format!("Paused: {why}"),
            Some(("the budget", _)) => {
                "Short of credits: tasks wait for a top-up, a higher cap or unspent reservations".into()
            }
            _ if binding.starts_with("limits.") => format!("As fast as the config allows: {binding}"),
            _ if binding.starts_with("the provider's") || binding.starts_with("the request limit") => {
                format!("Slowed by {binding}")
            }
            _ => format!("Waiting: {binding}"),
        }
    }
}

fn budget(state: &State, spending: &Spending) -> Budget {
    let funds = state.funds();
    Budget {
        available: funds.available(state.expiring_counts),
        reserved: state.reserved,
        balance: state.reading().map(|reading| reading.balance),
        daily: funds.daily,
        monthly: funds.monthly,
        spent_today: state.spent_today,
        credits_per_day: spending.per_day(state.now, state.booked),
        days_left: state
            .reading()
            .and(funds.in_account(true))
            .and_then(|left| spending.days_left(state.now, state.booked, left)),
    }
}

fn binding(state: &State, workers: &[Worker]) -> String {
    let seconds = |until: u64| until.saturating_sub(state.now).div_ceil(1_000_000);
    match state.binding.as_str() {
        _ if state.pause().is_some() => format!("paused: {}", state.pause().unwrap_or_default()),
        _ if state.open == 0 && state.inbox + state.starting == 0 => IDLE.into(),
        _ if state.open == 0 && !state.has_leader() => "no coordinator is running".into(),
        _ if state.open == 0 && state.metered && state.balance_at == 0 => {
            "the balance has not been read yet".into()
        }
        _ if workers.is_empty() => "no worker is running".into(),
        _ if workers.iter().all(|worker| !worker.problem.is_empty()) => workers[0].problem.clone(),
        _ if state.hold_until > state.now => {
            format!("the provider asked for a pause, of {} s more", seconds(state.hold_until))
        }
        "credits" | "hold" if state.rate < state.ceiling => "the provider's throttling".into(),
        "credits" => "limits.credits_per_second".into(),
        "requests" if state.request_share < 1.0 => "the provider's throttling".into(),
        "requests" if state.request_limit() == Some(state.request_rate) => {
            "limits.requests_per_second".into()
        }
        "requests" => "the request limit that the provider announces".into(),
        "concurrency" => "limits.concurrency".into(),
        window if window.starts_with(WINDOW) => window.into(),
        _ if state.made > 0 && !state.has_leader() => "no coordinator is running".into(),
        _ if state.short > 0 && state.open > state.in_flight => {
            "the budget: admitted work waits for credits".into()
        }
        _ if state.open > state.in_flight => {
            "tasks wait for a retry, a batch, a ticket, a twin, an allowance or a resting endpoint".into()
        }
        _ => ALL_SENT.into(),
    }
}
