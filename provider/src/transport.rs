//! One HTTP exchange.
//!
//! Calls go straight through hyper, which follows no redirect and sends no request twice. reqwest copies each request
//! in case it must do either, and a worker that calls through it takes a quarter more CPU.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use bytes::Bytes;
use creditfleet_core::catalog::check_path;
use creditfleet_core::catalog::collect::{TICKET, check_ticket};
use creditfleet_core::profile::{Headers, Method, Request, Response};
use creditfleet_core::reply::MAX_REPLY_BYTES;
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use hyper::header::{ACCEPT, HeaderMap, HeaderValue, USER_AGENT};
use hyper_util::client::legacy::{self, Builder};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use jiff::Timestamp;
use tokio::time::{sleep, timeout_at};
use tower::{BoxError, Service};
use tower_http::decompression::Decompression;
use url::Url;

use crate::connector::Connector;
use crate::failure::{Failure, root_cause};
use crate::{Share, defaults};

/// Servers commonly close an idle connection after 5 s. A request that crosses with that close
/// is lost with an unknown charge, so we close first.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);
const BLOCK_BYTES: usize = 64 << 10;
const MAX_REMEMBERED_URLS: usize = 1024;

pub struct Transport {
    http: legacy::Client<Connector, Full<Bytes>>,
    headers: HeaderMap,
    timeout: Duration,
    base_url: Url,
    urls: RwLock<HashMap<String, Url>>,
}

/// A response whose head arrived. Its body may not have.
pub struct Exchange {
    status: u16,
    headers: HeaderMap,
    pub body: Result<Bytes, Failure>,
}

pub fn pool() -> Builder {
    let mut pool = Builder::new(TokioExecutor::new());
    pool.timer(TokioTimer::new()).pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_CONNECTION);
    pool
}

impl Transport {
    /// The profile's `own` headers replace ours of the same name. `timeout` is for a whole exchange.
    pub fn new(
        pool: Builder,
        connector: Connector,
        base_url: Url,
        own: HeaderMap,
        timeout: Duration,
    ) -> Self {
        let mut headers = connector.headers();
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(USER_AGENT, HeaderValue::from_static(defaults::USER_AGENT));
        headers.extend(own);
        Self { http: pool.build(connector), headers, timeout, base_url, urls: RwLock::default() }
    }

    pub async fn send(
        &self,
        mut url: Url,
        request: Request,
        share: Option<&Share>,
    ) -> Result<Exchange, Failure> {
        if !request.query.is_empty() {
            url.set_query(Some(&request.query));
        }
        let mut outgoing = hyper::Request::new(Full::new(request.body.unwrap_or_default()));
        *outgoing.method_mut() = match request.method {
            Method::Get => hyper::Method::GET,
            Method::Post => hyper::Method::POST,
            Method::Put => hyper::Method::PUT,
        };
        *outgoing.uri_mut() =
            String::from(url).try_into().map_err(|error| Failure::unsendable(root_cause(&error)))?;
        *outgoing.headers_mut() = self.headers.clone();
        let deadline = sleep(self.timeout).deadline();
        let sent = timeout_at(deadline, Decompression::new(&self.http).call(outgoing));
        let (head, body) = sent.await?.map_err(Failure::before_the_head)?.into_parts();
        let body = timeout_at(deadline, read_body(body, share)).await.unwrap_or_else(|late| Err(late.into()));
        Ok(Exchange { status: head.status.as_u16(), headers: head.headers, body })
    }

    /// The ticket is escaped, so that it stays within its own part of the path.
    pub fn ticket_url(&self, path: &str, ticket: &str) -> Result<Url, String> {
        check_path(path).and(check_ticket(ticket))?;
        let mut url = self.base_url.clone();
        let parts = path.split('/').map(|part| part.replace(TICKET, ticket));
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(parts);
        Ok(url)
    }

    /// Paths come through Redis, which more people can write to than hold the key.
    pub fn url(&self, path: &str) -> Result<Url, String> {
        if let Some(url) = self.urls.read().unwrap_or_else(PoisonError::into_inner).get(path) {
            return Ok(url.clone());
        }
        check_path(path)?;
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}{path}", self.base_url.path()));
        let mut urls = self.urls.write().unwrap_or_else(PoisonError::into_inner);
        if urls.len() < MAX_REMEMBERED_URLS {
            urls.insert(path.into(), url.clone());
        }
        Ok(url)
    }
}

/// The limit counts bytes after decompression.
async fn read_body(
    body: impl Body<Data = Bytes, Error = BoxError>,
    share: Option<&Share>,
) -> Result<Bytes, Failure> {
    let announced = body.size_hint().exact().unwrap_or(0);
    if announced > MAX_REPLY_BYTES as u64 {
        return Err(Failure::too_large());
    }
    // Chunks are copied, because one would keep the connection's whole read buffer alive. A large reply is gathered
    // in blocks of one size, which the allocator can use again at once; a growing buffer would leave a trail.
    let (mut blocks, mut block, mut length) =
        (Vec::new(), Vec::with_capacity(BLOCK_BYTES.min(announced as usize)), 0);
    let mut body = pin!(body);
    while let Some(frame) = body.frame().await {
        let Ok(chunk) = frame.map_err(|error| Failure::lost(&*error))?.into_data() else { continue };
        length += chunk.len();
        if length > MAX_REPLY_BYTES {
            return Err(Failure::too_large());
        }
        if let Some(share) = share {
            share.grow_to(length).await;
        }
        let mut rest = &chunk[..];
        while let Some((fitting, more)) = rest.split_at_checked(BLOCK_BYTES - block.len()) {
            block.extend_from_slice(fitting);
            blocks.push(std::mem::replace(&mut block, Vec::with_capacity(BLOCK_BYTES)));
            rest = more;
        }
        block.extend_from_slice(rest);
    }
    if blocks.is_empty() {
        return Ok(block.into());
    }
    blocks.push(block);
    Ok(blocks.concat().into())
}

impl Exchange {
    pub fn head(&self) -> Response<'_> {
        Response { status: self.status, headers: self, received_at: Timestamp::now() }
    }
}

impl Headers for Exchange {
    fn get(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
