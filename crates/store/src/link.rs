//! The way to Redis: one server, the primary that Sentinels name, or a Cluster.
//!
//! Nothing here sends a command twice. One that failed may still have run, and only the caller
//! knows whether that matters.

mod address;
mod checks;
mod connection;
mod dial;
mod sentinel;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use address::Address;
use connection::{Request, spoils_connection, within};
use deadpool::managed::{Object, Pool, PoolError};
use dial::Dialer;
use redis::{Cmd, FromRedisValue, Pipeline, RedisError, RedisResult};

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
pub struct Link {
    /// Of one connection. A command borrows it only to take a handle, so commands do not wait for each other.
    pool: Pool<Dialer>,
    loan: Option<Arc<Object<Dialer>>>,
}

impl Link {
    /// Checks the URL. Nothing is read or contacted until the first command.
    pub fn new(url: &str) -> Result<Link, LinkError> {
        Ok(Link::through(Dialer::new(Address::parse(url).map_err(LinkError::Url)?)))
    }

    fn through(dialer: Dialer) -> Link {
        let pool =
            Pool::builder(dialer).max_size(1).build().expect("a pool with no time-outs needs no runtime");
        Link { pool, loan: None }
    }

    /// A link to the same Redis that does not share this one's connection.
    pub(crate) fn apart(&self) -> Link {
        Link::through(self.pool.manager().clone())
    }

    /// Waits its turn for the connection, and keeps it from all others until the link that it gives is dropped.
    pub(crate) async fn exclusive(&self) -> RedisResult<Link> {
        Ok(Link { pool: self.pool.clone(), loan: Some(self.borrow().await?.into()) })
    }

    /// The URL without its secrets.
    pub fn describe(&self) -> String {
        self.pool.manager().address.shown.clone()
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
        Blocking(self.apart())
    }

    async fn send<T: FromRedisValue>(&self, request: Request<'_>) -> RedisResult<T> {
        let connection = match &self.loan {
            Some(loan) => Arc::clone(&***loan),
            // The wait for another caller's attempt counts too, or a queue of them would wait 2 s each.
            None => Arc::clone(&*within(CONNECT_TIMEOUT, "connection", self.borrow()).await?),
        };
        let reply = within(RESPONSE_TIMEOUT, "reply", connection.send(request)).await;
        if reply.as_ref().is_err_and(spoils_connection) {
            connection.retire();
        }
        Ok(redis::from_redis_value(reply.map_err(first_refusal)?)?)
    }

    async fn borrow(&self) -> RedisResult<Object<Dialer>> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            other => io::Error::other(other).into(),
        })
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
pub struct Blocking(Link);

/// A connection that leaves its pool, and so is closed, unless it is given back.
struct Unanswered(Option<Object<Dialer>>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

impl Blocking {
    /// Sends a command that the server may hold for `blocks_for`. A failover ends it with an error.
    ///
    /// Dropping the future closes the connection, so the next command does not queue behind a read
    /// that nobody awaits.
    pub async fn query<T: FromRedisValue>(&mut self, cmd: &Cmd, blocks_for: Duration) -> RedisResult<T> {
        let mut unanswered = Unanswered(None);
        let connection = unanswered.0.insert(self.0.borrow().await?);
        let limit = blocks_for.saturating_add(RESPONSE_TIMEOUT);
        let reply = within(limit, "reply", connection.send(Request::Command(cmd))).await;
        if !reply.as_ref().is_err_and(spoils_connection) {
            unanswered.0 = None;
        }
        Ok(redis::from_redis_value(reply?)?)
    }
}
