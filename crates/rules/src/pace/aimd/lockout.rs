//! The time from a throttle until calls are seen to pass again.

use super::Sample;
use super::stretch::Stretch;

/// A provider that counts by the second cannot refuse every call for this long.
const LONG_US: u64 = 1_500_000;
const SLOWEST_THROTTLE_US: u64 = 2_000_000;
/// Longer than the wait between two calls at the lowest rate.
const STALE_SECONDS: f64 = 10.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Lockout {
    began_us: u64,
    /// When the latest throttled call was sent, roughly.
    pub refused_us: u64,
    /// The credits accepted by then, in all.
    pub accepted: f64,
    /// The fleet was using its rate when it began.
    pub was_busy: bool,
    /// The fleet was throttled as soon as it started.
    pub is_first: bool,
    /// How long the latest throttle took to come back.
    latency_us: u64,
    /// Calls that no throttle has answered, and for how long there have been any.
    open_calls: f64,
    open_seconds: f64,
    /// Since the latest throttle.
    quiet_seconds: f64,
}

impl Lockout {
    /// Begins with the throttle in this sample.
    pub fn new(sample: Sample, was_busy: bool, is_first: bool) -> Self {
        let refused_us = sample.throttled_sent_at_us;
        Self {
            began_us: refused_us,
            refused_us,
            accepted: sample.accepted(),
            was_busy,
            is_first,
            latency_us: sample.now_us.saturating_sub(refused_us).min(SLOWEST_THROTTLE_US),
            open_calls: 0.0,
            open_seconds: 0.0,
            quiet_seconds: 0.0,
        }
    }

    /// Goes on with the throttle in this sample.
    pub fn renewed(self, sample: Sample) -> Self {
        Self { began_us: self.began_us, ..Self::new(sample, self.was_busy, self.is_first) }
    }

    pub fn add(&mut self, sample: Sample, tick: &Stretch) {
        self.open_calls = (self.open_calls + tick.calls - tick.throttled_calls).max(0.0);
        self.open_seconds = if self.open_calls > 0.0 { self.open_seconds + tick.seconds } else { 0.0 };
        self.quiet_seconds += tick.seconds;
        if tick.throttled_calls > 0.0 {
            self.quiet_seconds = 0.0;
            self.refused_us = sample.now_us.saturating_sub(self.latency_us).max(self.refused_us);
            self.accepted = sample.accepted();
        }
    }

    /// A call has been out for longer than a throttle takes.
    pub fn is_over(&self) -> bool {
        self.open_seconds > 0.15 + 1.5 * self.latency_us as f64 / 1e6
    }

    /// No call has tested it for a while. The next one may be too dear for the rate, which then has to rise.
    pub fn is_stale(&self) -> bool {
        self.quiet_seconds > STALE_SECONDS
    }

    pub fn is_long(&self) -> bool {
        self.refused_us > self.began_us + LONG_US
    }
}
