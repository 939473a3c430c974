//! Settings that keep an HTTP client from leaking or repeating a request.

use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{ClientBuilder, NoProxy, Proxy, redirect, retry};
use rustls::crypto::CryptoProvider;

pub const USER_AGENT: &str = concat!("creditfleet/", env!("CARGO_PKG_VERSION"));

/// A client that follows no redirect, repeats no request, gives up after 5 s of connecting or 30 s
/// in all, and uses the environment's proxy for every host but this one.
pub fn plain_http() -> ClientBuilder {
    cryptography();
    let builder = reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .connect_timeout(Duration::from_secs(5))
        .timeout(Duration::from_secs(30))
        .no_proxy();
    let proxies = [
        variable("HTTP_PROXY").map(Proxy::http),
        variable("HTTPS_PROXY").map(Proxy::https),
        variable("ALL_PROXY").map(Proxy::all),
    ];
    (proxies.into_iter().flatten().flatten())
        .fold(builder, |builder, proxy| builder.proxy(proxy.no_proxy(NoProxy::from_string(&direct_hosts()))))
}

/// The proxies that `plain_http` uses.
pub fn proxies() -> Matcher {
    let [http, https, all] =
        ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| variable(name).unwrap_or_default());
    Matcher::builder().http(http).https(https).all(all).no(direct_hosts()).build()
}

/// What the process uses for TLS, which is ring unless the program has chosen already.
pub fn cryptography() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which these calls do not need")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    CryptoProvider::get_default().expect("one has been installed").clone()
}

fn direct_hosts() -> String {
    format!("localhost,127.0.0.0/8,::1,{}", variable("NO_PROXY").unwrap_or_default())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).or_else(|_| std::env::var(name.to_lowercase())).ok().filter(|value| !value.is_empty())
}
