//! What `status` and the dashboard show. As JSON, this is the output of `status --json`.

use std::collections::BTreeMap;

use creditfleet_model::allowance::Standing;
use creditfleet_model::record::Figures;
use creditfleet_model::reply::Balance;
use creditfleet_model::{Cost, Credits};
use creditfleet_rules::money::budget::Cap;
use creditfleet_rules::pace::recent::RecentCalls;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::account::{Account, Condition};
use crate::binding::Binding;
use crate::fields::record;
use crate::forecast::{DEMANDS, Demands};
use crate::job::Job;
use crate::session::settlement::LATENCY_BOUNDS_MS;
use crate::state::State;
use crate::{Result, Store};

/// The bookmark in which the leader keeps a [`RecentCalls`].
pub const RECENT_CALLS: &str = "pulse";

const OPEN_JOBS_LISTED: i64 = 40;
const FINISHED_JOBS_LISTED: i64 = 10;

#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    /// Whether a coordinator leads.
    pub coordinator: bool,
    /// What the amounts outside `accounts` are in: `credits`, or between several providers the currency.
    pub unit: String,
    pub queue: Queue,
    pub rate: Rate,
    pub budget: Budget,
    pub ledger: Books,
    pub accounts: BTreeMap<String, AccountFigures>,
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
    /// How long the first provider to run dry lasts, by the forecast.
    pub days_left: Option<f64>,
    /// By tag and value. Clients may be thousands, so it is empty until whoever needs it fills it.
    pub by_tag: BTreeMap<String, BTreeMap<String, Standing>>,
}

/// In the account's own credits.
#[derive(Clone, Debug, Serialize)]
pub struct AccountFigures {
    pub provider: String,
    pub state: Condition,
    pub per_credit: Option<f64>,
    /// As it was last read.
    pub balance: Option<Credits>,
    pub expiring: Credits,
    pub spent_today: Credits,
    pub spent_this_month: Credits,
    pub cost_today: Option<Cost>,
    pub daily: Option<Credits>,
    pub monthly: Option<Credits>,
    pub credits_per_second: f64,
    pub ceiling: f64,
    pub calls: u64,
    pub ledger: Figures,
    /// The forecast. What is to be bought is what the next 30 days would lack.
    pub days_left: Option<f64>,
    pub runs_dry: Option<Timestamp>,
    pub to_buy: Credits,
}

impl AccountFigures {
    fn of(account: &Account) -> Self {
        let per_credit = account.payer().per_credit;
        Self {
            provider: account.provider.clone(),
            state: account.condition(),
            per_credit,
            balance: account.reading().map(|reading| reading.balance.total()),
            expiring: account.expiring,
            spent_today: account.day.spent().credits,
            spent_this_month: account.month.spent().credits,
            cost_today: per_credit.map(|_| account.day.spent().cost),
            daily: account.day.cap(None).map(|cap| cap.limit),
            monthly: account.month.cap(None).map(|cap| cap.limit),
            credits_per_second: account.credit_rate,
            ceiling: account.ceiling,
            calls: account.calls,
            ledger: account.figures(),
            days_left: None,
            runs_dry: None,
            to_buy: Credits::ZERO,
        }
    }
}

impl Overview {
    /// Fills in the forecast.
    pub fn foresee(&mut self, demands: &Demands) {
        let (now, providers) = (self.state.time(), || self.state.providers.iter());
        for (account, runway) in
            providers().flat_map(|provider| provider.accounts.iter().zip(provider.runways(demands, now)))
        {
            let Some(figures) = self.accounts.get_mut(&account.title) else { continue };
            figures.days_left = runway.days_left;
            figures.runs_dry = runway
                .days_left
                .and_then(|days| now.checked_add(SignedDuration::from_secs_f64(days * 86_400.0)).ok());
            figures.to_buy =
                Credits::from_f64((runway.to_buy - 1e-6).ceil().max(0.0)).unwrap_or(Credits::MAX);
        }
        let per_day =
            providers().filter_map(|provider| Some(demands.get(&provider.name)?.per_day() * provider.weight));
        self.budget.credits_per_day = Some(per_day.sum()).filter(|&sum: &f64| sum > 0.0);
        self.budget.days_left =
            providers().filter_map(|provider| provider.days_left(demands, now)).reduce(f64::min);
    }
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
        let (workers, alerts, recent, demands, mut names, finished) = tokio::try_join!(
            self.workers(),
            self.alerts(),
            self.kept::<RecentCalls>(RECENT_CALLS),
            self.kept::<Demands>(DEMANDS),
            self.ask::<Vec<String>>("ZRANGE", (keys.jobs(), 0, OPEN_JOBS_LISTED - 1)),
            self.ask::<Vec<String>>("ZRANGE", (keys.finished(), 0, FINISHED_JOBS_LISTED - 1, "REV")),
        )?;
        names.extend(finished);
        let jobs = self.jobs(&names).await?;
        let jobs = names.into_iter().zip(jobs).filter(|(_, job)| job.created_at.is_some());
        let State { in_flight, unadmitted, open_jobs, duplicates, .. } = state;
        let at_work = state.at_work();
        let pace = at_work.pace();
        let mut overview = Overview {
            coordinator: state.has_leader(),
            unit: state
                .money()
                .filter(|_| state.providers.len() > 1)
                .map_or("credits".into(), |money| money.currency),
            queue: Queue {
                waiting: state.waiting(),
                in_flight,
                dead: state.dead(),
                unadmitted,
                open_jobs,
                duplicates,
            },
            rate: Rate {
                credits_per_second: pace.credits_per_second,
                ceiling: at_work.sum(|account| account.ceiling),
                paused: state.pause().map(String::from),
                binding: Binding::of(&state, &workers),
                request_limit: pace.requests_per_second,
                concurrency: state.concurrency,
                recent: if state.has_leader() { recent } else { RecentCalls::default() },
            },
            budget: budget(&state),
            ledger: Books { figures: state.figures(), saved: state.saved },
            accounts: state
                .accounts()
                .map(|account| (account.title.clone(), AccountFigures::of(account)))
                .collect(),
            workers,
            jobs: jobs.map(|(name, job)| NamedJob { name, job }).collect(),
            alerts: alerts.into_values().collect(),
            state,
        };
        overview.foresee(&demands);
        Ok(overview)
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

fn budget(state: &State) -> Budget {
    let funds = state.funds();
    let balances =
        state.sole_provider().into_iter().flat_map(|sole| &sole.accounts).filter_map(Account::reading);
    let together = |sum: Balance, balance: Balance| Balance {
        permanent: sum.permanent + balance.permanent,
        expiring: sum.expiring + balance.expiring,
        expires_at: sum.expires_at.into_iter().chain(balance.expires_at).min(),
        ..sum
    };
    Budget {
        available: funds.available(),
        reserved: state.reserved,
        balance: balances.map(|reading| reading.balance).reduce(together),
        daily: funds.daily,
        monthly: funds.monthly,
        spent_today: state.spent_today(),
        credits_per_day: None,
        days_left: None,
        by_tag: BTreeMap::new(),
    }
}
