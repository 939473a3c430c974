//! The ways to a provider: TLS, HTTP/2, and the environment's proxy.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use creditfleet_testkit::certificates;
use hyper::http::request::Parts;
use hyper::service::service_fn;
use hyper::{Request, Response, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::support::{Done, Fleet, KEY};

/// It serves as a balance too.
const ANSWER: &str =
    r#"{"status":0,"credits_charged":1,"credits":99,"permanent_credits":99,"expiring_credits":0}"#;
const LOGIN: &str = "ann:p%40ss";
const LOGIN_HEADER: &str = "proxy-authorization: basic yw5uonbac3m=";

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

struct Network {
    fleet: Fleet,
    certificates: TempDir,
    at_provider: Arc<Mutex<Vec<Parts>>>,
    /// The head of each connection's first request, in lower case.
    at_proxy: Arc<Mutex<Vec<String>>>,
}

impl Network {
    fn new() -> Self {
        let fleet = Fleet::new(json!({"timeouts": {"connect": "2s"}}));
        fleet.tasks("job", 3);
        Self { fleet, certificates: certificates(), at_provider: Arc::default(), at_proxy: Arc::default() }
    }

    /// With TLS if it has a `protocol` to offer.
    fn serve<F>(
        &self,
        protocol: Option<&str>,
        handle: impl Fn(Box<dyn Socket>) -> F + Send + 'static,
    ) -> SocketAddr
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let file = |name| self.certificates.path().join(name);
        #[allow(deprecated, reason = "creditfleet uses ring too")]
        let mut tls = ServerConfig::builder_with_provider(
            tokio_rustls::rustls::crypto::ring::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(file("server.pem")).unwrap()],
            PrivateKeyDer::from_pem_file(file("server.key")).unwrap(),
        )
        .unwrap();
        tls.alpn_protocols.extend(protocol.map(Vec::from));
        let tls = protocol.map(|_| TlsAcceptor::from(Arc::new(tls)));
        let listener = self.fleet.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        self.fleet.runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let socket: Box<dyn Socket> = match &tls {
                    Some(tls) => match tls.accept(socket).await {
                        Ok(secured) => Box::new(secured),
                        Err(_) => continue,
                    },
                    None => Box::new(socket),
                };
                tokio::spawn(handle(socket));
            }
        });
        address
    }

    fn provider(&self, protocol: Option<&str>) -> SocketAddr {
        let seen = self.at_provider.clone();
        self.serve(protocol, move |socket| {
            let seen = seen.clone();
            let answer = service_fn(move |request: Request<_>| {
                seen.lock().unwrap().push(request.into_parts().0);
                async { Ok::<_, Infallible>(Response::new(ANSWER.to_owned())) }
            });
            async { Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), answer).await }
        })
    }

    /// It leads to `provider` whatever host is asked for.
    fn proxy(&self, protocol: Option<&str>, provider: SocketAddr) -> SocketAddr {
        let seen = self.at_proxy.clone();
        self.serve(protocol, move |mut socket| {
            let seen = seen.clone();
            async move {
                let (mut head, mut onward) = (Vec::new(), TcpStream::connect(provider).await?);
                while !head.ends_with(b"\r\n\r\n") {
                    head.push(socket.read_u8().await?);
                }
                seen.lock().unwrap().push(String::from_utf8_lossy(&head).to_lowercase());
                match head.starts_with(b"CONNECT") {
                    true => socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
                    false => onward.write_all(&head).await?,
                }
                copy_bidirectional(&mut socket, &mut onward).await
            }
        })
    }

    #[track_caller]
    fn cli(&self, arguments: &str, base_url: &str, variables: &[(&str, &str)], code: i32) -> Done {
        let mut command = self.fleet.command(arguments);
        command.env("SSL_CERT_FILE", self.certificates.path().join("ca.pem"));
        self.fleet
            .launch(command.env("CREDITFLEET_BASE_URL", base_url).envs(variables.iter().copied()))
            .exits(code)
    }

    /// Runs the job, and returns its calls as the provider got them.
    #[track_caller]
    fn run(&self, base_url: &str, variables: &[(&str, &str)]) -> Vec<Parts> {
        self.cli("run job.jsonl", base_url, variables, 0);
        let mut calls = std::mem::take(&mut *self.at_provider.lock().unwrap());
        calls.retain(|call| call.uri.path() == "/google/search");
        assert_eq!(calls.len(), 3);
        for call in &calls {
            assert_eq!([&call.headers["x-api-key"], &call.headers["accept"]], [KEY, "*/*"]);
            assert!(call.headers["user-agent"].as_bytes().starts_with(b"creditfleet/"));
            assert!(call.headers["accept-encoding"].to_str().unwrap().contains("gzip"));
        }
        calls
    }

    #[track_caller]
    fn assert_proxy_saw(&self, start: &str) -> String {
        let heads = self.at_proxy.lock().unwrap();
        assert!(!heads.is_empty());
        assert!(heads.iter().all(|head| head.contains(start) && head.contains(LOGIN_HEADER)), "{heads:?}");
        heads.concat()
    }
}

#[test]
fn calls_over_tls_use_the_protocol_that_the_provider_offers() {
    for (protocol, version) in [("h2", Version::HTTP_2), ("http/1.1", Version::HTTP_11)] {
        let network = Network::new();
        let calls = network.run(&format!("https://{}", network.provider(Some(protocol))), &[]);
        assert!(calls.iter().all(|call| call.version == version));
    }
}

#[test]
fn a_provider_that_no_trusted_authority_vouches_for_is_sent_nothing() {
    let (network, other) = (Network::new(), certificates());
    let (url, authority) = (format!("https://{}", network.provider(Some("h2"))), other.path().join("ca.pem"));
    let done = network.cli("check", &url, &[("SSL_CERT_FILE", authority.to_str().unwrap())], 1);
    done.says("could not connect: invalid peer certificate");
    assert!(network.at_provider.lock().unwrap().is_empty());
}

#[test]
fn a_handshake_that_never_ends_is_a_failure_to_connect() {
    let network = Network::new();
    let silent = network.serve(None, |mut socket| async move { socket.read_to_end(&mut Vec::new()).await });
    network.cli("check", &format!("https://{silent}"), &[], 1).says("could not connect: operation timed out");
}

#[test]
fn a_tunnel_keeps_the_key_from_the_proxy_and_the_login_from_the_provider() {
    for (variable, scheme, to_proxy, protocol) in
        [("HTTPS_PROXY", "http", None, "http/1.1"), ("all_proxy", "https", Some("http/1.1"), "h2")]
    {
        let network = Network::new();
        let proxy =
            format!("{scheme}://{LOGIN}@{}", network.proxy(to_proxy, network.provider(Some(protocol))));
        for call in network.run("https://provider.test", &[(variable, &proxy)]) {
            assert!(!call.headers.contains_key("proxy-authorization"));
            assert_eq!(
                (call.version == Version::HTTP_2, call.uri.host().is_some()),
                (protocol == "h2", protocol == "h2")
            );
        }
        assert!(!network.assert_proxy_saw("connect provider.test:443 ").contains(KEY));
    }
}

#[test]
fn a_proxy_for_plain_http_is_told_the_whole_url() {
    let network = Network::new();
    let proxy = format!("{LOGIN}@{}", network.proxy(None, network.provider(None)));
    network.run("http://provider.test", &[("HTTP_PROXY", &proxy)]);
    network.assert_proxy_saw(" http://provider.test/");
}

#[test]
fn loopback_goes_past_the_proxy() {
    let network = Network::new();
    let provider = network.provider(None);
    let proxy = format!("http://{LOGIN}@{}", network.proxy(None, provider));
    let calls = network.run(&format!("http://{provider}"), &[("HTTP_PROXY", &proxy), ("ALL_PROXY", &proxy)]);
    assert!(calls.iter().all(|call| !call.headers.contains_key("proxy-authorization")));
    assert!(network.at_proxy.lock().unwrap().is_empty());
}
