//! Opens connections.

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use deadpool_redis::{Manager, Pool, PoolError};
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::io::tcp::{TcpSettings, socket2::TcpKeepalive};
use redis::{
    AsyncConnectionConfig, Client, ConnectionInfo, ErrorKind, RedisError, RedisResult, TlsCertificates,
};

use super::CONNECT_TIMEOUT;
use super::address::{Address, Topology, sibling};
use super::connection::{Connection, Wire};
use super::sentinel::Watch;

/// Well under the few minutes after which NAT gateways and load balancers forget a quiet connection.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(15);

/// The Cluster client insists on a time-out for replies. Ours is set for each command, outside it.
const NEVER: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) struct Dialer {
    pub address: Address,
    sentinels: OnceLock<Watch>,
}

impl Dialer {
    pub fn new(address: Address) -> Dialer {
        Dialer { address, sentinels: OnceLock::new() }
    }

    /// The caller sets the time limit.
    pub async fn dial(&self) -> RedisResult<Connection> {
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
                let reign = watch.reign().await?;
                let (host, port) = reign.primary.clone();
                let server = sibling(&sentinels[0], host, port).set_redis_settings(primary_login.clone());
                let wire = tokio::select! {
                    wire = open(server, ca_file, AsyncConnectionConfig::new()) => wire?,
                    error = reign.ended() => return Err(error),
                };
                Ok(Connection::new(Wire::Server(wire), Some(reign)))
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

/// Connects to one server, with none of the client's own time-outs.
pub(super) async fn open(
    server: ConnectionInfo,
    ca_file: Option<&Path>,
    config: AsyncConnectionConfig,
) -> RedisResult<MultiplexedConnection> {
    let mut server = server.set_tcp_settings(tcp_settings());
    if let Some(ca_file) = ca_file {
        server = Client::build_with_tls(server, authority(ca_file)?)?.get_connection_info().clone();
    }
    let config = config.set_connection_timeout(None).set_response_timeout(None);
    let pool = Pool::builder(Manager::new_with_config(server, config)?).max_size(1).build();
    // The connection leaves the pool for good: each further checkout would cost a PING, and a
    // multiplexed connection serves any number of callers at once.
    match pool.map_err(client_error)?.get().await {
        Ok(connection) => Ok(deadpool_redis::Connection::take(connection)),
        Err(PoolError::Backend(error)) => Err(error),
        Err(error) => Err(client_error(error)),
    }
}

fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true).set_keepalive(TcpKeepalive::new().with_time(KEEPALIVE_AFTER))
}

/// Read for each connection, so that a renewed file needs no restart.
fn authority(ca_file: &Path) -> RedisResult<TlsCertificates> {
    let pem = std::fs::read(ca_file).map_err(|error| {
        let detail = format!("{}: {error}", ca_file.display());
        RedisError::from((ErrorKind::InvalidClientConfig, "cannot read the ca= file", detail))
    })?;
    Ok(TlsCertificates { client_tls: None, root_cert: Some(pem) })
}

fn client_error(cause: impl ToString) -> RedisError {
    RedisError::from((ErrorKind::Client, "cannot open a connection", cause.to_string()))
}
