//! Dropping what is no longer needed: stored results from Redis, and old bodies from SQL.

use std::time::Duration;

use tokio::time::sleep;

use crate::term::{Duty, Term};

/// Bodies outlive `results.retain` by a tenth of it, within these bounds.
const EXPIRY_EVERY: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(60));

pub async fn results(term: &Term) -> Duty {
    loop {
        term.until(|state| state.written_bytes > state.trimmed_bytes + state.keep_bytes).await;
        term.leader.trim().await?;
    }
}

pub async fn bodies(term: &Term) -> Duty {
    loop {
        let retain = term.config().results.retain;
        if let Ok(before) = term.state().time().checked_sub(retain) {
            while term.ledger.expire_bodies(before).await? > 0 {}
        }
        sleep((retain / 10).clamp(EXPIRY_EVERY.0, EXPIRY_EVERY.1)).await;
    }
}
