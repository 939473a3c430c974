//! Who may see the dashboard and the metrics.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

const HOW_TO_SET: &str =
    "Set `dashboard_token` in creditfleet.yaml, or CREDITFLEET_DASHBOARD_TOKEN, and restart the coordinator.";

pub enum Gate {
    Token(String),
    /// On loopback with no token. A web page could reach it by pointing its own name at 127.0.0.1,
    /// so no name but `localhost` is answered.
    Local,
    /// Off loopback with no token.
    Closed,
}

impl Gate {
    pub fn new(token: Option<String>, listening: SocketAddr) -> Self {
        match token.filter(|token| !token.is_empty()) {
            Some(token) => Self::Token(token),
            None if listening.ip().to_canonical().is_loopback() => Self::Local,
            None => Self::Closed,
        }
    }

    fn refusal(&self, headers: &HeaderMap) -> Option<Response> {
        let forbidden = |why| (StatusCode::FORBIDDEN, format!("{why} {HOW_TO_SET}\n")).into_response();
        match self {
            Self::Token(token) if offered(headers).is_some_and(|it| it.ct_eq(token.as_bytes()).into()) => {
                None
            }
            Self::Token(_) => {
                let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="creditfleet", charset="UTF-8""#)];
                let text =
                    "Send `dashboard_token` as a Bearer token, or as the password with any user name.\n";
                Some((StatusCode::UNAUTHORIZED, challenge, text).into_response())
            }
            Self::Local if names_this_machine(headers) => None,
            Self::Local => Some(forbidden("Without a token, only localhost or an IP address is answered.")),
            Self::Closed => Some(forbidden("`listen` is not a loopback address, so a token is needed.")),
        }
    }
}

pub async fn guard(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    match gate.refusal(request.headers()) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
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
