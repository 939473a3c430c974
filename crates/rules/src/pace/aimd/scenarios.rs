//! The controller against simulated providers.

use super::simulation::{Limiter, World};

const FLAT: &[f64] = &[1.0];
const MIXED: &[f64] = &[1.0, 1.0, 2.0, 3.0];
const REQUESTS: Limiter = Limiter::Requests { burst_seconds: 1.0 };
const CLOCK_SECOND: Limiter = Limiter::Clock { seconds: 1 };
const BY_THE_SECOND: [Limiter; 3] =
    [Limiter::Credits { burst_seconds: 0.5 }, CLOCK_SECOND, Limiter::Sliding { seconds: 1 }];

/// What the limit is multiplied by at each time.
type Factor = fn(f64) -> f64;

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
    let case = format!("limit {limit}, {:?}, seed {}", world.limiter, world.seed);
    assert!(used >= least_used, "{case}: used {used:.4} of the limit");
    assert!(throttled <= most_throttled, "{case}: {throttled:.5} throttled");
}

#[test]
fn finds_a_hidden_limit_within_seconds() {
    let demands: [fn(f64) -> f64; 3] =
        [|_| 1e9, |at| if at < 1.0 { 0.0 } else { 1e9 }, |at| if at < 4.0 { 0.0 } else { 1e9 }];
    for (seed, demand) in (0..12).zip(demands.into_iter().cycle()) {
        // 150 credits a second, under a ceiling of 600.
        let world = World {
            seconds: 45,
            seed,
            demand,
            limiter: bucket(0.2),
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
    let history = world.run().history;
    let lowest = history.iter().map(|(_, rates)| rates.credits_per_second).fold(f64::MAX, f64::min);
    assert_eq!(lowest, 100.0);
    assert!(history.iter().all(|(at, rates)| *at < 5.0 || rates.credits_per_second >= 180.0));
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
        for limiter in [bucket(0.2), bucket(1.0), CLOCK_SECOND] {
            check(World { limiter, latency_ms: 300.0, ..World::new(limit, 4.0, FLAT) }, 10, 0.95, 0.0015);
        }
    }
}

#[test]
fn five_minutes_at_a_counter_of_clock_seconds() {
    for seed in 0..3 {
        let world = |limit, prices| World { seed, limiter: CLOCK_SECOND, ..World::new(limit, 2.0, prices) };
        check(world(15.0, FLAT), 0, 0.94, 0.0025);
        check(world(500.0, MIXED), 0, 0.94, 0.002);
        // Paced by credits, a second of cheap calls holds one more than a second of dear ones.
        check(world(15.0, MIXED), 0, 0.89, 0.004);
    }
}

#[test]
fn every_way_of_counting_by_the_second_is_used_alike() {
    for limiter in BY_THE_SECOND {
        for (seed, limit, latency_ms) in [(1, 30.0, 20.0), (2, 50.0, 100.0), (3, 300.0, 300.0)] {
            let world = World { seconds: 180, seed, limiter, latency_ms, ..World::new(limit, 4.0, FLAT) };
            check(world, 30, 0.95, 0.002);
        }
    }
}

#[test]
fn a_raised_or_lifted_limit_is_used_within_forty_seconds() {
    // Three moments, which fall in different parts of the round of rest and probe.
    let raises: [(usize, Factor); 3] = [
        (50, |at| if at < 50.0 { 1.0 } else { 2.5 }),
        (59, |at| if at < 59.0 { 1.0 } else { 6.0 }),
        (68, |at| if at < 68.0 { 1.0 } else { 1000.0 }),
    ];
    for limiter in BY_THE_SECOND {
        for (at, limit_factor) in raises {
            let world = World { seconds: at + 45, limiter, limit_factor, ..World::new(30.0, 10.0, FLAT) };
            let most = world.ceiling.min(world.limit * limit_factor(at as f64));
            let used = world.run().served(at + 40, at + 45) / most;
            assert!(used >= 0.8, "{limiter:?}, raised at {at} s: used {used:.3}");
        }
    }
}

#[test]
fn a_limit_by_the_minute_is_learned_in_two() {
    for limiter in [Limiter::Clock { seconds: 60 }, Limiter::Sliding { seconds: 60 }] {
        for (seed, limit, over) in [(1, 1.0, 10.0), (2, 1.0, 2.0), (3, 5.0, 1.2), (4, 50.0, 5.0)] {
            let world =
                World { seconds: 240, seed, limiter, concurrency: 64, ..World::new(limit, over, FLAT) };
            check(world, 120, 0.85, 0.05);
        }
    }
}

#[test]
fn an_outage_is_not_taken_for_a_limit_by_the_minute() {
    let outages: [(usize, Factor); 2] = [
        (25, |at| if (10.0..25.0).contains(&at) { 0.0 } else { 2.0 }),
        (150, |at| if (130.0..150.0).contains(&at) { 0.0 } else { 2.0 }),
    ];
    for (end, limit_factor) in outages {
        let outcome = World { seconds: end + 30, limit_factor, ..World::new(50.0, 1.0, FLAT) }.run();
        let served = outcome.served(end + 10, end + 30);
        assert!(served > 45.0, "{served} a second after the outage that ended at {end} s");
    }
}

#[test]
fn two_calls_a_second() {
    for limiter in [bucket(1.0), REQUESTS, CLOCK_SECOND] {
        check(World { limiter, latency_ms: 300.0, ..World::new(2.0, 2.5, FLAT) }, 30, 0.88, 0.015);
    }
}

#[test]
fn a_limit_that_counts_requests_while_prices_vary() {
    for (limit, most_throttled) in [(15.0, 0.003), (500.0, 0.002)] {
        check(World { limiter: REQUESTS, ..World::new(limit, 3.0, MIXED) }, 0, 0.95, most_throttled);
    }
}

#[test]
fn a_limit_that_counts_open_calls() {
    // Latencies vary, and a rate that fills every slot on average overflows them half of the time.
    for (limit, latency_ms, least_used, most_throttled) in
        [(2.0, 1000.0, 0.7, 0.03), (15.0, 600.0, 0.75, 0.005), (500.0, 200.0, 0.85, 0.002)]
    {
        let world = World { limiter: Limiter::OpenCalls, latency_ms, ..World::new(limit, 4.0, FLAT) };
        check(world, 30, least_used, most_throttled);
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
    for (limit, least_used, most_throttled) in [(2.0, 0.8, 0.03), (15.0, 0.95, 0.006), (500.0, 0.95, 0.002)] {
        let world = World::new(limit, 4.0, FLAT);
        let falls = World { limit_factor: |at| if at < 100.0 { 1.0 } else { 0.5 }, ..world };
        check(falls, 110, least_used, most_throttled);
        let rises = World { seconds: 430, limit_factor: |at| if at < 100.0 { 1.0 } else { 3.0 }, ..world };
        check(rises, 310, least_used, most_throttled);
    }
}

#[test]
fn endless_throttling_meets_a_floor_and_recovery_takes_seconds() {
    for (limit, latency_ms) in [(2.0, 300.0), (15.0, 20.0), (500.0, 20.0), (500.0, 300.0)] {
        let limit_factor = |at| if (30.0..90.0).contains(&at) { 0.0 } else { 1.0 };
        let outcome = World { seconds: 120, limit_factor, latency_ms, ..World::new(limit, 2.0, FLAT) }.run();
        let (tries, served) = (outcome.throttles(50, 90), outcome.served(102, 120) / limit);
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
