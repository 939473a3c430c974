//! The way to Redis: one server, the primary that Sentinels name, or a Cluster.
//!
//! | Module | Job |
//! | --- | --- |
//! | `address` | reads a URL |
//! | `dial` | opens connections |
//! | `connection` | sends on one, and tells which errors spoil it |
//! | `sentinel` | follows the primary through failovers |
//! | `checks` | the server's version and settings |
//!
//! Nothing here sends a command twice. One that failed may still have run, and only the caller
//! knows whether that matters.

mod address;
mod checks;
mod connection;
mod dial;
mod sentinel;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, Pipeline, RedisError, RedisResult};
use tokio::sync::Mutex;

use address::Address;
use connection::{Connection, Request, spoils_connection, within};
use dial::Dialer;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a Redis cannot be used. No message holds a password.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// The reason quotes no part of the URL: in a malformed one, any part may be the password.
    #[error("the Redis URL is not valid: {0}")]
    Url(&'static str),
    #[error("Redis at {address} is version {version}; creditfleet needs Redis 7.0 or later, or Valkey")]
    TooOld { address: String, version: String },
    #[error("cannot use Redis at {address}: {cause}")]
    Unusable { address: String, cause: RedisError },
}

/// A handle on Redis. Clones share one multiplexed connection, opened when first needed.
#[derive(Clone)]
pub struct Link(Arc<Shared>);

struct Shared {
    dialer: Arc<Dialer>,
    current: Mutex<Option<Arc<Connection>>>,
}

impl Link {
    /// Checks the URL. Nothing is read or contacted until the first command.
    pub fn new(url: &str) -> Result<Link, LinkError> {
        let dialer = Arc::new(Dialer::new(Address::parse(url).map_err(LinkError::Url)?));
        Ok(Link(Arc::new(Shared { dialer, current: Mutex::new(None) })))
    }

    /// A link to the same Redis that does not share this one's connection.
    pub(crate) fn apart(&self) -> Link {
        Link(Arc::new(Shared { dialer: self.0.dialer.clone(), current: Mutex::new(None) }))
    }

    /// The URL without its secrets.
    pub fn describe(&self) -> String {
        self.0.dialer.address.shown.clone()
    }

    /// Sends a command that does not block.
    pub async fn query<T: FromRedisValue>(&self, cmd: &Cmd) -> RedisResult<T> {
        self.send(Request::Command(cmd)).await
    }

    /// As `query`, for a command such as `XRANGE`, which either fails as a whole or not at all.
    pub(crate) async fn list(&self, cmd: &Cmd) -> RedisResult<redis::Value> {
        self.send(Request::Listing(cmd)).await
    }

    /// Sends a pipeline whose keys are all in one Cluster slot.
    pub async fn pipeline<T: FromRedisValue>(&self, pipe: &Pipeline) -> RedisResult<T> {
        self.send(Request::Pipeline(pipe)).await
    }

    /// Sends a command that names no key, such as `INFO`, to the primary that holds `key`.
    pub async fn query_at<T: FromRedisValue>(&self, key: &str, cmd: &Cmd) -> RedisResult<T> {
        self.send(Request::At(key, cmd)).await
    }

    /// A connection for blocking reads, which would hold up every other command on the shared one.
    pub fn blocking(&self) -> Blocking {
        Blocking { link: self.clone(), idle: None }
    }

    async fn send<T: FromRedisValue>(&self, request: Request<'_>) -> RedisResult<T> {
        // The wait for another caller's attempt counts too, or a queue of them would wait 2 s each.
        let connection = within(CONNECT_TIMEOUT, "connection", self.connection()).await?;
        let reply = within(RESPONSE_TIMEOUT, "reply", connection.send(request)).await;
        if reply.as_ref().is_err_and(spoils_connection) {
            connection.retire();
        }
        Ok(redis::from_redis_value(reply.map_err(first_refusal)?)?)
    }

    async fn connection(&self) -> RedisResult<Arc<Connection>> {
        let mut current = self.0.current.lock().await;
        current.take_if(|connection| !connection.is_usable());
        match &*current {
            Some(connection) => Ok(connection.clone()),
            None => Ok(current.insert(Arc::new(Box::pin(self.0.dialer.dial()).await?)).clone()),
        }
    }
}

/// A pipeline's error lists every command that was refused, which is hundreds of times the same.
fn first_refusal(error: RedisError) -> RedisError {
    let first = error.clone().into_server_errors().and_then(|refusals| Some(refusals.first()?.1.clone()));
    first.map_or(error, Into::into)
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Link").field(&self.describe()).finish()
    }
}

/// A connection of its own, for commands such as `XREAD BLOCK`.
pub struct Blocking {
    link: Link,
    idle: Option<Connection>,
}

impl Blocking {
    /// Sends a command that the server may hold for `blocks_for`. A failover ends it with an error.
    ///
    /// Dropping the future closes the connection, so the next command does not queue behind a read
    /// that nobody awaits.
    pub async fn query<T: FromRedisValue>(&mut self, cmd: &Cmd, blocks_for: Duration) -> RedisResult<T> {
        let connection = match self.idle.take().filter(Connection::is_usable) {
            Some(connection) => connection,
            None => within(CONNECT_TIMEOUT, "connection", Box::pin(self.link.0.dialer.dial())).await?,
        };
        let limit = blocks_for.saturating_add(RESPONSE_TIMEOUT);
        let reply = within(limit, "reply", connection.send(Request::Command(cmd))).await;
        if !reply.as_ref().is_err_and(spoils_connection) {
            self.idle = Some(connection);
        }
        Ok(redis::from_redis_value(reply?)?)
    }
}
