//! Running the Lua scripts, and the errors that they answer with.

use std::collections::HashMap;
use std::sync::LazyLock;

use redis::{Cmd, FromRedisValue, RedisError, ToRedisArgs};

use crate::{Result, Store};

/// Each script's SHA-1 and source.
static SCRIPTS: LazyLock<HashMap<&str, (String, String)>> = LazyLock::new(|| {
    let hashed =
        |(name, source): (_, String)| (name, (redis::Script::new(&source).get_hash().into(), source));
    creditfleet_lua::scripts().map(hashed).collect()
});

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Redis: {0}")]
    Redis(RedisError),
    #[error("another coordinator leads")]
    Deposed,
    #[error(
        "this fleet's Redis data has format version {0}, which a newer creditfleet wrote; upgrade this one"
    )]
    NewerFormat(String),
    #[error("Redis holds {0} that cannot be read")]
    Unreadable(&'static str),
}

impl Error {
    /// Whether trying again cannot help.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::NewerFormat(_))
    }

    /// Whether Redis refused a write because it is at `maxmemory`.
    pub fn is_full(&self) -> bool {
        let refusals = match self {
            Self::Redis(error) => error.clone().into_server_errors(),
            _ => None,
        };
        refusals.is_some_and(|refusals| refusals.iter().any(|(_, refusal)| refusal.code() == "OOM"))
    }
}

impl From<RedisError> for Error {
    fn from(error: RedisError) -> Self {
        match error.code() {
            Some("DEPOSED") => Self::Deposed,
            Some("NEWERFORMAT") => Self::NewerFormat(error.detail().unwrap_or_default().into()),
            _ => Self::Redis(error),
        }
    }
}

/// A script with its arguments, in the order of its header.
pub(crate) struct Script<'a> {
    store: &'a Store,
    source: &'static str,
    cmd: Cmd,
}

impl Store {
    pub(crate) fn script(&self, name: &str) -> Script<'_> {
        let (hash, source) = &SCRIPTS[name];
        let mut cmd = redis::cmd("EVALSHA");
        cmd.arg(hash).arg(1).arg(self.keys().state());
        Script { store: self, source, cmd }
    }
}

impl Script<'_> {
    /// A tuple or a slice adds one argument for each of its members.
    pub fn with(mut self, arguments: impl ToRedisArgs) -> Self {
        self.add(arguments);
        self
    }

    pub fn add(&mut self, arguments: impl ToRedisArgs) {
        self.cmd.arg(arguments);
    }

    pub async fn run<T: FromRedisValue>(self) -> Result<T> {
        let link = self.store.link();
        match link.query(&self.cmd).await {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                let state = self.store.keys().state();
                link.query_at::<()>(&state, redis::cmd("SCRIPT").arg("LOAD").arg(self.source)).await?;
                Ok(link.query(&self.cmd).await?)
            }
            reply => Ok(reply?),
        }
    }

    /// For a script that replies with a tag alone.
    pub async fn tag(self) -> Result<String> {
        self.run().await.map(|(tag,)| tag)
    }
}

/// Scripts count time in microseconds.
pub(crate) fn micros(duration: std::time::Duration) -> u64 {
    duration.as_micros() as u64
}

/// Scripts write "none" as -1.
pub(crate) fn or_none(credits: Option<creditfleet_core::Credits>) -> i64 {
    credits.map_or(-1, |credits| credits.micros())
}

/// Scripts pack text with a NUL at its end, so it may hold none.
pub(crate) fn packable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
