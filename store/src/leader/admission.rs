//! Verdicts on jobs, and keeping the reservations of admitted work up to date.

use std::collections::BTreeMap;
use std::time::Duration;

use creditfleet_core::Credits;
use creditfleet_core::admission::{Decision, Verdict};
use creditfleet_core::plan::Lane;
use creditfleet_core::task::Priority;

use super::Leader;
use crate::job::Job;
use crate::packed::Packed;
use crate::stream::START;
use crate::{Error, Result};

const TASKS_A_READ: u64 = 2000;
const BYTES_A_READ: u64 = 1 << 20;

/// A job's lanes, as a plan needs them.
#[derive(Clone, Debug, Default)]
pub struct JobLanes {
    pub lanes: Vec<Lane>,
    names: Vec<String>,
}

/// How a job's reservation stands against its waiting tasks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cover {
    /// What its first attempts lack.
    pub lacking: Credits,
    /// What its retries without a reservation would cost.
    pub retries_lack: Credits,
    /// Its own `max_credits` is what binds.
    pub capped: bool,
    /// It may be degraded.
    pub flexible: bool,
    pub short_for: Duration,
    /// For each priority the place of its latest waiting task; 0 if there is none.
    pub latest: [u64; 4],
}

impl Leader {
    /// The job that has waited longest for its verdict.
    pub async fn next_starting(&self) -> Result<Option<String>> {
        Ok(self.store.ask::<Vec<String>>("ZRANGE", (self.store.keys().starting(), 0, 0)).await?.pop())
    }

    /// The jobs whose reservations may not cover their tasks.
    pub async fn short_jobs(&self) -> Result<Vec<String>> {
        self.store.ask("SMEMBERS", self.store.keys().short()).await
    }

    pub async fn lanes(&self, job: &str) -> Result<JobLanes> {
        let listed: Vec<redis::Value> = self.store.script("inspect").with(job).run().await?;
        let read = |lane| {
            let (name, count, price): (String, u64, i64) = redis::from_redis_value(lane).ok()?;
            let priority = name.get(..1)?.parse().ok()?;
            Some((name, Lane { priority, price: Credits::from_micros(price), count }))
        };
        let by_name: Option<BTreeMap<_, _>> = listed.into_iter().map(read).collect();
        let (names, lanes) = by_name.ok_or(Error::Unreadable("a lane"))?.into_iter().unzip();
        Ok(JobLanes { lanes, names })
    }

    /// The lane of each task, in order within each priority.
    pub async fn order(&self, job: &Job, found: &JobLanes) -> Result<Vec<u32>> {
        let count = (BYTES_A_READ / job.widest.max(1)).clamp(1, TASKS_A_READ) as usize;
        let (mut order, mut placed) = (Vec::new(), Vec::new());
        for (index, (lane, name)) in (0u32..).zip(found.lanes.iter().zip(&found.names)) {
            if found.lanes.iter().filter(|other| other.priority == lane.priority).count() == 1 {
                order.extend(std::iter::repeat_n(index, lane.count as usize));
                continue;
            }
            let (key, mut after) = (self.store.keys().lane(name), START.to_owned());
            loop {
                let entries = self.store.range(&key, &after, "+", count).await?;
                let Some(last) = entries.last() else { break };
                after = last.id.clone();
                let places =
                    entries.into_iter().filter_map(|mut entry| Packed(entry.fields.pop()?.into()).number());
                placed.extend(places.map(|place| (place, index)));
            }
        }
        placed.sort_unstable();
        order.extend(placed.into_iter().map(|(_, index)| index));
        Ok(order)
    }

    /// Carries out a decision made when the state's `repriced` was as given. `low_runs` is the series'
    /// new count, if that changes. False if the figures have moved since, so that it must be made again.
    pub async fn admit(
        &self,
        job: &str,
        found: &JobLanes,
        decision: &Decision,
        repriced: u64,
        low_runs: Option<u64>,
    ) -> Result<bool> {
        let verdict = match decision.verdict {
            Verdict::Admitted => "admitted",
            Verdict::Degraded => "degraded",
            Verdict::Refused => "budget",
        };
        let mut script =
            self.script("admit").with((job, verdict, &decision.text, repriced, decision.with_expiring));
        script.add((
            decision.plan.spare.micros(),
            low_runs.map_or(-1, |runs| runs as i64),
            &decision.skip_detail,
        ));
        for ((name, lane), kept) in found.names.iter().zip(&found.lanes).zip(&decision.plan.kept) {
            script.add((name, lane.count - kept));
        }
        Ok(script.tag().await? == "ok")
    }

    /// Reserves what the job's waiting tasks cost now, as far as it can.
    pub async fn cover(&self, job: &str) -> Result<Cover> {
        loop {
            let (again, lacking, retries_lack, capped, flexible, short_for, latest): (
                bool,
                i64,
                i64,
                _,
                _,
                _,
                _,
            ) = self.script("cover").with(job).run().await?;
            if !again {
                let (lacking, retries_lack) =
                    (Credits::from_micros(lacking), Credits::from_micros(retries_lack));
                let short_for = Duration::from_micros(short_for);
                return Ok(Cover { lacking, retries_lack, capped, flexible, short_for, latest });
            }
        }
    }

    /// Ends a round of `cover` that began when the state's `repriced` was as given.
    pub async fn covered(&self, repriced: u64) -> Result<()> {
        self.script("covered").with(repriced).run().await
    }

    /// Skips a job's tasks of one priority, latest first, until `wanted` is saved. Returns what was.
    pub async fn shed(
        &self,
        job: &str,
        priority: Priority,
        wanted: Credits,
        retries_only: bool,
    ) -> Result<Credits> {
        let mut saved = Credits::ZERO;
        while saved < wanted {
            let script =
                self.script("shed").with((job, priority.number(), (wanted - saved).micros(), retries_only));
            match script.run().await? {
                0 => break,
                step => saved += Credits::from_micros(step),
            }
        }
        Ok(saved)
    }
}
