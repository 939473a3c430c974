//! Recent rates, worked out from running totals. Times are microseconds of Redis's clock.

use std::collections::VecDeque;
use std::time::Duration;

use creditfleet_model::Credits;
use serde::{Deserialize, Serialize};

const DAY_US: u64 = 86_400_000_000;
const SAMPLES: u64 = 48;
/// A young fleet's spending is spread over at least this part of the span, so that its first job
/// does not pass for a pace that will hold day and night.
const LEAST_PART_OF_SPAN: u64 = 24;

/// Running totals of the calls that have been answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub at_us: u64,
    pub calls: u64,
    pub throttled: u64,
    pub latency_us: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecentCalls {
    pub requests_per_second: f64,
    /// From 0 to 1.
    pub throttled_share: f64,
    pub mean_latency_ms: f64,
}

impl Traffic {
    pub fn since(&self, earlier: &Self) -> RecentCalls {
        let rise = |total: fn(&Self) -> u64| total(self).saturating_sub(total(earlier)) as f64;
        let calls = rise(|totals| totals.calls);
        RecentCalls {
            requests_per_second: calls * 1e6 / rise(|totals| totals.at_us).max(1.0),
            throttled_share: rise(|totals| totals.throttled) / calls.max(1.0),
            mean_latency_ms: rise(|totals| totals.latency_us) / 1e3 / calls.max(1.0),
        }
    }
}

/// Samples of all that has been booked, over the last day or the alerts' lead time if that is shorter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    span_us: u64,
    samples: VecDeque<(u64, i64)>,
}

impl Spending {
    /// Whether this made a new sample.
    pub fn record(&mut self, now_us: u64, booked: Credits, lead_time: Duration) -> bool {
        self.span_us = (lead_time.as_micros() as u64).clamp(SAMPLES, DAY_US);
        if self.samples.back().is_some_and(|(at, _)| now_us < at + self.span_us / SAMPLES) {
            return false;
        }
        self.samples.push_back((now_us, booked.micros()));
        while self.samples.get(1).is_some_and(|(at, _)| at + self.span_us <= now_us) {
            self.samples.pop_front();
        }
        true
    }

    /// `None` if nothing was spent.
    pub fn per_day(&self, now_us: u64, booked: Credits) -> Option<f64> {
        let &(since, before) = self.samples.front()?;
        let observed_us = now_us.saturating_sub(since).max(self.span_us / LEAST_PART_OF_SPAN);
        let spent = (booked - Credits::from_micros(before)).to_f64();
        (spent > 0.0).then(|| spent * DAY_US as f64 / observed_us as f64)
    }

    pub fn days_left(&self, now_us: u64, booked: Credits, left: Credits) -> Option<f64> {
        self.per_day(now_us, booked).map(|pace| left.to_f64().max(0.0) / pace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_US: u64 = DAY_US / 24;
    const LEAD: Duration = Duration::from_secs(48 * 3600);

    #[test]
    fn the_pace_is_that_of_the_last_day() {
        let mut spending = Spending::default();
        // 1,000 credits an hour for two days, then 10 an hour for two more.
        let booked = |hour: i64| Credits::whole(hour.min(48) * 1000 + (hour - 48).max(0) * 10);
        (0..=96).for_each(|hour| assert!(spending.record(hour as u64 * HOUR_US, booked(hour), LEAD)));
        assert_eq!(spending.per_day(96 * HOUR_US, booked(96)), Some(240.0));
        assert_eq!(spending.days_left(96 * HOUR_US, booked(96), Credits::whole(600)), Some(2.5));
    }

    #[test]
    fn a_first_burst_is_spread_over_an_hour() {
        let mut spending = Spending::default();
        spending.record(0, Credits::ZERO, LEAD);
        assert_eq!(spending.per_day(1_000_000, Credits::ZERO), None);
        assert_eq!(spending.per_day(1_000_000, Credits::whole(100)), Some(2400.0));
    }

    #[test]
    fn recent_calls_are_the_change_in_the_totals() {
        let earlier = Traffic { at_us: 1_000_000, calls: 10, throttled: 1, latency_us: 500_000 };
        let later = Traffic { at_us: 3_000_000, calls: 30, throttled: 6, latency_us: 2_500_000 };
        let expected =
            RecentCalls { requests_per_second: 10.0, throttled_share: 0.25, mean_latency_ms: 100.0 };
        assert_eq!(later.since(&earlier), expected);
    }
}
