//! A profile and a key, prepared once: all that a client needs besides the network.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use creditfleet_model::json;
use creditfleet_model::reply::{Answer, Balance, Item, Reply};
use creditfleet_model::suggest::excerpt;
use jiff::Timestamp;

use super::balance::{BalanceError, BalanceReader};
use super::batch::BatchReader;
use super::classify::Classifier;
use super::dialect::Digest;
use super::envelope::Envelope;
use super::format::{Key, LimitHeaders};
use super::passing::{HeaderLists, ID, ID_PLACE, PathShape};
use super::request::{Request, Shaper, basic_token};
use super::scrub::Scrubber;
use super::{Profile, headers};
use crate::catalog::Method;

const MAX_RETURNED_BYTES: usize = 16 << 10;

/// It holds the key, and so has no `Debug`.
pub struct Protocol {
    shaper: Shaper,
    single: Classifier,
    batch: BatchReader,
    balance: Option<BalanceReader>,
    balance_method: Method,
    limit: LimitHeaders,
    pub(super) scrubber: Scrubber,
    lists: HeaderLists,
    key_header: Option<String>,
    paths: BTreeMap<String, PathShape>,
}

/// A task's payload, made ready to send.
pub struct Prepared {
    pub request: Request,
    /// What goes in the path's `{id}`.
    pub id: Option<String>,
    /// If it asks for a stream.
    pub stream: Option<Digest>,
}

pub trait Headers {
    /// `name` is in lower case.
    fn get(&self, name: &str) -> Option<&str>;
}

pub(super) struct NoHeaders;

impl Headers for NoHeaders {
    fn get(&self, _: &str) -> Option<&str> {
        None
    }
}

/// The head of an HTTP response.
pub struct Response<'a> {
    pub status: u16,
    pub headers: &'a dyn Headers,
    pub received_at: Timestamp,
}

impl<'a> Response<'a> {
    pub(super) fn header(&self, name: &str) -> Option<&'a str> {
        self.headers.get(name).map(str::trim)
    }

    pub(super) fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

impl Protocol {
    pub fn new(profile: &Profile, key: &str) -> Self {
        let scrubber = match profile.key {
            Key::None => Scrubber::new(&[]),
            Key::Basic => {
                let password = key.split_once(':').map_or("", |(_, password)| password);
                Scrubber::new(&[key, password, &basic_token(key)])
            }
            _ => Scrubber::new(&[key]),
        };
        let usual = if matches!(profile.key, Key::Body(_)) { profile.request.method } else { Method::Get };
        Self {
            shaper: Shaper::new(profile, key),
            single: Classifier::new(&profile.reply, None),
            batch: BatchReader::new(profile),
            balance: profile.balance.as_ref().map(|call| BalanceReader::new(call, &profile.reply)),
            balance_method: profile.balance.as_ref().and_then(|call| call.method).unwrap_or(usual),
            limit: profile.limit.clone(),
            scrubber,
            lists: profile.headers.clone(),
            key_header: if let Key::Header(name) = &profile.key { Some(name.0.clone()) } else { None },
            paths: profile.paths.clone(),
        }
    }

    /// The headers of every request, the key's among them.
    pub fn headers(&self) -> &[(String, String)] {
        &self.shaper.headers
    }

    /// The error says why this payload cannot be sent.
    pub fn prepare(&self, path: &str, payload: Bytes) -> Result<Prepared, String> {
        let (Envelope { headers, stream, method, body }, mut payload) = Envelope::open(payload)?;
        let (shape, mut id, mut digest) = (self.paths.get(path), None, None);
        if path.contains(ID_PLACE) {
            let text = json::readable(&payload).into_owned();
            id = Some(json::unquote(json::member(&text, ID).ok_or("the payload has no `id`")?).into());
            payload = json::with_member(&text, ID, None).into();
        }
        if stream {
            let dialect = shape.and_then(|shape| shape.stream).ok_or("this endpoint does not stream")?;
            let (begun, asking) = Digest::begin(dialect, &json::readable(&payload));
            (digest, payload) = (Some(begun), asking.into());
        }
        let mut request = self.shaper.by(self.method_at(path), payload)?;
        if let Some(method) = method {
            if !shape.is_some_and(|shape| shape.forwards) || request.body.is_some() {
                return Err("this endpoint passes on no method or body".into());
            }
            let body = BASE64_STANDARD.decode(body).map_err(|_| "the body to pass on is not in base64")?;
            (request.method, request.body) = (method, Some(body.into()));
        }
        let is_allowed = |name: &str| self.passes(name) || method.is_some() && name == "content-type";
        if let Some(name) = headers.keys().find(|name| !is_allowed(name)) {
            return Err(format!("the profile does not pass on the header `{}`", excerpt(name)));
        }
        Ok(Prepared { request: Request { headers, ..request }, id, stream: digest })
    }

    pub(super) fn method_at(&self, path: &str) -> Method {
        self.paths.get(path).and_then(|shape| shape.method).unwrap_or(self.shaper.method)
    }

    pub(super) fn passes(&self, header: &str) -> bool {
        self.lists.passes(header)
            && !self.key_header.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(header))
    }

    /// Those of a reply's headers that go back to a caller, as a JSON object.
    pub fn returned<'a>(&self, headers: impl Iterator<Item = (&'a str, &'a [u8])>) -> Option<String> {
        let (mut kept, mut bytes) = (BTreeMap::<_, String>::new(), 0);
        for (name, value) in headers.filter(|(name, _)| self.lists.returns(name)) {
            if bytes + name.len() + value.len() <= MAX_RETURNED_BYTES {
                bytes += name.len() + value.len();
                let value = self.scrubber.data_text(&String::from_utf8_lossy(value));
                kept.entry(name).and_modify(|earlier| earlier.extend([", ", &value])).or_insert(value);
            }
        }
        (!kept.is_empty()).then(|| serde_json::json!(kept).to_string())
    }

    pub fn batch_request(&self, payloads: &[Bytes]) -> Result<Request, String> {
        self.batch.labels(payloads)?;
        self.shaper.batch(payloads)
    }

    pub fn poll_request(&self, method: Method) -> Result<Request, String> {
        self.shaper.bare(method)
    }

    /// The balance call's path and request.
    pub fn balance_request(&self) -> Result<(&str, Request), BalanceError> {
        let reader = self.balance.as_ref().ok_or(BalanceError::Unsupported)?;
        Ok((&reader.call.path.0, self.shaper.bare(self.balance_method).map_err(BalanceError::Other)?))
    }

    pub fn answer(&self, response: &Response<'_>, body: &Bytes) -> Answer {
        Answer::Whole(self.item(response, body))
    }

    /// What a reply says is wrong, whatever the rules make of it.
    pub(super) fn detail(&self, response: &Response<'_>, body: &[u8]) -> String {
        self.single.read(response, &json::readable(body)).detail(None, &self.scrubber)
    }

    pub(super) fn item(&self, response: &Response<'_>, body: &Bytes) -> Item {
        let text = json::readable(body);
        let reading = self.single.read(response, &text);
        // JSON is kept as it was read, so that every later reader can parse it too.
        let is_mended = reading.picked.is_json && !std::ptr::eq(text.as_bytes(), &**body);
        let body = if is_mended { Bytes::copy_from_slice(text.as_bytes()) } else { body.clone() };
        reading.item(body, &self.scrubber)
    }

    pub fn batch_answer(&self, response: &Response<'_>, body: &Bytes, payloads: &[Bytes]) -> Answer {
        self.batch.read(response, body, payloads, &self.scrubber)
    }

    /// An answer, with what the headers say about waiting.
    pub fn reply(&self, response: &Response<'_>, answer: Answer) -> Reply {
        Reply {
            content_type: None,
            headers: None,
            digest: None,
            http_status: Some(response.status),
            retry_after: headers::retry_after(response),
            limit: headers::announced_limit(&self.limit, response),
            answer,
        }
    }

    pub fn balance(&self, response: &Response<'_>, body: &[u8]) -> Result<Balance, BalanceError> {
        self.balance.as_ref().ok_or(BalanceError::Unsupported)?.read(response, body, &self.scrubber)
    }

    /// A message with the key masked.
    pub fn scrub(&self, message: &str) -> String {
        self.scrubber.message(message)
    }
}
