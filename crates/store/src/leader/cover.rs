//! Keeping the reservations of admitted work up to date.

use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_model::task::Priority;
use creditfleet_rules::money::cover::{Need, Standing, Transfer};

use super::Leader;
use crate::Result;
use crate::wire::{Again, received, requests};

requests! {
    "cover" CoverJob<'a> { job: &'a str, cursor: &'a str, repriced: u64 } -> Covered;
    "end_repricing" EndRound { repriced: u64 } -> ();
    "transfer" Pass<'a> { from: &'a str, from_priority: u8, to: &'a str, to_priority: u8 } -> Passed;
    "shed" Shed<'a> { job: &'a str } -> Again;
}

received! {
    Covered {
        cursor: String, needs: Vec<CoveredNeed>, is_capped: bool, is_flexible: bool, short_for: u64,
        is_stalled: bool, can_go_on: bool, has_open_calls: bool, is_bounded: bool, has_reserved: bool,
    }
    CoveredNeed { is_retry: bool, priority: usize, met: i64, lacking: i64 }
    Passed { credits: i64 }
}

impl Leader {
    /// The jobs whose reservations may not cover their tasks.
    pub async fn short_jobs(&self) -> Result<Vec<String>> {
        self.store.ask("SMEMBERS", self.store.keys().short()).await
    }

    /// The running jobs that may cost less than they have reserved.
    pub async fn bounded_jobs(&self) -> Result<Vec<String>> {
        self.store.ask("SMEMBERS", self.store.keys().bounded()).await
    }

    /// Reserves what the job's waiting tasks cost, as far as it can. `repriced` is the state's.
    pub async fn top_up(&self, job: &str, repriced: u64) -> Result<Standing> {
        let mut covered = self.run(&CoverJob { job, cursor: "0", repriced }).await?;
        while !covered.cursor.is_empty() {
            covered = self.run(&CoverJob { job, cursor: &covered.cursor, repriced }).await?;
        }
        let need = |need: &CoveredNeed| Need {
            priority: Priority::ALL[need.priority],
            is_retry: need.is_retry,
            met: Credits::from_micros(need.met),
            lacking: Credits::from_micros(need.lacking),
        };
        Ok(Standing {
            job: job.into(),
            needs: covered.needs.iter().map(need).collect(),
            is_capped: covered.is_capped,
            is_flexible: covered.is_flexible,
            short_for: Duration::from_micros(covered.short_for),
            is_stalled: covered.is_stalled,
            can_go_on: covered.can_go_on,
            has_open_calls: covered.has_open_calls,
            is_bounded: covered.is_bounded,
            has_reserved: covered.has_reserved,
        })
    }

    /// Ends a round over every job that began when the state's `repriced` was as given.
    pub async fn covered(&self, repriced: u64) -> Result<()> {
        self.run(&EndRound { repriced }).await
    }

    /// Returns the credits that have passed.
    pub async fn transfer(&self, transfer: &Transfer<'_>) -> Result<Credits> {
        let Transfer { from: (from, from_priority), to: (to, to_priority) } = *transfer;
        let request =
            Pass { from, from_priority: from_priority.number(), to, to_priority: to_priority.number() };
        Ok(Credits::from_micros(self.run(&request).await?.credits))
    }

    /// Skips the job's tasks whose turn has come while their credits are still missing.
    pub async fn skip_stalled(&self, job: &str) -> Result<()> {
        while self.run(&Shed { job }).await?.again {}
        Ok(())
    }
}
