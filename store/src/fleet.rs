//! What any process may read or ask of a fleet.

use std::collections::BTreeMap;
use std::sync::Arc;

use creditfleet_core::Credits;
use redis::{FromRedisValue, ToRedisArgs};

use crate::fields::hash;
use crate::job::Job;
use crate::keys::Keys;
use crate::link::{Link, LinkError};
use crate::state::State;
use crate::{Error, Result};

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

hash! {
    pub struct Prices {
        pub price: Credits,
        pub learned: Credits,
    }
}

impl Store {
    pub fn new(url: &str, fleet: &str) -> std::result::Result<Self, LinkError> {
        Ok(Self { link: Link::new(url)?, keys: Arc::new(Keys::new(fleet)) })
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub async fn state(&self) -> Result<State> {
        self.script("snapshot").run().await
    }

    /// The empty name is the job that tasks with no job share.
    pub async fn job(&self, name: &str) -> Result<Job> {
        self.ask("HGETALL", self.keys.job(name)).await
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

    /// The price that the provider has been seen to charge, where that is above the catalog's.
    pub async fn learned_price(&self, endpoint: &str) -> Result<Option<Credits>> {
        let Prices { price, learned } = self.ask("HGETALL", self.keys.endpoint(endpoint)).await?;
        Ok((learned > price).then_some(learned))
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
        self.script("ask_balance").run().await
    }

    pub async fn pause(&self, reason: &str) -> Result<()> {
        self.script("pause").with(reason).run().await
    }

    pub async fn resume(&self) -> Result<()> {
        self.pause("").await
    }

    pub async fn cancel(&self, job: &str) -> Result<Cancelled> {
        Ok(match self.script("cancel").with(job).tag().await?.as_str() {
            "unknown" => Cancelled::UnknownJob,
            "finished" => Cancelled::AlreadyFinished,
            _ => Cancelled::Yes,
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

    /// Reads the hash of each name in one round trip.
    pub(crate) async fn hashes<T: FromRedisValue>(
        &self,
        names: &[String],
        key: fn(&Keys, &str) -> String,
    ) -> Result<Vec<T>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let mut pipe = redis::pipe();
        for name in names {
            pipe.hgetall(key(&self.keys, name));
        }
        self.link.pipeline(&pipe).await.map_err(Error::from)
    }
}
