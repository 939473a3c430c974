//! What `run`, `submit` and `replay` share.

pub mod dry_run;
pub mod flags;
pub mod follow;
pub mod resume;
pub mod reuse;
pub mod send;
pub mod summary;

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

const QUICKEST_POLL: Duration = Duration::from_millis(5);
const SLOWEST_POLL: Duration = Duration::from_millis(100);

/// Asks Redis until `look` finds something, through any outage.
pub async fn poll<T>(mut look: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let (mut pause, mut was_away) = (QUICKEST_POLL, false);
    loop {
        match look().await {
            Ok(Some(found)) => return Ok(found),
            Ok(None) => was_away = false,
            Err(error) if matches!(error.downcast_ref(), Some(creditfleet_store::Error::Redis(_))) => {
                if !std::mem::replace(&mut was_away, true) {
                    tracing::warn!("{error}; trying again");
                }
            }
            Err(error) => return Err(error),
        }
        sleep(pause).await;
        pause = SLOWEST_POLL.min(pause * 5 / 4);
    }
}
