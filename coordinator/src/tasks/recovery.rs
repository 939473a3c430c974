//! Finishing what nobody else will: the calls of silent workers, the tasks of jobs that are ending, and
//! tasks with no job that have waited too long.

use crate::term::{Duty, Term};

/// Old ids are forgotten, and old tasks expire, this often.
const SWEEP_EVERY_US: u64 = 60_000_000;

pub async fn workers(term: &Term) -> Duty {
    loop {
        term.until(|state| {
            state.quietest_worker > 0
                && state.now > (state.quietest_worker + state.lease).max(state.grace_until)
        })
        .await;
        tracing::warn!(
            "a worker has been silent for a lease; its calls are given up and their tasks go again"
        );
        term.leader.recover(false).await?;
    }
}

pub async fn jobs(term: &Term) -> Duty {
    let mut routine_at = 0;
    loop {
        while term.leader.sweep().await? {}
        let now = term.state().now;
        if now >= routine_at {
            term.store.expire_tasks(now).await?;
            routine_at = now + SWEEP_EVERY_US;
        }
        term.until(|state| {
            state.sweeping > 0 || state.now >= routine_at || (1..=state.now).contains(&state.next_timer)
        })
        .await;
    }
}
