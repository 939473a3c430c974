//! Opens connections to a provider, through a proxy if the environment names one.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::Uri;
use hyper::header::{HeaderMap, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tower::{BoxError, Service, ServiceExt};
use url::Url;

use crate::defaults;

/// A peer that has vanished is noticed after this long, and three more probes as far apart.
const KEEPALIVE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Connector(Arc<Way>);

struct Way {
    tcp: HttpConnector,
    tls: ClientConfig,
    proxy: Option<Intercept>,
    is_secure: bool,
    timeout: Duration,
}

impl Connector {
    /// `timeout` covers the look-up, the proxy and the handshakes.
    pub fn new(base_url: &Url, timeout: Duration) -> Result<Self, BoxError> {
        let server = base_url.as_str().parse()?;
        let (proxy, is_secure) = (defaults::proxies().intercept(&server), is_https(&server));
        let tls = ClientConfig::builder_with_provider(defaults::cryptography())
            .with_safe_default_protocol_versions()?;
        let tls = if is_secure || proxy.as_ref().is_some_and(|proxy| is_https(proxy.uri())) {
            tls.with_platform_verifier()?.with_no_client_auth()
        } else {
            // So that a sandbox can be reached from a machine with no root certificates.
            tls.with_root_certificates(RootCertStore::empty()).with_no_client_auth()
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // This shares the time among a host's addresses.
        tcp.set_connect_timeout(Some(timeout));
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(3));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(2 * KEEPALIVE));
        Ok(Self(Arc::new(Way { tcp, tls, proxy, is_secure, timeout })))
    }

    /// What each request must add. A tunnel's login goes to the proxy alone, so that the provider never sees it.
    pub fn headers(&self) -> HeaderMap {
        self.0.proxy.as_ref().filter(|_| !self.0.is_secure).map(login).unwrap_or_default()
    }
}

impl Way {
    async fn open(&self, server: Uri) -> Result<Stream, BoxError> {
        let mut tls = self.tls.clone();
        tls.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        let Some(proxy) = &self.proxy else {
            let direct = HttpsConnector::from((self.tcp.clone(), tls));
            return Ok(Stream::new(direct.oneshot(server).await?, false));
        };
        let to_proxy = HttpsConnector::from((self.tcp.clone(), self.tls.clone()));
        if !self.is_secure {
            return Ok(Stream::new(to_proxy.oneshot(proxy.uri().clone()).await?, true));
        }
        let mut headers = login(proxy);
        headers.insert(USER_AGENT, HeaderValue::from_static(defaults::USER_AGENT));
        let tunnel = Tunnel::new(proxy.uri().clone(), to_proxy).with_headers(headers);
        Ok(Stream::new(HttpsConnector::from((tunnel, tls)).oneshot(server).await?, false))
    }
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

fn login(proxy: &Intercept) -> HeaderMap {
    proxy.basic_auth().map(|login| (PROXY_AUTHORIZATION, login.clone())).into_iter().collect()
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Stream, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        let way = self.0.clone();
        Box::pin(async move {
            tokio::time::timeout(way.timeout, way.open(server)).await.map_err(|_| "operation timed out")?
        })
    }
}

pub trait Socket: Read + Write + Connection + Send + Unpin + 'static {}

impl<T: Read + Write + Connection + Send + Unpin + 'static> Socket for T {}

/// An open connection, whichever way it goes.
pub struct Stream {
    socket: Pin<Box<dyn Socket>>,
    /// Requests then name their whole URL.
    ends_at_a_proxy: bool,
}

impl Stream {
    fn new(socket: impl Socket, ends_at_a_proxy: bool) -> Self {
        Self { socket: Box::pin(socket), ends_at_a_proxy }
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        self.socket.connected().proxy(self.ends_at_a_proxy)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        self.socket.as_mut().poll_read(cx, into)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.socket.as_mut().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.socket.as_mut().poll_write_vectored(cx, parts)
    }

    /// Otherwise each connection would copy its payloads, and keep the room of the largest.
    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.as_mut().poll_shutdown(cx)
    }
}
