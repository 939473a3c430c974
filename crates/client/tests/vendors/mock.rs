//! A server that answers as it is told and remembers what it was sent, with a client aimed at it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, Method, Response, Uri};
use bytes::Bytes;
use creditfleet_client::{BalanceError, Client};
use creditfleet_model::Credits;
use creditfleet_model::reply::{Answer, Balance, Item, Outcome, Reply};
use creditfleet_provider::profile::Profile;
use tokio::net::TcpListener;

pub const KEY: &str = "sesame-4f9a27c1";
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Sent {
    /// Such as `GET /search?q=a`.
    pub line: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Default)]
struct Script {
    replies: Vec<Response<Body>>,
    sent: Vec<Sent>,
}

pub struct Mock {
    pub url: String,
    pub client: Client,
    script: Arc<Mutex<Script>>,
}

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Body>) -> Response<Body> {
    let head = headers.iter().fold(Response::builder(), |head, (name, value)| head.header(*name, *value));
    head.status(status).body(body.into()).unwrap()
}

pub fn client(profile: Profile, url: &str, key: &str, timeout: Duration) -> Client {
    Client::new(profile, url, key.into(), PATIENCE, timeout).unwrap()
}

pub fn profile(yaml: &str) -> Profile {
    Profile::parse(&format!("name: test\n{yaml}")).unwrap()
}

pub fn builtin(name: &str) -> Profile {
    Profile::builtin(name).unwrap()
}

pub fn credits(text: &str) -> Credits {
    text.parse().unwrap()
}

pub fn whole(reply: Reply) -> Item {
    match reply.answer {
        Answer::Whole(item) => item,
        Answer::Items(items) => panic!("answered item by item: {items:?}"),
    }
}

/// An HTTP status and a body, with the outcome and the charge that they mean.
pub type Case<'a> = (u16, &'a str, Outcome, Option<&'a str>);
pub const FREE: Option<&str> = Some("0");
pub const UNKNOWN: Option<&str> = None;

impl Mock {
    pub async fn new(profile: Profile) -> Self {
        Self::with_key(profile, KEY).await
    }

    /// The mock takes the place of the profile's host, and keeps the path of its base URL.
    pub async fn with_key(profile: Profile, key: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = profile.base_url.as_deref().map(|url| url.parse::<Uri>().unwrap());
        let url = format!("http://{}{}", listener.local_addr().unwrap(), base.as_ref().map_or("", Uri::path));
        let script = Arc::new(Mutex::new(Script::default()));
        let shared = script.clone();
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let mut script = shared.lock().unwrap();
            script.sent.push(Sent { line: format!("{method} {uri}"), headers, body });
            script.replies.pop().unwrap_or_else(|| reply(200, &[], "{}"))
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { client: client(profile, &url, key, PATIENCE), url, script }
    }

    pub fn will(&self, reply: Response<Body>) -> &Client {
        self.script.lock().unwrap().replies.push(reply);
        &self.client
    }

    /// The requests since it was last asked.
    pub fn received(&self) -> Vec<Sent> {
        std::mem::take(&mut self.script.lock().unwrap().sent)
    }

    pub fn last(&self) -> Sent {
        self.received().pop().expect("a request")
    }

    /// What arrives for a call to one of the catalog's endpoints, or to a bare path.
    pub async fn send(&self, endpoint: &str, payload: &'static str) -> Sent {
        let listed = self.client.profile().catalog.get(endpoint);
        self.client.call(listed.map_or(endpoint, |listed| &listed.path), payload.into()).await;
        self.last()
    }

    pub async fn call(&self, status: u16, headers: &[(&str, &str)], body: &str) -> Reply {
        self.will(reply(status, headers, body.to_owned())).call("a", "{}".into()).await
    }

    pub async fn batch(&self, payloads: &[&'static str], status: u16, body: &str) -> Reply {
        let payloads: Vec<Bytes> = payloads.iter().copied().map(Bytes::from).collect();
        self.will(reply(status, &[], body.to_owned())).call_batch("a", &payloads).await
    }

    pub async fn balance(&self, status: u16, body: &str) -> Result<Balance, BalanceError> {
        self.will(reply(status, &[], body.to_owned())).balance().await
    }

    pub async fn check(&self, cases: &[Case<'_>]) {
        for &(status, body, outcome, charge) in cases {
            let item = whole(self.call(status, &[], body).await);
            assert_eq!((item.outcome, item.charge), (outcome, charge.map(credits)), "{status} {body}");
            assert_eq!(item.body, body);
        }
    }

    pub async fn check_balance(&self, body: &str, line: &str, total: &str) {
        assert_eq!(self.balance(200, body).await.map(|balance| balance.total()), Ok(credits(total)));
        assert_eq!(self.last().line, line);
    }

    pub fn check_prices(&self, endpoint: &str, cases: &[(&str, &str)]) {
        let endpoint = self.client.profile().catalog.find(endpoint).unwrap();
        for (payload, price) in cases {
            assert_eq!(endpoint.price_of(payload), credits(price), "{payload}");
        }
    }
}

impl Sent {
    #[track_caller]
    pub fn check(&self, line: &str, (header, value): (&str, &str), body: &str) {
        assert_eq!((&*self.line, self.headers[header].to_str().unwrap()), (line, value));
        assert_eq!(self.body, body);
    }
}
