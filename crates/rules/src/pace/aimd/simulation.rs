//! A fleet and a provider around the controller, in steps of a millisecond.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::{Controller, Rates, Sample};

/// How the provider counts. All but `Credits` count calls, whatever they cost.
#[derive(Clone, Copy, Debug)]
pub enum Limiter {
    Credits { burst_seconds: f64 },
    Requests { burst_seconds: f64 },
    Clock { seconds: u64 },
    Sliding { seconds: u64 },
    OpenCalls,
}

/// Functions take the time in seconds.
#[derive(Clone, Copy, Debug)]
pub struct World {
    pub seconds: usize,
    pub seed: u64,
    pub limiter: Limiter,
    /// In calls a second at the mean price. A limit on open calls is this times the latency.
    pub limit: f64,
    /// Multiplies `limit`; at 0 every call is throttled.
    pub limit_factor: fn(f64) -> f64,
    /// Give or take a quarter.
    pub latency_ms: f64,
    /// The fleet sends what is due, then sleeps for up to this long.
    pub jitter_ms: u64,
    pub retry_after_ms: u64,
    /// After this many calls, twenty are throttled, with replies spread over a second.
    pub twenty_throttles_after: Option<u64>,
    pub prices: &'static [f64],
    /// Tasks arriving a second; those not sent within a second are dropped.
    pub demand: fn(f64) -> f64,
    pub ceiling: f64,
    pub burst: Option<f64>,
    pub requests_per_second: f64,
    pub concurrency: usize,
    pub sample_ms: u64,
}

#[derive(Clone, Copy, Default)]
struct Second {
    calls: f64,
    throttled: f64,
    served_credits: f64,
}

pub struct Outcome {
    seconds: Vec<Second>,
    mean_price: f64,
    /// Every answer of the controller, with its time in seconds.
    pub history: Vec<(f64, Rates)>,
}

impl Outcome {
    fn sum(&self, from: usize, to: usize, field: fn(&Second) -> f64) -> f64 {
        self.seconds[from..to].iter().map(field).sum()
    }

    /// Calls a second at the mean price.
    pub fn served(&self, from: usize, to: usize) -> f64 {
        self.sum(from, to, |s| s.served_credits) / self.mean_price / (to - from) as f64
    }

    pub fn throttles(&self, from: usize, to: usize) -> f64 {
        self.sum(from, to, |s| s.throttled)
    }

    pub fn throttled_share(&self, from: usize, to: usize) -> f64 {
        self.throttles(from, to) / self.sum(from, to, |s| s.calls)
    }
}

struct Provider {
    tokens: f64,
    /// When the calls in its window were accepted, by its own clock.
    accepted_ms: VecDeque<u64>,
    now_ms: u64,
    open: usize,
}

impl Provider {
    fn admits(&mut self, world: &World, limit: f64, relative_price: f64) -> bool {
        let cost = match world.limiter {
            Limiter::Credits { .. } => relative_price,
            Limiter::Requests { .. } => 1.0,
            Limiter::Clock { seconds } => {
                return self.counts(self.now_ms - self.now_ms % (seconds * 1000), limit * seconds as f64);
            }
            Limiter::Sliding { seconds } => {
                return self.counts(self.now_ms + 1 - seconds * 1000, limit * seconds as f64);
            }
            Limiter::OpenCalls => return (self.open as f64) < (limit * world.latency_ms / 1e3).round(),
        };
        let admitted = limit > 0.0 && self.tokens >= cost;
        self.tokens -= if admitted { cost } else { 0.0 };
        admitted
    }

    fn counts(&mut self, from_ms: u64, most: f64) -> bool {
        while self.accepted_ms.front().is_some_and(|&at_ms| at_ms < from_ms) {
            self.accepted_ms.pop_front();
        }
        let admitted = (self.accepted_ms.len() as f64) < most.round();
        self.accepted_ms.extend(admitted.then_some(self.now_ms));
        admitted
    }

    fn pass_a_millisecond(&mut self, limiter: Limiter, limit: f64) {
        self.now_ms += 1;
        if let Limiter::Credits { burst_seconds } | Limiter::Requests { burst_seconds } = limiter {
            self.tokens = (self.tokens + limit / 1e3).min(limit * burst_seconds);
        }
    }
}

impl World {
    pub fn new(limit: f64, ceiling_over_limit: f64, prices: &'static [f64]) -> Self {
        Self {
            seconds: 300,
            seed: 1,
            limiter: Limiter::Credits { burst_seconds: 1.0 },
            limit,
            limit_factor: |_| 1.0,
            latency_ms: 50.0,
            jitter_ms: 10,
            retry_after_ms: 0,
            twenty_throttles_after: None,
            prices,
            demand: |_| 1e9,
            ceiling: limit * ceiling_over_limit * mean(prices),
            burst: None,
            requests_per_second: 1e9,
            concurrency: 1024,
            sample_ms: 50,
        }
    }

    pub fn run(&self) -> Outcome {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let (mean_price, dearest) = (mean(self.prices), self.prices.iter().copied().fold(0.0, f64::max));
        let mut outcome =
            Outcome { seconds: vec![Second::default(); self.seconds], mean_price, history: vec![] };
        let now_ms = random.u64(60_000..120_000);
        let mut provider = Provider { tokens: f64::MAX, accepted_ms: VecDeque::new(), now_ms, open: 0 };
        let mut controller = Controller::new(self.ceiling);
        let mut totals = Sample::default();
        let mut rates = controller.observe(totals, self.ceiling);
        let (mut tokens, mut request_tokens, mut tasks) = (f64::MAX, f64::MAX, 0.0);
        let (mut sample_at_ms, mut cut_at_ms, mut awaiting_cut, mut twenty_at_ms) = (0, 0, false, 0);
        let mut wake_at_ms = 0;
        // When each reply arrives, when its call was sent, its price's index, and whether it is a throttle.
        let mut replies = BinaryHeap::<Reverse<(u64, u64, usize, bool)>>::new();

        for ms in 1..self.seconds as u64 * 1000 {
            let now = ms as f64 / 1e3;
            totals.now_us = ms * 1000;
            let limit = self.limit * (self.limit_factor)(now);
            provider.pass_a_millisecond(self.limiter, limit);

            while let Some(&Reverse((_, sent_ms, index, throttled))) = replies.peek().filter(|r| r.0.0 <= ms)
            {
                replies.pop();
                if !throttled {
                    provider.open -= 1;
                    continue;
                }
                totals.throttled_calls += 1;
                totals.throttled_credits += self.prices[index];
                if self.retry_after_ms > 0 {
                    totals.hold_until_us = (ms + self.retry_after_ms) * 1000;
                }
                if sent_ms > cut_at_ms {
                    totals.throttled_sent_at_us = totals.throttled_sent_at_us.max(sent_ms * 1000);
                    (tokens, awaiting_cut) = (0.0, true);
                }
            }

            let holding = totals.now_us < totals.hold_until_us;
            let held = awaiting_cut || holding || ms < wake_at_ms;
            if ms >= wake_at_ms {
                wake_at_ms = ms + random.u64(0..=self.jitter_ms);
            }
            if !holding {
                let (rate, demand) = (rates.credits_per_second, (self.demand)(now));
                let requests = self.requests_per_second * rates.request_share;
                let unset_burst = if totals.sent_calls == 0 { dearest } else { 3.0 * dearest };
                tokens = (tokens + rate / 1e3).min(self.burst.unwrap_or(unset_burst.max(rate / 20.0)));
                request_tokens = (request_tokens + requests / 1e3).min(1.0 + requests / 20.0);
                tasks = f64::min(tasks + demand / 1e3, demand.ceil());
            }
            while !held && tasks >= 1.0 && request_tokens >= 1.0 && replies.len() < self.concurrency {
                let index = totals.sent_calls as usize % self.prices.len();
                let price = self.prices[index];
                if tokens < price {
                    break;
                }
                (tokens, request_tokens, tasks) = (tokens - price, request_tokens - 1.0, tasks - 1.0);
                let nth = self.twenty_throttles_after.and_then(|n| totals.sent_calls.checked_sub(n));
                let (throttled, reply_ms) = match nth {
                    Some(nth @ 0..20) => {
                        twenty_at_ms = if nth == 0 { ms } else { twenty_at_ms };
                        (true, twenty_at_ms + 340 + 40 * nth)
                    }
                    _ => (
                        !provider.admits(self, limit, price / mean_price),
                        ms + (self.latency_ms * (0.75 + random.f64() / 2.0)) as u64,
                    ),
                };
                replies.push(Reverse((reply_ms, ms, index, throttled)));
                totals.sent_calls += 1;
                totals.sent_credits += price;
                let second = &mut outcome.seconds[ms as usize / 1000];
                second.calls += 1.0;
                if throttled {
                    second.throttled += 1.0;
                } else {
                    second.served_credits += price;
                    provider.open += 1;
                }
            }

            if ms >= sample_at_ms {
                sample_at_ms = ms + self.sample_ms + random.u64(0..5);
                rates = controller.observe(totals, self.ceiling);
                outcome.history.push((now, rates));
                if awaiting_cut {
                    (cut_at_ms, awaiting_cut, tokens) = (ms, false, 0.0);
                }
            }
        }
        outcome
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
