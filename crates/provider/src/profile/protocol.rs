//! A profile and a key, prepared once: all that a client needs besides the network.

use bytes::Bytes;
use creditfleet_model::reply::{Answer, Balance, Reply};
use jiff::Timestamp;

use super::balance::{BalanceError, BalanceReader};
use super::batch::BatchReader;
use super::classify::Classifier;
use super::format::{Key, LimitHeaders};
use super::request::{Request, Shaper, basic_token};
use super::scrub::Scrubber;
use super::{Profile, headers};
use crate::catalog::Method;

/// It holds the key, and so has no `Debug`.
pub struct Protocol {
    shaper: Shaper,
    single: Classifier,
    batch: BatchReader,
    balance: Option<BalanceReader>,
    balance_method: Method,
    limit: LimitHeaders,
    scrubber: Scrubber,
}

pub trait Headers {
    /// `name` is in lower case.
    fn get(&self, name: &str) -> Option<&str>;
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
        }
    }

    /// The headers of every request, the key's among them.
    pub fn headers(&self) -> &[(String, String)] {
        &self.shaper.headers
    }

    /// The error says why this payload cannot be sent.
    pub fn request(&self, payload: Bytes) -> Result<Request, String> {
        self.shaper.single(payload)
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
        let text = creditfleet_model::json::readable(body);
        let reading = self.single.read(response, &text);
        // JSON is kept as it was read, so that every later reader can parse it too.
        let is_mended = reading.picked.is_json && !std::ptr::eq(text.as_bytes(), &**body);
        let body = if is_mended { Bytes::copy_from_slice(text.as_bytes()) } else { body.clone() };
        Answer::Whole(reading.item(body, &self.scrubber))
    }

    pub fn batch_answer(&self, response: &Response<'_>, body: &Bytes, payloads: &[Bytes]) -> Answer {
        self.batch.read(response, body, payloads, &self.scrubber)
    }

    /// An answer, with what the headers say about waiting.
    pub fn reply(&self, response: &Response<'_>, answer: Answer) -> Reply {
        Reply {
            content_type: None,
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
