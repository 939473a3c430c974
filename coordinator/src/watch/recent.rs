//! Keeping the recent rates of calls and of spending in Redis, where `status` finds them.

use std::collections::VecDeque;

use creditfleet_rules::pace::recent::{Spending, Traffic};
use creditfleet_store::overview::{RECENT_CALLS, SPENDING};
use creditfleet_store::state::State;

use crate::term::{Duty, Term};

const EVERY_US: u64 = 1_000_000;
const SECONDS_AVERAGED: usize = 10;

pub fn traffic(state: &State) -> Traffic {
    Traffic {
        at_us: state.now,
        calls: state.answered_calls,
        throttled: state.throttled_calls,
        latency_us: state.latency_total,
    }
}

pub async fn run(term: &Term) -> Duty {
    let mut spending: Spending = term.store.kept(SPENDING).await?;
    let (mut state, mut recent, mut kept) = (term.state(), VecDeque::new(), None);
    loop {
        recent.push_front(traffic(&state));
        recent.truncate(SECONDS_AVERAGED + 1);
        let calls = recent[0].since(&recent[recent.len() - 1]);
        if kept.replace(calls) != Some(calls) {
            term.leader.set_bookmark(RECENT_CALLS, &serde_json::json!(calls).to_string()).await?;
        }
        if spending.record(state.now, state.booked, term.config().alerts.lead_time) {
            term.leader.set_bookmark(SPENDING, &serde_json::json!(spending).to_string()).await?;
        }
        let next_at = state.now + EVERY_US;
        state = term.until(|state| state.now >= next_at).await;
    }
}
