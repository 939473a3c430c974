//! The ways in which a provider counts load.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Instant;

use creditfleet_model::Credits;
use jiff::Timestamp;

use crate::Window;

const BUCKET_SECONDS: f64 = 0.2;

/// It starts full.
pub struct CreditBucket {
    missing: f64,
    updated: Instant,
}

/// A count that starts afresh with each clock second.
#[derive(Default)]
pub struct RequestCount {
    second: i64,
    used: u32,
}

/// Calls are known by when they end, so one whose client hangs up stays open as long as any other.
#[derive(Default)]
pub struct OpenCalls(BinaryHeap<Reverse<Instant>>);

/// All that was let in during the last span of a window's length.
pub struct SlidingCount {
    window: Option<Window>,
    taken: VecDeque<(Instant, u64)>,
    sum: u64,
}

impl SlidingCount {
    pub fn new(window: Option<Window>) -> Self {
        Self { window, taken: VecDeque::new(), sum: 0 }
    }

    pub fn fits(&mut self, amount: u64, now: Instant) -> bool {
        let Some(Window { most, per }) = self.window else { return true };
        while let Some(&(_, old)) = self.taken.front().filter(|(at, _)| now.duration_since(*at) >= per) {
            self.taken.pop_front();
            self.sum -= old;
        }
        self.sum + amount <= most
    }

    pub fn add(&mut self, amount: u64, now: Instant) {
        if self.window.is_some() {
            self.taken.push_back((now, amount));
            self.sum += amount;
        }
    }
}

impl CreditBucket {
    pub fn new(now: Instant) -> Self {
        Self { missing: 0.0, updated: now }
    }

    pub fn take(&mut self, cost: Credits, rate: f64, dearest: Credits, now: Instant) -> bool {
        let size = (rate * BUCKET_SECONDS).max(dearest.to_f64());
        self.missing = (self.missing - (now - self.updated).as_secs_f64() * rate).max(0.0);
        self.updated = now;
        // A batch dearer than the bucket would never fit: it goes when the bucket is full.
        let fits = self.missing == 0.0 || self.missing + cost.to_f64() <= size;
        if fits {
            self.missing += cost.to_f64();
        }
        fits
    }
}

impl RequestCount {
    /// Counts a request, and gives its number within this second.
    pub fn count(&mut self) -> u32 {
        let second = Timestamp::now().as_second();
        *self = Self { second, used: if second == self.second { self.used + 1 } else { 1 } };
        self.used
    }
}

impl OpenCalls {
    pub fn count(&mut self, now: Instant) -> u32 {
        while self.0.peek().is_some_and(|Reverse(ends)| *ends <= now) {
            self.0.pop();
        }
        self.0.len() as u32
    }

    pub fn add(&mut self, ends: Instant) {
        self.0.push(Reverse(ends));
    }
}
