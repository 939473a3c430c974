//! What a reading of the balance can be expected to show, given the provider's billing lag.

use std::collections::VecDeque;

use creditfleet_model::Credits;
use creditfleet_model::reply::Balance;
use jiff::{SignedDuration, Timestamp};

/// How far the provider's clock may be ahead of ours when its credits expire.
const EXPIRY_SKEW: SignedDuration = SignedDuration::from_secs(60);
const SAMPLES_A_LAG: u64 = 32;

/// Running totals that only grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub confirmed: Credits,
    /// Every unknown charge ever booked, at catalog price.
    pub exposure: Credits,
}

impl Totals {
    /// The charges booked since `earlier`.
    pub fn since(&self, earlier: &Self) -> Credits {
        (self.confirmed - earlier.confirmed + self.exposure - earlier.exposure).max(Credits::ZERO)
    }
}

/// The totals over the last billing lag, in a bounded number of samples.
#[derive(Debug)]
pub struct History(VecDeque<(u64, Totals)>);

impl History {
    /// `aged` are totals known to be older than the lag.
    pub fn new(aged: Totals) -> Self {
        Self(VecDeque::from([(0, aged)]))
    }

    /// Notes that the totals have stood at `totals` since `at_us`.
    pub fn record(&mut self, at_us: u64, totals: Totals, lag_us: u64) {
        let samples = &mut self.0;
        if samples.len() > 2 && at_us.saturating_sub(samples[samples.len() - 2].0) <= lag_us / SAMPLES_A_LAG {
            samples.pop_back();
        }
        if samples.back().is_none_or(|(_, last)| *last != totals) {
            samples.push_back((at_us, totals));
        }
        while samples.len() > 1 && samples[1].0 + 2 * lag_us < at_us {
            samples.pop_front();
        }
    }

    /// The time until which [`at`](Self::at) takes in every charge.
    pub fn complete_until(&self, at_us: u64) -> u64 {
        match self.0.iter().position(|(since, _)| *since > at_us) {
            Some(next) => self.0[next.saturating_sub(1)].0,
            None => at_us,
        }
    }

    /// The totals at `at_us`, or a little before.
    pub fn at(&self, at_us: u64) -> Totals {
        self.0.iter().rfind(|(since, _)| *since <= at_us).unwrap_or(&self.0[0]).1
    }
}

/// Why the fall in the balance over a period is not what was spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disturbance {
    TopUp,
    Expiry,
}

/// A reading of the balance, with the books as they stood when it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub balance: Balance,
    /// All charges so far, unknown ones at catalog price.
    pub booked: Credits,
    pub confirmed: Credits,
    /// Booked charges that the balance does not show yet. Below zero: it shows open calls' charges.
    pub unseen: Credits,
}

impl Reading {
    pub fn disturbance(&self, balance: &Balance, now: Timestamp) -> Option<Disturbance> {
        let before = &self.balance;
        let was_due = before.expires_at.is_some_and(|at| at.duration_since(now) <= EXPIRY_SKEW);
        let is_gone = balance.expiring == Credits::ZERO || balance.expires_at != before.expires_at;
        if before.expiring > Credits::ZERO && was_due && is_gone {
            Some(Disturbance::Expiry)
        } else {
            (balance.total() > before.total()).then_some(Disturbance::TopUp)
        }
    }

    /// `unseen` for the `next` reading. Only `young` charges can be unseen, and of those not the
    /// ones that the balance has fallen by. `open` is the cost of the calls open during the reading.
    pub fn carry_to(&self, next: &Self, disturbed: bool, young: Credits, open: Credits) -> Credits {
        let mut unseen = self.unseen + next.booked - self.booked;
        if !disturbed {
            unseen -= self.balance.total() - next.balance.total();
        } else if self.unseen <= Credits::ZERO {
            // The fall is hidden, but this provider had been showing confirmed charges at once.
            unseen -= next.confirmed - self.confirmed;
        }
        unseen.clamp(Credits::ZERO - open, young)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(balance: i64, booked: i64, confirmed: i64) -> Reading {
        Reading {
            balance: Balance { permanent: Credits::whole(balance), ..Balance::default() },
            booked: Credits::whole(booked),
            confirmed: Credits::whole(confirmed),
            unseen: Credits::ZERO,
        }
    }

    fn unseen(next: Reading, young: i64) -> Credits {
        let before = reading(100, 0, 0);
        let disturbed = before.disturbance(&next.balance, Timestamp::UNIX_EPOCH).is_some();
        before.carry_to(&next, disturbed, Credits::whole(young), Credits::ZERO)
    }

    #[test]
    fn a_charge_that_the_balance_shows_is_not_counted_twice() {
        assert_eq!(unseen(reading(40, 60, 60), 60), Credits::ZERO);
    }

    #[test]
    fn a_charge_that_it_does_not_show_counts_until_it_has_aged() {
        assert_eq!(unseen(reading(70, 60, 30), 60), Credits::whole(30));
        assert_eq!(unseen(reading(70, 60, 30), 0), Credits::ZERO);
    }

    #[test]
    fn behind_a_top_up_unknown_charges_still_count() {
        assert_eq!(unseen(reading(500, 60, 45), 60), Credits::whole(15));
    }

    #[test]
    fn credits_that_vanish_at_their_date_expired() {
        let at = Timestamp::from_second(1000).unwrap();
        let mut before = reading(100, 0, 0);
        (before.balance.expiring, before.balance.expires_at) = (Credits::whole(50), Some(at));
        let after = reading(100, 0, 0).balance;
        assert_eq!(before.disturbance(&after, at), Some(Disturbance::Expiry));
        assert_eq!(before.disturbance(&after, Timestamp::UNIX_EPOCH), None);
    }

    #[test]
    fn history_stays_small_and_never_ages_a_charge_early() {
        let mut history = History::new(Totals::default());
        for at in 1..=10_000 {
            history.record(at, Totals { confirmed: Credits::whole(at as i64), ..Totals::default() }, 1000);
        }
        assert!(history.0.len() < 80);
        assert!((8960..=9000).contains(&(history.at(9000).confirmed.to_f64() as i64)));
    }
}
