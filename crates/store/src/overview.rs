//! What `status` and the dashboard show. As JSON, this is the output of `status --json`.

use std::collections::BTreeMap;

use creditfleet_model::Credits;
use creditfleet_model::allowance::Standing;
use creditfleet_model::record::Figures;
use creditfleet_model::reply::Balance;
use creditfleet_rules::money::budget::Cap;
use creditfleet_rules::pace::recent::{RecentCalls, Spending};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::binding::Binding;
use crate::fields::record;
use crate::job::Job;
use crate::session::settlement::LATENCY_BOUNDS_MS;
use crate::state::State;
use crate::{Result, Store};

/// The bookmarks in which the leader keeps a [`RecentCalls`] and a [`Spending`].
pub const RECENT_CALLS: &str = "pulse";
pub const SPENDING: &str = "spending";
const OPEN_JOBS_LISTED: i64 = 40;
const FINISHED_JOBS_LISTED: i64 = 10;

#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    /// Whether a coordinator leads.
    pub coordinator: bool,
    pub queue: Queue,
    pub rate: Rate,
    pub budget: Budget,
    pub ledger: Books,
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
    pub binding: Binding,
    /// The limit on requests a second, if there is one.
    pub request_limit: Option<f64>,
    pub concurrency: u64,
    #[serde(flatten)]
    pub recent: RecentCalls,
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
    /// By tag and value. Clients may be thousands, so it is empty until whoever needs it fills it.
    pub by_tag: BTreeMap<String, BTreeMap<String, Standing>>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Books {
    #[serde(flatten)]
    pub figures: Figures,
    /// By reuse.
    pub saved: Credits,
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
        let (workers, alerts, recent, spending, mut names, finished) = tokio::try_join!(
            self.workers(),
            self.alerts(),
            self.kept::<RecentCalls>(RECENT_CALLS),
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
                binding: Binding::of(&state, &workers),
                request_limit: state.request_limit(),
                concurrency: state.concurrency,
                recent: if state.has_leader() { recent } else { RecentCalls::default() },
            },
            budget: budget(&state, &spending),
            ledger: Books { figures: state.figures(), saved: state.saved },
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
        by_tag: BTreeMap::new(),
    }
}
