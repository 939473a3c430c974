//! Learning a limit that is counted by the minute.
//!
//! Such a provider accepts any rate until the minute's quota is spent, and then locks the fleet out. Whether its
//! minute slides or follows the clock, the 60 s before the lockout's end hold exactly one quota.

use std::collections::VecDeque;

use super::Sample;
use super::lockout::Lockout;

const MINUTE_US: u64 = 60_000_000;
const HISTORY_US: u64 = 3 * MINUTE_US;
const HISTORY_STEP_US: u64 = 200_000;
/// The cap starts at this share of the quota and rises each minute, so that a wrong quota comes to light.
const FIRST_SHARE: f64 = 0.96;
const RISE_A_MINUTE: f64 = 0.05;
const FORGET_MINUTES: f64 = 4.0;
/// Counts of one quota differ by this much, since prices vary and samples are late.
const TOLERANCE: f64 = 1.05;

#[derive(Clone, Copy, Debug)]
struct Quota {
    credits: f64,
    met_us: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Minute {
    /// Times, oldest first, each with the credits accepted by then.
    history: VecDeque<(u64, f64)>,
    quota: Option<Quota>,
    /// When the last long lockout ended.
    reopened_us: Option<u64>,
}

impl Minute {
    pub fn add(&mut self, sample: Sample) {
        let now_us = sample.now_us;
        if self.history.back().is_none_or(|(at_us, _)| now_us >= at_us + HISTORY_STEP_US) {
            self.history.push_back((now_us, sample.accepted()));
        }
        while self.history.front().is_some_and(|(at_us, _)| at_us + HISTORY_US < now_us) {
            self.history.pop_front();
        }
        self.quota = self.quota.filter(|quota| minutes(quota.met_us, now_us) < FORGET_MINUTES);
    }

    /// The most credits a second that the quota allows.
    pub fn cap(&self, now_us: u64) -> f64 {
        let share = |quota: Quota| FIRST_SHARE + RISE_A_MINUTE * minutes(quota.met_us, now_us);
        self.quota.map_or(f64::MAX, |quota| quota.credits / 60.0 * share(quota))
    }

    /// Takes in a lockout that has just ended. A slow fleet may try only one call during a short one.
    pub fn learn(&mut self, lockout: &Lockout, now_us: u64, is_slow: bool) {
        // The provider's minute ended between the last refused call and now.
        let (early, late) = (self.accepted_before(lockout.refused_us, 1), self.accepted_before(now_us, 1));
        let (most, least) = (lockout.accepted - early, lockout.accepted - late);
        let two_minutes_ago = self.accepted_before(now_us, 2);
        // If the minute before held more, this was an outage.
        let fits = most > 0.0 && early - two_minutes_ago <= TOLERANCE * most;
        let is_repeated = self.reopened_us.is_some_and(|at_us| (0.8..2.5).contains(&minutes(at_us, now_us)));
        // With under a minute of work behind it, a lockout is tested by going back to full speed.
        let is_telling = is_repeated || lockout.was_busy && late > two_minutes_ago;

        let credits = match self.quota {
            Some(known) if lockout.is_long() || is_slow => Some(known.credits.max(least).min(most)),
            None if lockout.is_long() && is_telling => Some(most),
            _ => None,
        };
        if let Some(credits) = credits.filter(|_| fits) {
            self.quota = Some(Quota { credits, met_us: now_us });
        }
        if lockout.is_long() {
            self.reopened_us = Some(now_us);
        }
    }

    /// Credits a second over the last two seconds.
    pub fn accepted_lately(&self, now_us: u64) -> f64 {
        (self.accepted_before(now_us, 0) - self.accepted_before(now_us.saturating_sub(2_000_000), 0)) / 2.0
    }

    /// The credits accepted, in all, so many minutes before that time.
    fn accepted_before(&self, time_us: u64, minutes: u64) -> f64 {
        let later = self.history.partition_point(|(at_us, _)| at_us + minutes * MINUTE_US <= time_us);
        self.history.get(later.saturating_sub(1)).map_or(0.0, |(_, accepted)| *accepted)
    }
}

fn minutes(from_us: u64, to_us: u64) -> f64 {
    to_us.saturating_sub(from_us) as f64 / MINUTE_US as f64
}
