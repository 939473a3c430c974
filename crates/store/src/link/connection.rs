//! Sends on an open connection, and tells which errors spoil it.

pub(super) mod primary;
pub(super) mod socket;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr};
use redis::{Cmd, Pipeline, RedisError, RedisResult, Value};

use self::primary::Primary;

/// Replies by which a server says that it is no longer the one to talk to.
const WRONG_SERVER: [&str; 6] = ["READONLY", "UNBLOCKED", "MASTERDOWN", "MOVED", "CLUSTERDOWN", "NOAUTH"];

pub(super) enum Request<'a> {
    Command(&'a Cmd),
    /// A command whose reply is a long list with no errors inside. Searching it for one would copy all of it.
    Listing(&'a Cmd),
    Pipeline(&'a Pipeline),
    /// A command for the primary that holds a key.
    At(&'a str, &'a Cmd),
}

#[derive(Clone)]
pub(super) enum Wire {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

pub(super) struct Connection {
    wire: Wire,
    /// Under Sentinel, the connection is good only while its server is the primary.
    primary: Option<Primary>,
    retired: AtomicBool,
}

impl Connection {
    pub fn new(wire: Wire, primary: Option<Primary>) -> Connection {
        Connection { wire, primary, retired: AtomicBool::new(false) }
    }

    pub fn is_usable(&self) -> bool {
        !self.retired.load(Ordering::Relaxed) && self.primary.as_ref().is_none_or(Primary::lasts)
    }

    /// Keeps new commands off the connection. Those under way may still get their replies.
    pub fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub async fn send(&self, request: Request<'_>) -> RedisResult<Value> {
        let Some(primary) = &self.primary else { return self.wire.clone().send(request).await };
        // What a deposed primary acknowledges is lost, so its reply must not count.
        tokio::select! {
            biased;
            error = primary.ended() => Err(error),
            reply = self.wire.clone().send(request) => reply,
        }
    }
}

impl Wire {
    async fn send(mut self, request: Request<'_>) -> RedisResult<Value> {
        match (&mut self, request) {
            (Wire::Server(wire), Request::Command(cmd) | Request::At(_, cmd)) => cmd.query_async(wire).await,
            (Wire::Server(wire), Request::Listing(cmd)) => match wire.send_packed_command(cmd).await? {
                Value::ServerError(refusal) => Err(refusal.into()),
                list => Ok(list),
            },
            (Wire::Server(wire), Request::Pipeline(pipe)) => pipe.query_async(wire).await,
            (Wire::Cluster(wire), Request::Command(cmd) | Request::Listing(cmd)) => {
                cmd.query_async(wire).await
            }
            (Wire::Cluster(wire), Request::Pipeline(pipe)) => pipe.query_async(wire).await,
            (Wire::Cluster(wire), Request::At(key, cmd)) => {
                let node = SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master));
                let reply = wire.route_command(cmd.clone(), RoutingInfo::SingleNode(node)).await?;
                reply.extract_error()
            }
        }
    }
}

/// Whether the next command needs a new connection. An ordinary refusal, such as `NOSCRIPT`,
/// says nothing against this one.
pub(super) fn spoils_connection(error: &RedisError) -> bool {
    match error.clone().into_server_errors() {
        Some(refusals) => refusals.iter().any(|(_, refusal)| WRONG_SERVER.contains(&refusal.code())),
        None => true,
    }
}

/// Fails with an error that `is_timeout` if `work` outlasts `limit`.
pub(super) async fn within<T>(
    limit: Duration,
    awaited: &str,
    work: impl Future<Output = RedisResult<T>>,
) -> RedisResult<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
        Err(io::Error::new(io::ErrorKind::TimedOut, format!("no {awaited} within {limit:?}")).into())
    })
}
