//! A connection to one server.

use std::path::Path;
use std::time::Duration;

use deadpool::managed::Manager;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::io::tcp::socket2::TcpKeepalive;
use redis::{
    AsyncConnectionConfig, Client, ConnectionInfo, ErrorKind, RedisError, RedisResult, TlsCertificates,
};

/// Well under the few minutes after which NAT gateways and load balancers forget a quiet connection.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(15);

/// Connects to one server, with none of the client's own time-outs.
pub async fn open(
    server: ConnectionInfo,
    ca_file: Option<&Path>,
    config: AsyncConnectionConfig,
) -> RedisResult<MultiplexedConnection> {
    let mut server = server.set_tcp_settings(tcp_settings());
    if let Some(ca_file) = ca_file {
        server = Client::build_with_tls(server, authority(ca_file)?)?.get_connection_info().clone();
    }
    let config = config.set_connection_timeout(None).set_response_timeout(None);
    deadpool_redis::Manager::new_with_config(server, config)?.create().await
}

pub fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true).set_keepalive(TcpKeepalive::new().with_time(KEEPALIVE_AFTER))
}

/// Read for each connection, so that a renewed file needs no restart.
pub fn authority(ca_file: &Path) -> RedisResult<TlsCertificates> {
    let pem = std::fs::read(ca_file).map_err(|error| {
        let detail = format!("{}: {error}", ca_file.display());
        RedisError::from((ErrorKind::InvalidClientConfig, "cannot read the ca= file", detail))
    })?;
    Ok(TlsCertificates { client_tls: None, root_cert: Some(pem) })
}
