//! Checking and pricing what arrives in the inbox.

use creditfleet_core::inbox::{Content, Entry};
use creditfleet_store::leader::Stop;
use creditfleet_store::stream::START;

use crate::term::{Duty, Term, is_idle};

/// Bounds on one script's work.
const ENTRIES_A_CALL: usize = 384;
const BYTES_A_CALL: usize = 1 << 20;
/// An entry's size is known only once it is read, so reads start small and grow by this factor.
const GROWTH: usize = 4;

pub async fn run(term: &Term) -> Duty {
    term.balance_tried.cancelled().await;
    let (mut inbox, mut count) = (term.store.tail(term.store.keys().inbox()), 1);
    loop {
        // What has been taken is gone from the inbox, so each read is from its start.
        let read = inbox.read(START, count).await?;
        let (setup, mut bytes) = (term.setup(), 0);
        let fitting = read.into_iter().take_while(|entry| {
            let before = bytes;
            bytes += entry.bytes();
            before < BYTES_A_CALL
        });
        let entries: Vec<_> =
            fitting.map(|entry| Entry::read(entry.id, &entry.fields, &setup.catalog)).collect();
        let most = (entries.len() * GROWTH).clamp(1, ENTRIES_A_CALL);
        count = (entries.len() * BYTES_A_CALL / bytes.max(1)).clamp(1, most);
        if entries.is_empty() {
            continue;
        }

        let (_, stop) = term.leader.intake(&entries).await?;
        if is_idle(&term.state())
            || entries.iter().any(|entry| matches!(entry.content, Content::Start { .. }))
        {
            term.nudge();
        }
        match stop {
            Some(Stop::Balance) => term.fresh_balance().await,
            Some(Stop::Repriced) => term.covered().await,
            Some(Stop::Full) => drop(term.until(|state| !state.results_full()).await),
            Some(Stop::Moved) | None => {}
        }
    }
}
