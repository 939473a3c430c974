//! Settings that keep an HTTP client from leaking or repeating a request.

use std::time::Duration;

use reqwest::{ClientBuilder, NoProxy, Proxy, redirect, retry};

/// A client that follows no redirect, repeats no request, gives up after 5 s of connecting or 30 s
/// in all, and uses the environment's proxy for every host but this one.
pub fn plain_http() -> ClientBuilder {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which these calls do not need")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("creditfleet/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .connect_timeout(Duration::from_secs(5))
        .timeout(Duration::from_secs(30))
        .no_proxy();
    let direct = format!("localhost,127.0.0.0/8,::1,{}", variable("NO_PROXY").unwrap_or_default());
    let proxies = [
        variable("HTTP_PROXY").map(Proxy::http),
        variable("HTTPS_PROXY").map(Proxy::https),
        variable("ALL_PROXY").map(Proxy::all),
    ];
    (proxies.into_iter().flatten().flatten())
        .fold(builder, |builder, proxy| builder.proxy(proxy.no_proxy(NoProxy::from_string(&direct))))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).or_else(|_| std::env::var(name.to_lowercase())).ok().filter(|value| !value.is_empty())
}
