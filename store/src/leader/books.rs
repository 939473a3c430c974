//! The balance, reconciliation windows, and what SQL has stored.

use creditfleet_core::Credits;
use creditfleet_core::lag::{Disturbance, Reading, Totals};
use creditfleet_core::reconcile::Closing;
use creditfleet_core::record::{Figures, Window};
use jiff::civil::Date;

use super::Leader;
use crate::Result;
use crate::state::{DISTURBANCES, State};

/// A reading of the balance, and what the coordinator makes of it.
#[derive(Clone, Copy, Debug)]
pub struct Observed {
    pub reading: Reading,
    pub expiring_counts: bool,
    /// The totals one billing lag before the reading.
    pub aged: Totals,
    pub disturbance: Option<Disturbance>,
}

/// How far SQL has come.
#[derive(Clone, Copy, Debug)]
pub struct Stored<'a> {
    pub journal: &'a str,
    pub results: &'a str,
    /// The running totals of that journal entry.
    pub written_bytes: u64,
    pub failed: u64,
    /// The dead letters in SQL.
    pub dead: u64,
}

impl Leader {
    /// Opens the books of a new or wiped Redis. Unknown charges cannot be settled any more, so they are assumed.
    pub async fn restore(&self, figures: Figures, dead: u64, spent: &[(Date, Credits)]) -> Result<()> {
        let Figures { confirmed, unknown, reconciled, assumed, unexplained } = figures;
        let mut script = self.script("restore");
        script.add((&[confirmed, reconciled, assumed + unknown, unexplained].map(Credits::micros), dead));
        spent.iter().for_each(|(day, credits)| script.add((day.to_string(), credits.micros())));
        script.run().await
    }

    pub async fn record_balance(&self, observed: &Observed) -> Result<()> {
        let Observed { reading: Reading { balance, booked, confirmed, unseen }, aged, .. } = *observed;
        let expires_at = balance.expires_at.map_or(0, |at| at.as_microsecond());
        let mut script = self.script("balance");
        script.add((
            balance.permanent.micros(),
            balance.expiring.micros(),
            expires_at,
            observed.expiring_counts,
        ));
        script.add(&[unseen, booked, confirmed, aged.confirmed, aged.exposure].map(Credits::micros));
        script.with(DISTURBANCES.iter().position(|&known| known == observed.disturbance)).run().await
    }

    /// Pauses the fleet for an empty account, or resumes it.
    pub async fn set_empty(&self, empty: bool) -> Result<()> {
        self.script("account").with(empty).run().await
    }

    /// Closes a window that was worked out from `state`, and with it the unknown charges booked until
    /// `closed_at`. False if the books have changed under it.
    pub async fn reconcile(
        &self,
        state: &State,
        closing: &Closing,
        closed_at: u64,
        window: Option<&Window>,
    ) -> Result<bool> {
        let (before, after) = (state.figures(), closing.figures);
        let changes = [
            before.unknown - after.unknown,
            after.reconciled - before.reconciled,
            after.assumed - before.assumed,
            after.unexplained - before.unexplained,
            closing.blur,
            closing.reconciled_floor,
        ];
        // That it always moves is what makes a repeat of this call stale.
        let closed_at = closed_at.max(state.closed_at + 1);
        let mut script = self.script("reconcile").with((state.late, state.closed_at, closed_at));
        script.add(&changes.map(Credits::micros));
        script.add(window.and_then(|window| serde_json::to_string(window).ok()).unwrap_or_default());
        if let Some(base) = closing.new_baseline {
            script.add((
                state.now,
                &[base.balance, base.confirmed, base.slack, base.overlap].map(Credits::micros),
            ));
        }
        Ok(script.tag().await? == "ok")
    }

    pub async fn stored(&self, stored: Stored<'_>) -> Result<()> {
        let Stored { journal, results, written_bytes, failed, dead } = stored;
        self.script("stored").with((journal, results, written_bytes, failed, dead)).run().await
    }

    /// Trims the results stream as far as SQL and users' consumer groups allow.
    pub async fn trim(&self) -> Result<()> {
        while self.script("trim").run().await? {}
        Ok(())
    }
}
