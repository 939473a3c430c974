//! Settings that keep an HTTP client from leaking or repeating a request.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{ClientBuilder, NoProxy, Proxy, redirect, retry};
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use url::Url;

/// As `guarded_http`, and gives up after 5 s of connecting or 30 s in all.
pub fn plain_http() -> ClientBuilder {
    guarded_http().connect_timeout(Duration::from_secs(5)).timeout(Duration::from_secs(30))
}

/// A client that follows no redirect, repeats no request, and uses the environment's proxy for every host but this one.
pub fn guarded_http() -> ClientBuilder {
    cryptography();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("creditfleet/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .no_proxy();
    let direct = format!("localhost,127.0.0.0/8,::1,{}", variable("NO_PROXY").unwrap_or_default());
    let [http, https, all] = proxy_urls();
    let proxies = [http.map(Proxy::http), https.map(Proxy::https), all.map(Proxy::all)];
    (proxies.into_iter().flatten().flatten())
        .fold(builder, |builder, proxy| builder.proxy(proxy.no_proxy(NoProxy::from_string(&direct))))
}

/// Reads the system's authorities only if TLS may be spoken, so that a machine with none can reach a sandbox.
pub fn tls_for(server: &Url) -> Result<ClientConfig, rustls::Error> {
    let tls = ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions()?;
    let mut urls = proxy_urls().into_iter().flatten().chain([server.to_string()]);
    let tls = match urls.any(|url| url.to_lowercase().starts_with("https:")) {
        true => tls.with_platform_verifier()?,
        false => tls.with_root_certificates(RootCertStore::empty()),
    };
    let mut tls = tls.with_no_client_auth();
    tls.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
    Ok(tls)
}

/// What the process uses for TLS, which is ring unless the program has chosen already.
fn cryptography() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which these calls do not need")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    CryptoProvider::get_default().expect("one has been installed").clone()
}

fn proxy_urls() -> [Option<String>; 3] {
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(variable)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).or_else(|_| std::env::var(name.to_lowercase())).ok().filter(|value| !value.is_empty())
}
