//! Reading streams.

use std::time::Duration;

use redis::Value;

use crate::link::Blocking;
use crate::{Result, Store};

/// The id before every entry's.
pub const START: &str = "0-0";
/// A blocking read is renewed this often, which shows up a connection that has died in silence.
pub(crate) const LONGEST_BLOCK: Duration = Duration::from_secs(5);

pub struct RawEntry {
    pub id: String,
    /// Names and values by turns.
    pub fields: Vec<Vec<u8>>,
}

impl RawEntry {
    pub fn bytes(&self) -> usize {
        self.fields.iter().map(Vec::len).sum()
    }

    pub fn has(&self, field: &str) -> bool {
        self.fields.iter().step_by(2).any(|name| name == field.as_bytes())
    }

    pub(crate) fn into_pairs(self) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        let mut fields = self.fields.into_iter();
        std::iter::from_fn(move || fields.next().zip(fields.next()))
    }
}

/// An id as numbers, which compare as the entries are ordered.
pub fn position(id: &str) -> (u64, u64) {
    let (time, sequence) = id.split_once('-').unwrap_or_default();
    (time.parse().unwrap_or_default(), sequence.parse().unwrap_or_default())
}

/// Waits for one stream's entries on a connection of its own.
pub struct Tail {
    connection: Blocking,
    key: String,
}

impl Tail {
    /// Up to `count` entries after the id `after`. Empty if none came for some seconds.
    pub async fn read(&mut self, after: &str, count: usize) -> Result<Vec<RawEntry>> {
        let mut cmd = redis::cmd("XREAD");
        cmd.arg(("COUNT", count, "BLOCK", LONGEST_BLOCK.as_millis() as u64, "STREAMS", &self.key, after));
        let listed = match self.connection.query(&cmd, LONGEST_BLOCK).await? {
            Value::Map(mut streams) => streams.pop().map(|(_, entries)| entries),
            streams => members(streams).pop().and_then(|stream| members(stream).pop()),
        };
        Ok(listed.map(entries).unwrap_or_default())
    }
}

impl Store {
    pub fn tail(&self, key: String) -> Tail {
        Tail { connection: self.link().blocking(), key }
    }

    /// Up to `count` entries after the id `after`, as far as the id `last`.
    pub async fn range(&self, key: &str, after: &str, last: &str, count: usize) -> Result<Vec<RawEntry>> {
        let mut cmd = redis::cmd("XRANGE");
        cmd.arg((key, format!("({after}"), last, "COUNT", count));
        Ok(entries(self.link().list(&cmd).await?))
    }

    /// The id of a stream's oldest entry.
    pub async fn first_id(&self, key: &str) -> Result<Option<String>> {
        Ok(self.range(key, START, "+", 1).await?.pop().map(|entry| entry.id))
    }

    /// The id of a stream's newest entry.
    pub async fn last_id(&self, key: &str) -> Result<String> {
        let newest = self.link().query(redis::cmd("XREVRANGE").arg((key, "+", "-", "COUNT", 1))).await?;
        Ok(entries(newest).pop().map_or_else(|| START.into(), |entry| entry.id))
    }
}

pub(crate) fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

fn members(value: Value) -> Vec<Value> {
    value.into_sequence().unwrap_or_default()
}

pub(crate) fn entries(listed: Value) -> Vec<RawEntry> {
    let bytes = |value| match value {
        Value::BulkString(bytes) => bytes,
        _ => Vec::new(),
    };
    let entry = |entry| {
        let [id, fields] = members(entry).try_into().ok()?;
        Some(RawEntry { id: text(bytes(id)), fields: members(fields).into_iter().map(bytes).collect() })
    };
    members(listed).into_iter().filter_map(entry).collect()
}

pub(crate) fn parsed<T: std::str::FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}
