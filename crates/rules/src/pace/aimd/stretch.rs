//! What the fleet sent over a stretch of time, and what became of it.

use std::collections::VecDeque;

/// Ten seconds of samples.
const RECENT_SAMPLES: usize = 200;

/// In credits unless named otherwise. The seconds are those of the controller's clock.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stretch {
    pub seconds: f64,
    pub calls: f64,
    pub allowed: f64,
    pub sent: f64,
    pub throttled: f64,
    pub throttled_calls: f64,
}

impl Stretch {
    pub fn add(&mut self, other: &Self) {
        self.seconds += other.seconds;
        self.calls += other.calls;
        self.allowed += other.allowed;
        self.sent += other.sent;
        self.throttled += other.throttled;
        self.throttled_calls += other.throttled_calls;
    }

    /// Several samples can share an instant while the clock is stopped, hence the least length.
    pub fn per_second(&self, amount: f64) -> f64 {
        amount / self.seconds.max(0.05)
    }

    /// Whether this share of the rate was used, give or take the calls being saved up for.
    pub fn used(&self, share: f64) -> bool {
        self.sent + 2.0 * self.price() > share * self.allowed
    }

    pub fn price(&self) -> f64 {
        self.sent / self.calls.max(1.0)
    }

    pub fn accepted(&self) -> f64 {
        self.sent - self.throttled
    }
}

/// The stretches between the latest samples, newest first.
#[derive(Clone, Debug, Default)]
pub(super) struct Recent(VecDeque<Stretch>);

impl Recent {
    pub fn add(&mut self, tick: Stretch) {
        if tick.seconds > 0.0 || tick.calls > 0.0 {
            self.0.push_front(tick);
            self.0.truncate(RECENT_SAMPLES);
        }
    }

    /// The latest second or eight calls, whichever is longer. It begins with a call, since idle time before
    /// the work arrived would hide how fast that work is sent.
    pub fn latest(&self) -> Stretch {
        let (mut seen, mut stretch) = (Stretch::default(), Stretch::default());
        for tick in &self.0 {
            seen.add(tick);
            if tick.calls > 0.0 {
                stretch = seen;
            }
            if seen.seconds >= 1.0 && seen.calls >= 8.0 {
                break;
            }
        }
        stretch
    }
}
