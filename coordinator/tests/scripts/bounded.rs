//! Jobs whose cost is only bounded: pages, follow-ups, tickets and usage prices, under caps and allowances.
//!
//! | Module | Job |
//! | --- | --- |
//! | `provider` | answers calls, and keeps its own books |
//! | `world` | jobs come and go at random while calls fail, are lost or are late |
//! | `audit` | what must hold once nothing moves, and once all has ended |
//! | `cases` | single situations that chance seldom brings about |

mod audit;
mod cases;
mod provider;
mod world;

use creditfleet_testkit::Redis;

use self::world::World;
use crate::rig::Soak;

/// Returns how many faults there were.
async fn play(redis: &Redis, seed: u64, is_rough: bool) -> u64 {
    let mut world = World::new(redis, seed, is_rough).await;
    for _ in 0..250 {
        world.step().await;
    }
    // Only a strict job that has paid for retries may need another day. A second look at an empty page is one.
    let mut day = 1;
    world.come_to_rest().await;
    while audit::has_jobs_that_rightly_wait(&world).await {
        let has_paid_again = is_rough || !world.provider.looked_twice.is_empty();
        assert!(has_paid_again && day < 8, "strict jobs are left waiting");
        world.begin_another_day();
        day += 1;
        world.come_to_rest().await;
    }
    world.rig.store_answers().await;
    audit::each_task_ends_once(&world);
    audit::nothing_is_left(&world, redis).await;
    // Another day has emptied the books that this goes by.
    if !is_rough && day == 1 {
        audit::no_skipped_task_would_have_fitted(&world);
    }
    world.faults + world.provider.faults
}

async fn soak(is_rough: bool) {
    let (redis, mut soak) = (Redis::start(), Soak::new(4));
    while let Some(seed) = soak.next_seed() {
        soak.faults += play(&redis, seed, is_rough).await;
    }
}

/// Failures are free and no call is lost, so only a second look can leave a strict job short.
#[tokio::test]
async fn budgets_are_used_to_the_end_and_never_passed() {
    soak(false).await;
}

#[tokio::test]
async fn chains_end_once_whatever_is_billed_lost_late_or_cancelled() {
    soak(true).await;
}

/// With this seed, the job of the most urgent task also has a less urgent one that its cap has stalled.
#[tokio::test]
async fn an_allowance_is_not_passed_back_and_forth() {
    play(&Redis::start(), 115, false).await;
}
