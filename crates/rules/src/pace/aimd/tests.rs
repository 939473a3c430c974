//! The law's steps, one at a time.

use super::{Controller, Rates, Sample};

/// Drives the controller by hand, with calls of one credit.
struct Bench {
    controller: Controller,
    totals: Sample,
    ceiling: f64,
    rates: Rates,
}

impl Bench {
    fn new(rate: f64, ceiling: f64) -> Self {
        let totals = Sample { now_us: 9_000_000, throttled_sent_at_us: 8_999_999, ..Sample::default() };
        let mut controller = Controller::new(rate);
        let rates = controller.observe(totals, ceiling);
        Self { controller, totals, ceiling, rates }
    }

    /// Sends at most `demand` a second, and returns the rate allowed at the end.
    fn pass(&mut self, ms: u64, demand: f64) -> f64 {
        for _ in 0..ms / 50 {
            self.totals.now_us += 50_000;
            self.totals.sent_credits += demand.min(self.rates.credits_per_second) / 20.0;
            self.totals.sent_calls = self.totals.sent_credits as u64;
            self.rates = self.controller.observe(self.totals, self.ceiling);
        }
        self.rates.credits_per_second
    }

    fn throttle(&mut self, demand: f64) -> Rates {
        self.totals.throttled_calls += 1;
        self.totals.throttled_credits += 1.0;
        self.totals.throttled_sent_at_us = self.totals.now_us + 1;
        self.pass(50, demand);
        self.rates
    }

    /// Just cut from a ceiling of 100.
    fn cut() -> Self {
        let mut bench = Self::new(100.0, 100.0);
        assert_eq!(bench.pass(2000, 1e9), 100.0);
        assert_eq!(bench.throttle(1e9), Rates { credits_per_second: 50.0, request_share: 0.5 });
        bench
    }
}

#[test]
fn climbs_in_tenths_once_retry_after_is_over() {
    let mut bench = Bench::cut();
    bench.totals.hold_until_us = bench.totals.now_us + 5_000_000;
    assert_eq!(bench.pass(5050, 0.0), 50.0);
    assert_eq!([(); 4].map(|()| bench.pass(250, 1e9).round()), [60.0, 70.0, 80.0, 90.0]);
    assert_eq!(bench.rates.request_share, 1.0);
}

#[test]
fn a_measured_limit_is_cut_gently_and_throttles_in_a_row_leave_it_as_it_is() {
    let mut bench = Bench::cut();
    bench.pass(5000, 1e9);
    let gentle = bench.throttle(1e9).credits_per_second;
    assert!((75.0..90.0).contains(&gentle), "{gentle}");
    assert_eq!([(); 2].map(|()| bench.throttle(1e9).credits_per_second), [gentle / 2.0, gentle / 4.0]);
    assert!(bench.pass(2500, 1e9) > 88.0);
}

#[test]
fn the_rate_stays_down_until_a_call_has_passed_or_for_ten_seconds() {
    let mut bench = Bench::cut();
    assert_eq!(bench.pass(5000, 0.0), 50.0);
    assert!(bench.pass(1500, 1e9) >= 90.0);
    assert_eq!(Bench::cut().pass(12_000, 0.0), 90.0);
}

#[test]
fn halves_what_was_sent_but_not_the_request_share_with_it() {
    let mut bench = Bench::new(10_000.0, 10_000.0);
    bench.pass(2000, 40.0);
    let rates = bench.throttle(40.0);
    assert!((rates.credits_per_second - 20.0).abs() < 1e-6 && rates.request_share == 0.5);
    bench.pass(1500, 40.0);
    assert_eq!(bench.rates.request_share, 1.0);
}

#[test]
fn a_ceiling_bites_at_once_and_yields_to_a_remembered_limit() {
    let mut free = Bench::new(100.0, 100.0);
    for ceiling in [10.0, 300.0] {
        free.ceiling = ceiling;
        assert_eq!(free.pass(50, 1e9), ceiling);
    }
    let mut throttled = Bench::cut();
    for (ceiling, rate) in [(10.0, 10.0), (300.0, 90.0), (900.0, 90.0)] {
        throttled.ceiling = ceiling;
        assert_eq!(throttled.pass(50, 1e9).round(), rate);
    }
    let mut recovered = Bench::cut();
    assert_eq!(recovered.pass(30_000, 1e9), 100.0);
    recovered.ceiling = 300.0;
    assert_eq!(recovered.pass(50, 1e9), 300.0);
}

#[test]
fn an_old_throttle_is_forgotten() {
    let mut bench = Bench::cut();
    assert!(bench.pass(500_000, 0.0) < 91.0);
    assert_eq!(bench.pass(101_000, 0.0), 100.0);
}

#[test]
fn a_new_leader_starts_from_the_rate_it_finds_and_does_not_crawl() {
    let mut bench = Bench::new(5.0, 500.0);
    assert_eq!(bench.rates, Rates { credits_per_second: 5.0, request_share: 1.0 });
    assert_eq!(bench.pass(6000, 1e9), 500.0);
    assert_eq!(Bench::new(900.0, 500.0).rates.credits_per_second, 500.0);
}

#[test]
fn a_wiped_redis_or_an_earlier_clock_changes_nothing() {
    let mut bench = Bench::cut();
    let before = bench.pass(2000, 1e9);
    bench.totals = Sample { now_us: 1_000_000, ..Sample::default() };
    assert!((bench.pass(500, 1e9) - before).abs() < 1.0);
    assert!((0.5..0.93).contains(&(bench.throttle(1e9).credits_per_second / before)));
}
