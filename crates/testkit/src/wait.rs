//! Waiting on conditions.

use std::time::{Duration, Instant};

/// Far beyond what any condition needs, so that a busy machine fails no test.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_EVERY: Duration = Duration::from_millis(10);

/// Blocks until `condition` holds. Panics after a minute, naming `what` it waited for.
#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}");
        std::thread::sleep(POLL_EVERY);
    }
}

/// [`wait_for`] for async tests. It also gives up on a condition that never returns.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(POLL_EVERY).await;
        }
    };
    assert!(tokio::time::timeout(PATIENCE, polling).await.is_ok(), "waited {PATIENCE:?} for {what}");
}
