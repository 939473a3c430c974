//! Who may see the dashboard and the metrics.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;
use uuid::Uuid;

const HOW_TO_SET: &str =
    "Set `dashboard_token` in creditfleet.yaml, or CREDITFLEET_DASHBOARD_TOKEN, and restart the coordinator.";

pub enum Gate {
    Token(String),
    /// On loopback with no token in the config. Every user of the machine can reach it, so only the figures are shown
    /// without the token that it has made. A web page could reach it by pointing its own name at 127.0.0.1, so no
    /// name but `localhost` is answered.
    Local {
        token: String,
        cookie: String,
    },
    /// Off loopback with no token.
    Closed,
}

/// Whether a request has the token, and so may see payloads, replies and what quotes them.
#[derive(Clone, Copy)]
pub struct Trusted(pub bool);

impl Gate {
    pub fn new(token: Option<String>, listening: SocketAddr) -> Self {
        match token.filter(|token| !token.is_empty()) {
            Some(token) => Self::Token(token),
            None if listening.ip().to_canonical().is_loopback() => Self::Local {
                token: Uuid::new_v4().simple().to_string(),
                // A host's cookies go to all its ports.
                cookie: format!("creditfleet-{}", listening.port()),
            },
            None => Self::Closed,
        }
    }

    fn refusal(&self, headers: &HeaderMap) -> Option<Response> {
        let forbidden = |why| (StatusCode::FORBIDDEN, format!("{why} {HOW_TO_SET}\n")).into_response();
        match self {
            Self::Token(token) if offered(headers).is_some_and(|offer| is_the(token, &offer)) => None,
            Self::Token(_) => {
                let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="creditfleet", charset="UTF-8""#)];
                let text =
                    "Send `dashboard_token` as a Bearer token, or as the password with any user name.\n";
                Some((StatusCode::UNAUTHORIZED, challenge, text).into_response())
            }
            Self::Local { .. } if names_this_machine(headers) => None,
            Self::Local { .. } => {
                Some(forbidden("Without `dashboard_token`, only localhost or an IP address is answered."))
            }
            Self::Closed => Some(forbidden("`listen` is not a loopback address, so a token is needed.")),
        }
    }
}

pub async fn guard(State(gate): State<Arc<Gate>>, mut request: Request, next: Next) -> Response {
    if let Some(refusal) = gate.refusal(request.headers()) {
        return refusal;
    }
    let Gate::Local { token, cookie } = &*gate else {
        request.extensions_mut().insert(Trusted(true));
        return next.run(request).await;
    };
    let names_it = |pairs: &str, name: &str| {
        let mut pairs = pairs.split(['&', ';']).filter_map(|pair| pair.trim().split_once('='));
        pairs.any(|(found, value)| found == name && is_the(token, value.as_bytes()))
    };
    let is_in_url = names_it(request.uri().query().unwrap_or_default(), "token");
    let cookies = request.headers().get_all(COOKIE);
    let is_trusted = is_in_url
        || cookies.iter().any(|pairs| names_it(&String::from_utf8_lossy(pairs.as_bytes()), cookie))
        || offered(request.headers()).is_some_and(|offer| is_the(token, &offer));
    request.extensions_mut().insert(Trusted(is_trusted));
    let kept =
        is_in_url.then(|| (SET_COOKIE, format!("{cookie}={token}; Path=/; HttpOnly; SameSite=Strict")));
    (AppendHeaders(kept), next.run(request).await).into_response()
}

fn is_the(token: &str, offer: &[u8]) -> bool {
    offer.ct_eq(token.as_bytes()).into()
}

/// A Bearer token, or the password of Basic.
fn offered(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = str::from_utf8(headers.get(AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(value.trim()).ok()?;
            pair.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}

fn names_this_machine(headers: &HeaderMap) -> bool {
    let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host();
        host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}
