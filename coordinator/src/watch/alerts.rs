//! The alerts that come from watching the fleet over time. The scripts and the other duties raise theirs
//! as things happen.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use creditfleet_config::Config;
use creditfleet_model::Credits;
use creditfleet_model::units::show_duration;
use creditfleet_rules::pace::recent::Spending;
use creditfleet_store::overview::SPENDING;
use creditfleet_store::state::State;

use crate::term::{Duty, Term};
use crate::watch::recent::traffic;

const SECOND: u64 = 1_000_000;
const THROTTLED_SHARE: f64 = 0.01;
/// At a low rate the one throttle that ends each probe is over 1% of a minute's calls.
const LEAST_THROTTLES: u64 = 5;
const GROWING_MINUTES: usize = 5;
const UNSERVED_SECONDS: usize = 30;
/// An alert clears once its cause has been gone this long, so that one on the edge does not flap.
const CALM_US: u64 = 3 * SECOND;

/// The state once a second, newest first.
struct Recent(VecDeque<Arc<State>>);

pub async fn run(term: &Term) -> Duty {
    let mut recent = Recent(VecDeque::new());
    // Each standing alert's text, and when its cause was last seen.
    let mut standing: HashMap<String, (String, u64)> =
        term.store.alerts().await?.into_iter().map(|(name, text)| (name, (text, term.state().now))).collect();
    loop {
        let (state, config) = (term.state(), term.config());
        let (lead_time, config) = (config.alerts.lead_time, &config);
        recent.0.push_front(state.clone());
        recent.0.truncate(GROWING_MINUTES * 60 + 1);
        let causes = [
            ("runway", runway(&state, &term.store.kept(SPENDING).await?, lead_time, config)),
            ("expiry", expiry(&state, lead_time, config)),
            ("paused", state.pause().map(|reason| format!("The fleet is paused: {reason}."))),
            ("throttled", recent.throttled()),
            ("queue", recent.growing()),
            ("dead", recent.dying()),
            ("workers", recent.unserved()),
        ];
        for (name, cause) in causes {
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

fn runway(state: &State, spending: &Spending, lead_time: Duration, config: &Config) -> Option<String> {
    let left = state.reading().and(state.funds().in_account(true))?.max(Credits::ZERO);
    let lasts =
        Duration::try_from_secs_f64(spending.days_left(state.now, state.booked, left)? * 86_400.0).ok()?;
    (lasts < lead_time).then(|| {
        format!(
            "The account has {} left. At the recent pace of spending it is empty in {}, so top it up.",
            config.priced(left),
            show_duration(lasts)
        )
    })
}

fn expiry(state: &State, lead_time: Duration, config: &Config) -> Option<String> {
    let at = state.expires_at.filter(|_| state.expiring > Credits::ZERO)?;
    let soon = Duration::try_from(at.duration_since(state.time())).is_ok_and(|left| left < lead_time);
    let (expiring, at) = (config.priced(state.expiring), at.strftime("%Y-%m-%d %H:%M UTC"));
    soon.then(|| format!("{expiring} will expire on {at}, unless spent before."))
}

impl Recent {
    /// The state about that long ago, or the oldest there is.
    fn ago(&self, seconds: usize) -> &State {
        &self.0[seconds.min(self.0.len() - 1)]
    }

    fn throttled(&self) -> Option<String> {
        let (now, before) = (traffic(self.ago(0)), traffic(self.ago(60)));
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
