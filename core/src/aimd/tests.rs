use super::simulation::{Limiter, World};
use super::{Allowance, Controller, Sample};

const FLAT: &[f64] = &[1.0];
const MIXED: &[f64] = &[1.0, 1.0, 2.0, 3.0];

fn bucket(burst_seconds: f64) -> Limiter {
    Limiter::Credits { burst_seconds }
}

/// Checks the share of the limit that was used, and of calls that were throttled, from `from` to the end.
#[track_caller]
fn check(world: World, from: usize, least_used: f64, most_throttled: f64) {
    let outcome = world.run();
    let limit = world.limit * (world.limit_factor)(from as f64);
    let used = outcome.served(from, world.seconds) / limit;
    let throttled = outcome.throttled_share(from, world.seconds);
    println!("FIG {} {used:.3}/{least_used} {throttled:.4}/{most_throttled}", std::panic::Location::caller().line());
    assert!(used >= least_used && throttled < most_throttled, "used {used}, throttled {throttled}: {world:?}");
}

#[test]
fn finds_a_hidden_limit_within_seconds() {
    for seed in 0..8 {
        let world = World {
            seconds: 45,
            seed,
            limiter: bucket(0.2),
            limit: 150.0 / 1.75,
            latency_ms: 22.0,
            burst: Some(12.0),
            concurrency: 32,
            ..World::new(150.0 / 1.75, 4.0, MIXED)
        };
        check(world, 15, 0.94, 0.003);
        check(World { retry_after_ms: 1000, ..world }, 15, 0.88, 0.003);
    }
}

#[test]
fn many_throttles_make_one_cut() {
    let world = World {
        seconds: 10,
        latency_ms: 22.0,
        twenty_throttles_after: Some(600),
        ceiling: 200.0,
        burst: Some(10.0),
        concurrency: 64,
        ..World::new(1e6, 1.0, FLAT)
    };
    let allowances = world.run().allowances;
    let lowest = allowances.iter().map(|(_, allowance)| allowance.credits_per_second).fold(f64::MAX, f64::min);
    assert_eq!(lowest, 100.0);
    assert!(allowances.iter().all(|(at, allowance)| *at < 5.0 || allowance.credits_per_second >= 180.0));
}

#[test]
fn five_minutes_at_a_token_bucket_start_included() {
    for (seed, burst_seconds) in [(1, 0.2), (2, 0.5), (3, 1.0), (4, 3.0)] {
        // What is sent before the first throttle comes back is lost whatever the law, so a slow fleet can
        // only meet the mark from a high ceiling where replies are quick.
        for (limit, over, latency_ms, prices) in [
            (15.0, 2.0, 20.0, FLAT),
            (15.0, 4.0, 20.0, MIXED),
            (15.0, 2.0, 100.0, MIXED),
            (500.0, 4.0, 100.0, FLAT),
            (500.0, 2.0, 300.0, MIXED),
        ] {
            let limiter = bucket(burst_seconds);
            check(World { seed, limiter, latency_ms, ..World::new(limit, over, prices) }, 0, 0.95, 0.002);
        }
    }
}

#[test]
fn slow_replies_and_a_high_ceiling_cost_only_the_start() {
    for limit in [15.0, 500.0] {
        for limiter in [bucket(0.2), bucket(1.0), Limiter::ClockSecond] {
            check(World { limiter, latency_ms: 300.0, ..World::new(limit, 4.0, FLAT) }, 10, 0.95, 0.0015);
        }
    }
}

#[test]
fn five_minutes_at_a_counter_of_clock_seconds() {
    for seed in 0..3 {
        let world = |limit, prices| World { seed, limiter: Limiter::ClockSecond, ..World::new(limit, 2.0, prices) };
        check(world(15.0, FLAT), 0, 0.94, 0.0025);
        check(world(500.0, MIXED), 0, 0.94, 0.002);
        // Paced by credits, a second of cheap calls holds one more than a second of dear ones.
        check(world(15.0, MIXED), 0, 0.89, 0.004);
    }
}

#[test]
fn two_calls_a_second() {
    for limiter in [bucket(1.0), Limiter::Requests { burst_seconds: 1.0 }, Limiter::ClockSecond] {
        check(World { limiter, latency_ms: 300.0, ..World::new(2.0, 2.5, FLAT) }, 30, 0.9, 0.015);
    }
}

#[test]
fn a_limit_that_counts_requests_or_open_calls() {
    let limiter = Limiter::Requests { burst_seconds: 0.5 };
    check(World { limiter, ..World::new(50.0, 3.0, MIXED) }, 0, 0.95, 0.002);

    // Ten open calls of 200 ms carry at most 50 a second.
    let open = World { limiter: Limiter::OpenCalls, limit: 10.0, latency_ms: 200.0, ..World::new(50.0, 4.0, FLAT) };
    for concurrency in [16, 1024] {
        let outcome = World { concurrency, ..open }.run();
        let (served, throttled) = (outcome.served(10, 300), outcome.throttled_share(10, 300));
        println!("FIG open {served} {throttled}");
        assert!(served > 38.0 && throttled < 0.003, "{served} a second, {throttled} throttled");
    }
}

#[test]
fn a_ceiling_far_above_what_is_sent() {
    let world = World::new(15.0, 500.0, MIXED);
    check(World { requests_per_second: 20.0, ..world }, 0, 0.95, 0.003);
    check(World { concurrency: 4, latency_ms: 200.0, ..world }, 0, 0.95, 0.003);
    check(World { concurrency: 32, ..world }, 20, 0.95, 0.002);
}

#[test]
fn follows_a_limit_that_falls_or_rises() {
    for limit in [15.0, 200.0] {
        let world = World::new(limit, 4.0, FLAT);
        check(World { limit_factor: |at| if at < 100.0 { 1.0 } else { 0.3 }, ..world }, 110, 0.95, 0.006);
        let rises = World { seconds: 400, limit_factor: |at| if at < 100.0 { 1.0 } else { 3.0 }, ..world };
        check(rises, 280, 0.95, 0.002);
    }
}

#[test]
fn endless_throttling_meets_a_floor_and_recovery_takes_seconds() {
    for (limit, latency_ms) in [(2.0, 300.0), (15.0, 20.0), (500.0, 20.0), (500.0, 300.0)] {
        let limit_factor = |at| if (30.0..90.0).contains(&at) { 0.0 } else { 1.0 };
        let outcome = World { seconds: 120, limit_factor, latency_ms, ..World::new(limit, 2.0, FLAT) }.run();
        let (tries, served) = (outcome.throttles(50, 90), outcome.served(102, 120) / limit);
        println!("FIG endless {tries} {served} {}", outcome.served(96,102)/limit);
        assert!((4.0..=80.0).contains(&tries), "{tries} calls in 40 s at {limit}");
        assert!(served > 0.8, "{served} of {limit}");
    }
}

#[test]
fn idle_and_light_times_teach_nothing() {
    let world = World { seconds: 240, ..World::new(100.0, 4.0, FLAT) };
    let demands: [fn(f64) -> f64; 2] = [
        |at| if (30.0..200.0).contains(&at) { 0.0 } else { 1e9 },
        |at| if (30.0..200.0).contains(&at) { 5.0 } else { 1e9 },
    ];
    for demand in demands {
        check(World { demand, ..world }, 200, 0.95, 0.002);
    }
    // Stray throttles while there is little to do.
    let stray = World {
        demand: |at| if at < 200.0 { 2.0 } else { 1e9 },
        limit_factor: |at| if at < 190.0 && at % 60.0 > 59.0 { 0.0 } else { 1.0 },
        ..world
    };
    check(stray, 200, 0.9, 0.02);
}

#[test]
fn late_samples() {
    for limit in [15.0, 500.0] {
        check(World { sample_ms: 250, ..World::new(limit, 2.0, MIXED) }, 0, 0.95, 0.0025);
    }
}

/// Drives the controller by hand, with calls of one credit.
struct Bench {
    controller: Controller,
    totals: Sample,
    ceiling: f64,
    allowance: Allowance,
}

impl Bench {
    fn new(rate: f64, ceiling: f64) -> Self {
        let totals = Sample { now_us: 9_000_000, throttled_sent_at_us: 8_999_999, ..Sample::default() };
        let mut controller = Controller::new(rate);
        let allowance = controller.observe(totals, ceiling);
        Self { controller, totals, ceiling, allowance }
    }

    /// Sends at most `demand` a second, and returns the rate allowed at the end.
    fn pass(&mut self, ms: u64, demand: f64) -> f64 {
        for _ in 0..ms / 50 {
            self.totals.now_us += 50_000;
            self.totals.sent_credits += demand.min(self.allowance.credits_per_second) / 20.0;
            self.totals.sent_calls = self.totals.sent_credits as u64;
            self.allowance = self.controller.observe(self.totals, self.ceiling);
        }
        self.allowance.credits_per_second
    }

    fn throttle(&mut self, demand: f64) -> Allowance {
        self.totals.throttled_calls += 1;
        self.totals.throttled_credits += 1.0;
        self.totals.throttled_sent_at_us = self.totals.now_us + 1;
        self.pass(50, demand);
        self.allowance
    }

    /// Just cut from a ceiling of 100.
    fn cut() -> Self {
        let mut bench = Self::new(100.0, 100.0);
        assert_eq!(bench.pass(2000, 1e9), 100.0);
        assert_eq!(bench.throttle(1e9), Allowance { credits_per_second: 50.0, request_share: 0.5 });
        bench
    }
}

#[test]
fn climbs_in_tenths_once_retry_after_is_over() {
    let mut bench = Bench::cut();
    bench.totals.hold_until_us = bench.totals.now_us + 5_000_000;
    assert_eq!(bench.pass(5050, 0.0), 50.0);
    assert_eq!([(); 4].map(|()| bench.pass(250, 1e9).round()), [60.0, 70.0, 80.0, 90.0]);
    assert_eq!(bench.allowance.request_share, 1.0);
}

#[test]
fn halves_what_was_sent_but_not_the_request_share_with_it() {
    let mut bench = Bench::new(10_000.0, 10_000.0);
    bench.pass(2000, 40.0);
    let allowance = bench.throttle(40.0);
    assert!((allowance.credits_per_second - 20.0).abs() < 1e-6 && allowance.request_share == 0.5);
    bench.pass(1500, 40.0);
    assert_eq!(bench.allowance.request_share, 1.0);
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
    assert_eq!(bench.allowance, Allowance { credits_per_second: 5.0, request_share: 1.0 });
    assert_eq!(bench.pass(6000, 1e9), 500.0);
    assert_eq!(Bench::new(900.0, 500.0).allowance.credits_per_second, 500.0);
}

#[test]
fn a_wiped_redis_or_an_earlier_clock_changes_nothing() {
    let mut bench = Bench::cut();
    let before = bench.pass(2000, 1e9);
    bench.totals = Sample { now_us: 1_000_000, ..Sample::default() };
    assert!((bench.pass(500, 1e9) - before).abs() < 1.0);
    assert!((bench.throttle(1e9).credits_per_second - before / 2.0).abs() < 1.0);
}
