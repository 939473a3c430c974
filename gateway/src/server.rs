//! Connections, and the limits on them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use crate::shares::SHARES;

const USUAL_CONNECTIONS: u32 = 10_000;
const BACKLOG: u32 = 4096;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For a request's head, and so also for a connection to lie idle.
const HEAD_WITHIN: Duration = Duration::from_secs(10);
/// A caller who takes nothing of a reply for this long is given up, which frees what its request holds.
const READ_WITHIN: Duration = Duration::from_secs(30);
/// A socket that is closed with data unread is reset, and its caller would never see why it was refused.
const LINGER: Duration = Duration::from_secs(2);
const ACCEPT_RETRY: Duration = Duration::from_millis(200);

/// A listener with room for thousands of callers who arrive at once.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Enough that a key with `max_open_requests` open has no more than its share.
pub fn most_connections(max_open_requests: u32) -> u32 {
    USUAL_CONNECTIONS.max(max_open_requests * SHARES as u32)
}

/// After `shutdown`, the requests that are under way have `grace` to finish.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    connections: u32,
    shutdown: CancellationToken,
    grace: Duration,
) {
    let places = Arc::new(Semaphore::new(connections as usize));
    let accepting = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let (routes, shutdown) = (routes.clone(), shutdown.child_token());
                    tokio::spawn(async move {
                        converse(stream, routes, shutdown).await;
                        drop(place);
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
    };
    shutdown.run_until_cancelled(accepting).await;
    drop(listener);
    let _ = timeout(grace, places.acquire_many(connections)).await;
}

/// A caller who hangs up ends the connection, which drops the future that serves the request.
async fn converse(mut stream: TcpStream, routes: Router, shutdown: CancellationToken) {
    let _ = stream.set_nodelay(true);
    {
        let mut patient = TimeoutWriter::new(&mut stream);
        patient.set_timeout(Some(READ_WITHIN));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_WITHIN)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(Box::pin(patient)), TowerToHyperService::new(routes));
        let mut connection = std::pin::pin!(connection);
        if shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
            return;
        }
    }
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
