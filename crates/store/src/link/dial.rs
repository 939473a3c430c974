//! Opens connections, and tells the pool which to keep.
//!
//! deadpool-redis's own pools would spend a `PING` on each loan, which a deposed primary still answers, and its Cluster
//! pool sends a command again and takes no authority's certificate. So it opens the connections to single servers, and
//! this manager stands between it and the pool.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use redis::cluster::ClusterClient;
use redis::{AsyncConnectionConfig, RedisError, RedisResult};

use super::CONNECT_TIMEOUT;
use super::address::{Address, Topology, sibling};
use super::connection::socket::{authority, open, tcp_settings};
use super::connection::{Connection, Wire, within};
use super::sentinel::Watch;

/// The Cluster client insists on a time-out for replies. Ours is set for each command, outside it.
const NEVER: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone)]
pub(super) struct Dialer {
    pub address: Arc<Address>,
    sentinels: Arc<OnceLock<Watch>>,
}

impl Manager for Dialer {
    type Type = Arc<Connection>;
    type Error = RedisError;

    async fn create(&self) -> RedisResult<Arc<Connection>> {
        within(CONNECT_TIMEOUT, "connection", Box::pin(self.dial())).await.map(Arc::new)
    }

    async fn recycle(&self, connection: &mut Arc<Connection>, _: &Metrics) -> RecycleResult<RedisError> {
        connection.is_usable().then_some(()).ok_or(RecycleError::message("retired"))
    }
}

impl Dialer {
    pub fn new(address: Address) -> Dialer {
        Dialer { address: address.into(), sentinels: Arc::default() }
    }

    async fn dial(&self) -> RedisResult<Connection> {
        // Fails only if the program has chosen a provider already, which serves as well.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the lightest to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let ca_file = self.address.ca_file.as_deref();
        match &self.address.topology {
            Topology::Single(server) => {
                let wire = open(server.clone(), ca_file, AsyncConnectionConfig::new()).await?;
                Ok(Connection::new(Wire::Server(wire), None))
            }
            Topology::Sentinel { sentinels, service, primary_login } => {
                let watch = self.sentinels.get_or_init(|| Watch::start(sentinels, service, ca_file));
                let primary = watch.primary().await?;
                let (host, port) = primary.address.clone();
                let server = sibling(&sentinels[0], host, port).set_redis_settings(primary_login.clone());
                let wire = tokio::select! {
                    wire = open(server, ca_file, AsyncConnectionConfig::new()) => wire?,
                    error = primary.ended() => return Err(error),
                };
                Ok(Connection::new(Wire::Server(wire), Some(primary)))
            }
            Topology::Cluster(nodes) => {
                let mut builder = ClusterClient::builder(nodes.clone())
                    .retries(0)
                    .tcp_settings(tcp_settings())
                    // Half, so that one dead node leaves time to reach the others.
                    .connection_timeout(CONNECT_TIMEOUT / 2)
                    .response_timeout(NEVER)
                    .overall_response_timeout(None);
                if let Some(ca_file) = ca_file {
                    builder = builder.certs(authority(ca_file)?);
                }
                Ok(Connection::new(Wire::Cluster(builder.build()?.get_async_connection().await?), None))
            }
        }
    }
}
