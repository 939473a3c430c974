//! What holds the fleet back, for people.

use serde::{Serialize, Serializer};

use crate::account::{Account, Condition};
use crate::overview::Worker;
use crate::state::State;

/// How the name of a window's limiter begins.
pub(crate) const WINDOW: &str = "limits.windows: ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Binding {
    Idle,
    AllSent,
    Paused(String),
    Budget,
    /// A limit of the config.
    Config(String),
    Provider(String),
    Waiting(String),
}

impl Binding {
    pub(crate) fn of(state: &State, workers: &[Worker]) -> Self {
        let waiting = |why: &str| Self::Waiting(why.into());
        let is_unread = |account: &Account| account.metered && account.balance_at == 0;
        let serving = || state.accounts().filter(|account| account.condition() == Condition::Ok);
        let bound = serving().chain(state.accounts()).find(|account| account.binding == state.binding);
        let limit = bound.or(state.accounts().next()).and_then(|account| Self::at(state, account));
        match limit {
            _ if state.pause().is_some() => Self::Paused(state.pause().unwrap_or_default().into()),
            _ if state.open == 0 && state.inbox + state.starting == 0 => Self::Idle,
            _ if state.open == 0 && !state.has_leader() => waiting("no coordinator is running"),
            _ if state.open == 0 && state.accounts().all(is_unread) => {
                waiting("the balance has not been read yet")
            }
            _ if workers.is_empty() => waiting("no worker is running"),
            _ if workers.iter().all(|worker| !worker.problem.is_empty()) => waiting(&workers[0].problem),
            Some(limit) => limit,
            _ if state.made > 0 && !state.has_leader() => waiting("no coordinator is running"),
            _ if state.lacking > 0 && state.open > state.in_flight => Self::Budget,
            _ if state.open > state.in_flight
                && state.has_several_accounts()
                && state.accounts().any(|account| account.condition() != Condition::Ok) =>
            {
                waiting("tasks wait for a retry, or for an account that can serve them")
            }
            _ if state.open > state.in_flight => waiting(
                "tasks wait for a retry, a batch, a ticket, a twin, a throttled model or a resting endpoint",
            ),
            _ => Self::AllSent,
        }
    }

    /// The account's limit that has stopped the latest claim, if one has.
    fn at(state: &State, account: &Account) -> Option<Self> {
        let whose = if state.has_several_accounts() {
            format!(" at account {}", account.title)
        } else {
            String::new()
        };
        let throttling = || Self::Provider(format!("the provider's throttling{whose}"));
        let config = |limit: &str| Self::Config(format!("{limit}{whose}"));
        Some(match state.binding.as_str() {
            _ if account.hold_until > state.now => {
                let seconds = (account.hold_until - state.now).div_ceil(1_000_000);
                Self::Waiting(format!("the provider asked for a pause{whose}, of {seconds} s more"))
            }
            "credits" | "hold" if account.credit_rate < account.ceiling => throttling(),
            "credits" => config("limits.credits_per_second"),
            "requests" if account.request_share < 1.0 => throttling(),
            "requests" if account.request_limit() == Some(account.request_rate) => {
                config("limits.requests_per_second")
            }
            "requests" => Self::Provider(format!("the request limit that the provider announces{whose}")),
            "hourly" => Self::Provider(format!("the hourly limit that the provider announces{whose}")),
            "concurrency" => config("limits.concurrency"),
            limiter if limiter.starts_with(WINDOW) => config(limiter),
            _ => return None,
        })
    }

    /// A sentence that stands alone, without its full stop.
    pub fn describe(&self) -> String {
        match self {
            Self::Idle => "Idle: no task is waiting".into(),
            Self::AllSent => "Working: every task has been sent".into(),
            Self::Paused(why) => format!("Paused: {why}"),
            Self::Budget => {
                "Short of credits: tasks wait for a top-up, a higher cap or allowance, or unspent reservations".into()
            }
            Self::Config(limit) => format!("As fast as the config allows: {limit}"),
            Self::Provider(limit) => format!("Slowed by {limit}"),
            Self::Waiting(why) => format!("Waiting: {why}"),
        }
    }
}

impl Serialize for Binding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Idle => "nothing: no task is waiting".serialize(serializer),
            Self::AllSent => "nothing: every task has been sent".serialize(serializer),
            Self::Paused(why) => format!("paused: {why}").serialize(serializer),
            Self::Budget => "the budget: admitted work waits for credits".serialize(serializer),
            Self::Config(text) | Self::Provider(text) | Self::Waiting(text) => text.serialize(serializer),
        }
    }
}
