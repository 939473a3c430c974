//! Jobs whose cost is only bounded: pages, follow-ups, tickets and usage prices, under caps and allowances.
//!
//! | Module | Job |
//! | --- | --- |
//! | `provider` | answers calls, and keeps its own books |
//! | `world` | jobs come and go at random while calls fail, are lost or are late |
//! | `audit` | what must hold once all has ended |
//! | `cases` | single situations that chance seldom brings about |

mod audit;
mod cases;
mod provider;
mod world;

use creditfleet_testkit::Redis;

use self::world::World;
use crate::rig::seeds;

async fn play(is_rough: bool) {
    let redis = Redis::start();
    for seed in seeds(4) {
        println!("seed {seed}");
        let mut world = World::new(&redis, seed, is_rough).await;
        for _ in 0..250 {
            world.step().await;
        }
        world.finish().await;
        audit::each_task_ends_once(&world);
        audit::nothing_is_left(&world, &redis).await;
        if !is_rough {
            audit::no_skipped_task_would_have_fitted(&world);
        }
    }
}

/// Failures are free and no call is lost, so every strict job finishes on what it has reserved.
#[tokio::test]
async fn budgets_are_used_to_the_end_and_never_passed() {
    play(false).await;
}

#[tokio::test]
async fn chains_end_once_whatever_is_billed_lost_late_or_cancelled() {
    play(true).await;
}
