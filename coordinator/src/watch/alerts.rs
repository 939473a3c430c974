//! The alerts that come from watching the fleet over time. The scripts and the other duties raise theirs
//! as things happen.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use creditfleet_config::Config;
use creditfleet_model::Credits;
use creditfleet_model::money::worth;
use creditfleet_model::units::show_duration;

use creditfleet_store::account::{Account, Condition, Provider};
use creditfleet_store::forecast::{DEMANDS, Demands};
use creditfleet_store::state::State;

use crate::term::{Duty, Term};

const SECOND: u64 = 1_000_000;
const THROTTLED_SHARE: f64 = 0.01;
/// At a low rate the one throttle that ends each probe is over 1% of a minute's calls.
const LEAST_THROTTLES: u64 = 5;
const GROWING_MINUTES: usize = 5;
const UNSERVED_SECONDS: usize = 30;
/// An alert clears once its cause has been gone this long, so that one on the edge does not flap.
const CALM_US: u64 = 3 * SECOND;
/// The kinds of alert that each account has of its own.
const OF_ACCOUNTS: [&str; 6] = ["key", "balance", "unexplained", "runway", "expiry", "unfit"];

/// The state once a second, newest first.
struct Recent(VecDeque<Arc<State>>);

pub async fn run(term: &Term) -> Duty {
    let (mut recent, mut listed) = (Recent(VecDeque::new()), Vec::new());
    // Each standing alert's text, and when its cause was last seen.
    let mut standing: HashMap<String, (String, u64)> =
        term.store.alerts().await?.into_iter().map(|(name, text)| (name, (text, term.state().now))).collect();
    loop {
        let (state, config) = (term.state(), term.config());
        let (lead_time, config) = (config.alerts.lead_time, &config);
        recent.0.push_front(state.clone());
        recent.0.truncate(GROWING_MINUTES * 60 + 1);
        let of_the_fleet = [
            ("paused", state.pause().map(|reason| format!("The fleet is paused: {reason}."))),
            ("throttled", recent.throttled()),
            ("queue", recent.growing()),
            ("dead", recent.dying()),
            ("workers", recent.unserved()),
        ];
        let mut causes = Vec::from(of_the_fleet.map(|(name, cause)| (name.to_owned(), cause)));
        let demands = term.store.kept(DEMANDS).await?;
        for provider in &state.providers {
            let first =
                provider.accounts.iter().find(|account| account.is_the_first()).or(provider.accounts.first());
            causes.extend(
                first.map(|first| {
                    (first.alert("runway"), runway(&state, provider, &demands, lead_time, config))
                }),
            );
            for account in &provider.accounts {
                causes.push((account.alert("expiry"), expiry(&state, provider, account, lead_time, config)));
                causes.push((account.alert("unfit"), unfit(&state, account)));
            }
        }
        clear_those_of_the_gone(term, &state, &mut listed).await?;
        for (name, cause) in causes {
            let name = &name[..];
            match (cause, standing.get(name)) {
                (Some(text), last) => {
                    // Raising a standing alert brings its figures up to date, and announces nothing.
                    if last.is_none_or(|(shown, _)| *shown != text) {
                        term.leader.raise(name, &text).await?;
                    }
                    standing.insert(name.into(), (text, state.now));
                }
                (None, Some((_, seen))) if state.now > seen + CALM_US => {
                    term.leader.clear(name).await?;
                    standing.remove(name);
                }
                (None, _) => {}
            }
        }
        term.until(|next| next.now >= state.now + SECOND || next.pause() != state.pause()).await;
    }
}

/// Nothing else would end the alerts of an account that has left the config. `listed` has those that were there.
async fn clear_those_of_the_gone(
    term: &Term,
    state: &State,
    listed: &mut Vec<String>,
) -> Result<(), crate::Error> {
    let now = Vec::from_iter(state.accounts().map(|account| account.title.clone()));
    if std::mem::replace(listed, now) == *listed {
        return Ok(());
    }
    let has_the_first = state.accounts().any(Account::is_the_first);
    for name in term.store.alerts().await?.keys() {
        let is_gone = match name.split_once(' ') {
            Some(("bench", rest)) => {
                rest.split(' ').next().is_some_and(|title| state.account(title).is_none())
            }
            Some((kind, rest)) if OF_ACCOUNTS.contains(&kind) => {
                rest.strip_prefix('@').is_some_and(|id| state.account(id).is_none())
            }
            Some(_) => false,
            None => OF_ACCOUNTS.contains(&&name[..]) && !has_the_first,
        };
        if is_gone {
            term.leader.clear(name).await?;
        }
    }
    Ok(())
}

fn runway(
    state: &State,
    provider: &Provider,
    demands: &Demands,
    lead_time: Duration,
    config: &Config,
) -> Option<String> {
    let left = provider.credits_left()?.max(Credits::ZERO);
    let lasts = Duration::try_from_secs_f64(provider.days_left(demands, state.time())? * 86_400.0).ok()?;
    let whose = if state.has_several_accounts() {
        format!("The provider {}", provider.name)
    } else {
        "The account".into()
    };
    (lasts < lead_time).then(|| {
        format!(
            "{whose} has {} left. By the forecast it is empty in {}, so top it up.",
            config.priced(worth(left, provider.weight)),
            show_duration(lasts)
        )
    })
}

fn expiry(
    state: &State,
    provider: &Provider,
    account: &Account,
    lead_time: Duration,
    config: &Config,
) -> Option<String> {
    let at = account.expires_at.filter(|_| account.expiring > Credits::ZERO)?;
    let soon = Duration::try_from(at.duration_since(state.time())).is_ok_and(|left| left < lead_time);
    let (expiring, at) =
        (config.priced(worth(account.expiring, provider.weight)), at.strftime("%Y-%m-%d %H:%M UTC"));
    let whose =
        if state.has_several_accounts() { format!(" at account {}", account.title) } else { String::new() };
    soon.then(|| format!("{expiring}{whose} will expire on {at}, unless spent before."))
}

/// Where other accounts go on, nothing else would show that this one does not.
fn unfit(state: &State, account: &Account) -> Option<String> {
    let is_amiss = match account.condition() {
        Condition::Empty => account.empty_at > 0,
        Condition::BadKey => account.unreadable.is_empty(),
        Condition::NoWorker => state.takers > 0,
        condition => condition == Condition::Unreachable,
    };
    let text = || format!("The account {} cannot serve: {}.", account.title, account.condition().describe());
    (is_amiss && state.has_several_accounts()).then(text)
}

impl Recent {
    /// The state about that long ago, or the oldest there is.
    fn ago(&self, seconds: usize) -> &State {
        &self.0[seconds.min(self.0.len() - 1)]
    }

    fn throttled(&self) -> Option<String> {
        let (now, before) = (self.ago(0).traffic(), self.ago(60).traffic());
        let share = now.since(&before).throttled_share;
        (share > THROTTLED_SHARE && now.throttled >= before.throttled + LEAST_THROTTLES).then(|| {
            format!(
                "{:.1}% of the last minute's calls were throttled. Lower the limits if this goes on.",
                share * 100.0
            )
        })
    }

    fn growing(&self) -> Option<String> {
        let waiting = |minutes: usize| self.ago(minutes * 60).waiting();
        let grew = self.0.len() > GROWING_MINUTES * 60
            && (0..GROWING_MINUTES).all(|minutes| waiting(minutes) > waiting(minutes + 1));
        grew.then(|| {
            format!(
                "The queue has grown for {GROWING_MINUTES} minutes, from {} to {} tasks.",
                waiting(GROWING_MINUTES),
                waiting(0)
            )
        })
    }

    fn dying(&self) -> Option<String> {
        let died = self.ago(0).failed.saturating_sub(self.ago(60).failed);
        (died > 0).then(|| {
            format!(
                "Tasks are failing for good, {died} in the last minute. `creditfleet dead list` says why."
            )
        })
    }

    fn unserved(&self) -> Option<String> {
        let unserved = self
            .0
            .iter()
            .take_while(|state| state.open > 0 && (state.takers == 0 || state.quietest_worker == 0));
        (unserved.count() > UNSERVED_SECONDS)
            .then(|| "Tasks are waiting, and no worker is taking them.".into())
    }
}
