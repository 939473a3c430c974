//! Ending waiting tasks before their turn. A task with no job has no other way to be cancelled or to expire.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;

use crate::session::call::ids_with_no_job;
use crate::wire::{OrFalse, micros, received, requests};
use crate::{Result, Store};

/// A task with no job expires once it has waited this long for its turn.
const LONGEST_WAIT: Duration = Duration::from_secs(7 * 86_400);
/// A task whose call is open when it is cancelled is remembered for longer than any call takes.
const CANCELLED_KEPT_SECONDS: u64 = 3600;
const SEARCHES: usize = 8;
const CALLS_AT_ONCE: usize = 100;

requests! {
    "inspect" Inspect<'a> { job: &'a str, cursor: &'a str } -> Inspected;
    "recall" Recall<'a> {
        lane: OrFalse<&'a str>, cursor: &'a str, last_place: u64, ids: OrFalse<&'a [String]>, reason: &'a str,
    } -> RecalledPage;
    "recall_calls" RecallCalls<'a> { ids: &'a [String], marks_seconds: u64 } -> RecalledCalls;
}

received! {
    Inspected { lanes: Vec<InspectedLane>, cursor: String }
    InspectedLane { name: String, priority: usize, price: i64, endpoint: String, way: String, length: u64, first_place: u64, last_place: u64 }
    RecalledPage { ended: Vec<String>, collecting: Vec<String>, cursor: String, is_full: bool }
    RecalledCalls { ended: Vec<String>, in_flight: Vec<String>, done: usize }
}

/// Which tasks to end, and the reason that their results give.
#[derive(Clone, Copy)]
struct Recalling<'a> {
    ids: Option<&'a [String]>,
    reason: &'a str,
}

/// What became of the tasks with no job that were to be cancelled.
#[derive(Debug, Default)]
pub struct Recalled {
    /// The ids of those that have ended.
    pub cancelled: Vec<String>,
    /// The ids of those whose call is open, or whose ticket is still collected. They buy nothing more.
    pub in_flight: Vec<String>,
    /// Results wait for the database, so not all could be ended.
    pub is_cut_short: bool,
}

impl Store {
    /// A job's lanes, in the order of their names.
    pub(crate) async fn inspect(&self, job: &str) -> Result<Vec<InspectedLane>> {
        let (mut lanes, mut cursor) = (BTreeMap::new(), "0".to_owned());
        loop {
            let page = self.run(&Inspect { job, cursor: &cursor }).await?;
            lanes.extend(page.lanes.into_iter().map(|lane| (lane.name.clone(), lane)));
            if page.cursor == "0" {
                return Ok(lanes.into_values().collect());
            }
            cursor = page.cursor;
        }
    }

    /// Ends tasks at these places of a lane, or with no lane, delayed ones.
    async fn recall(
        &self,
        Recalling { ids, reason }: Recalling<'_>,
        lane: Option<&str>,
        places: RangeInclusive<u64>,
    ) -> Result<Recalled> {
        let (mut recalled, mut cursor) = (Recalled::default(), places.start().to_string());
        while !cursor.is_empty() && !recalled.is_cut_short {
            let (lane, ids, last_place) = (OrFalse(lane), OrFalse(ids), *places.end());
            let page = self.run(&Recall { lane, cursor: &cursor, last_place, ids, reason }).await?;
            recalled.add(Recalled {
                cancelled: page.ended,
                in_flight: page.collecting,
                is_cut_short: page.is_full,
            });
            cursor = page.cursor;
        }
        Ok(recalled)
    }

    /// Cancels those of gateways' calls that have left the inbox, without searching for them.
    pub async fn cancel_calls(&self, mut ids: &[String]) -> Result<Recalled> {
        let mut recalled = Recalled::default();
        while !ids.is_empty() && !recalled.is_cut_short {
            let some = &ids[..ids.len().min(CALLS_AT_ONCE)];
            let page = self.run(&RecallCalls { ids: some, marks_seconds: CANCELLED_KEPT_SECONDS }).await?;
            recalled.add(Recalled {
                cancelled: page.ended,
                in_flight: page.in_flight,
                is_cut_short: page.done == 0,
            });
            ids = &ids[page.done..];
        }
        Ok(recalled)
    }

    /// Cancels the tasks with no job that have these ids, or all that have left the inbox.
    pub async fn cancel_tasks(&self, ids: Option<&[String]>) -> Result<Recalled> {
        let Some(ids) = ids else { return self.cancel_all().await };
        let mut recalled = self.cancel_calls(ids).await?;
        let found: HashSet<_> = recalled.cancelled.iter().chain(&recalled.in_flight).collect();
        let others: Vec<_> = ids.iter().filter(|id| !found.contains(id)).cloned().collect();
        if !others.is_empty() && !recalled.is_cut_short {
            recalled.add(self.cancel_once(Some(&others)).await?);
        }
        Ok(recalled)
    }

    async fn cancel_all(&self) -> Result<Recalled> {
        let mut recalled = self.cancel_once(None).await?;
        // A later page or a follow-up may be made, or placed, in a lane that has just been searched.
        for _ in 1..SEARCHES {
            let left = self.job("").await?;
            if recalled.is_cut_short || !left.bounded || left.open <= recalled.in_flight.len() as u64 {
                break;
            }
            let mut more = self.cancel_once(None).await?;
            more.cancelled.append(&mut recalled.cancelled);
            recalled = more;
        }
        Ok(recalled)
    }

    async fn cancel_once(&self, ids: Option<&[String]>) -> Result<Recalled> {
        // A task that comes back from a call meanwhile ends by these marks. The places are searched in the
        // order in which any other moves: from its delay to a lane, and from there to a call.
        let marked = match ids {
            Some(ids) => ids.to_vec(),
            None => self.ids_in_flight().await?,
        };
        self.mark_cancelled(&marked).await?;
        let (recalling, mut recalled) = (Recalling { ids, reason: "cancelled" }, Recalled::default());
        recalled.add(self.recall(recalling, None, 0..=0).await?);
        for lane in self.inspect("").await? {
            recalled.add(self.recall(recalling, Some(&lane.name), 0..=lane.last_place).await?);
        }
        let mut going_on = BTreeSet::from_iter(self.ids_in_flight().await?);
        going_on.retain(|id| ids.is_none_or(|ids| ids.contains(id)));
        going_on.extend(recalled.in_flight);
        recalled.in_flight = going_on.iter().cloned().collect();
        self.mark_cancelled(&recalled.in_flight).await?;
        for id in marked.iter().filter(|&id| !going_on.contains(id)) {
            self.ask::<()>("DEL", self.keys().cancelled(id)).await?;
        }
        Ok(recalled)
    }

    /// Ends the tasks with no job that have waited too long. `now` is by Redis's clock.
    pub async fn expire_tasks(&self, now: u64) -> Result<()> {
        let recalling = Recalling { ids: None, reason: "expired" };
        let last_place = now.saturating_sub(micros(LONGEST_WAIT));
        for lane in self.inspect("").await?.iter().filter(|lane| lane.first_place <= last_place) {
            self.recall(recalling, Some(&lane.name), 0..=last_place).await?;
        }
        Ok(())
    }

    async fn mark_cancelled(&self, ids: &[String]) -> Result<()> {
        for id in ids {
            self.ask::<()>("SET", (self.keys().cancelled(id), "", "EX", CANCELLED_KEPT_SECONDS)).await?;
        }
        Ok(())
    }

    /// Of the tasks with no job.
    async fn ids_in_flight(&self) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for worker in self.workers().await? {
            for call in self.ask::<Vec<Bytes>>("HVALS", self.keys().calls(&worker.name)).await? {
                ids.extend(ids_with_no_job(&call)?);
            }
        }
        Ok(ids)
    }
}

impl Recalled {
    fn add(&mut self, more: Self) {
        self.is_cut_short |= more.is_cut_short;
        self.cancelled.extend(more.cancelled);
        self.in_flight.extend(more.in_flight);
    }
}
