//! What any process may read or ask of a fleet.

use std::collections::BTreeMap;
use std::sync::Arc;

use redis::{FromRedisValue, ToRedisArgs};
use serde::Deserialize;

use crate::Result;
use crate::fields::Replied;
use crate::job::Job;
use crate::keys::Keys;
use crate::link::{Link, LinkError};
use crate::overview::Worker;
use crate::state::State;
use crate::wire::{received, requests};

/// A script reads no more records than this.
const RECORDS_A_READ: usize = 100;

requests! {
    "snapshot" Snapshot {} -> Replied<State>;
    "read" Read<'a> { jobs: &'a [String], workers: &'a [String] } -> Records;
    "ask_balance" AskBalance {} -> ();
    "pause" Pause<'a> { reason: &'a str } -> ();
    "cancel" Cancel<'a> { job: &'a str } -> Found;
}

received! {
    Records { jobs: Vec<Replied<Job>>, workers: Vec<Replied<Worker>> }
    Found { found: FoundJob }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FoundJob {
    Open,
    Finished,
    Unknown,
}

/// One fleet's data in Redis. Clones share a connection.
#[derive(Clone, Debug)]
pub struct Store {
    link: Link,
    keys: Arc<Keys>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancelled {
    Yes,
    UnknownJob,
    AlreadyFinished,
}

impl Store {
    pub fn new(url: &str, fleet: &str) -> std::result::Result<Self, LinkError> {
        Ok(Self { link: Link::new(url)?, keys: Arc::new(Keys::new(fleet)) })
    }

    /// The same fleet on a connection of its own, for long replies that would hold up other commands.
    pub fn apart(&self) -> Self {
        Self { link: self.link.apart(), keys: self.keys.clone() }
    }

    /// Waits its turn for the connection, and keeps it from all others until the store that it gives is dropped.
    pub async fn exclusive(&self) -> Result<Self> {
        Ok(Self { link: self.link.exclusive().await?, keys: self.keys.clone() })
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub async fn state(&self) -> Result<State> {
        Ok(self.run(&Snapshot {}).await?.0)
    }

    /// The empty name is the job that tasks with no job share.
    pub async fn job(&self, name: &str) -> Result<Job> {
        Ok(self.jobs(&[name.into()]).await?.pop().unwrap_or_default())
    }

    pub(crate) async fn jobs(&self, names: &[String]) -> Result<Vec<Job>> {
        Ok(self.run(&Read { jobs: names, workers: &[] }).await?.jobs.into_iter().map(|job| job.0).collect())
    }

    pub async fn workers(&self) -> Result<Vec<Worker>> {
        let mut names: Vec<String> = self.ask("ZRANGE", (self.keys.workers(), 0, -1)).await?;
        names.sort();
        let mut workers = Vec::new();
        for some in names.chunks(RECORDS_A_READ) {
            let read = self.run(&Read { jobs: &[], workers: some }).await?;
            workers.extend(read.workers.into_iter().map(|worker| worker.0));
        }
        Ok(workers)
    }

    /// The names of the unfinished jobs, oldest first.
    pub async fn open_jobs(&self) -> Result<Vec<String>> {
        self.ask("ZRANGE", (self.keys.jobs(), 0, -1)).await
    }

    /// The alerts that have begun and not cleared: their texts by name.
    pub async fn alerts(&self) -> Result<BTreeMap<String, String>> {
        self.ask("HGETALL", self.keys.alerts()).await
    }

    pub async fn bookmark(&self, name: &str) -> Result<Option<String>> {
        self.ask("HGET", (self.keys.bookmarks(), name)).await
    }

    /// How many runs of a series have met `low_water` at P1.
    pub async fn low_runs(&self, series: Option<&str>) -> Result<u64> {
        let Some(series) = series else { return Ok(0) };
        Ok(self.ask::<Option<u64>>("GET", self.keys.series(series)).await?.unwrap_or_default())
    }

    /// Whether Redis is at `maxmemory`, and so refuses producers.
    pub async fn is_full(&self) -> Result<bool> {
        match self.ask::<()>("SET", (self.keys.nothing(), "", "XX")).await {
            Err(error) if error.is_full() => Ok(true),
            other => other.map(|()| false),
        }
    }

    /// Has the leading coordinator read the balance as soon as the provider allows.
    pub async fn ask_balance(&self) -> Result<()> {
        self.run(&AskBalance {}).await
    }

    pub async fn pause(&self, reason: &str) -> Result<()> {
        self.run(&Pause { reason }).await
    }

    pub async fn resume(&self) -> Result<()> {
        self.pause("").await
    }

    pub async fn cancel(&self, job: &str) -> Result<Cancelled> {
        Ok(match self.run(&Cancel { job }).await?.found {
            FoundJob::Open => Cancelled::Yes,
            FoundJob::Finished => Cancelled::AlreadyFinished,
            FoundJob::Unknown => Cancelled::UnknownJob,
        })
    }

    pub(crate) async fn ask<T: FromRedisValue>(
        &self,
        command: &str,
        arguments: impl ToRedisArgs,
    ) -> Result<T> {
        let mut cmd = redis::cmd(command);
        cmd.arg(arguments);
        Ok(self.link.query(&cmd).await?)
    }
}
