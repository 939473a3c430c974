//! A call as it arrived, and a reply ready to send.

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use crate::envelope;

#[derive(Clone, Debug)]
pub struct Call {
    /// In order of arrival, from 1.
    pub number: u64,
    /// The path, less a batch's `/batch`.
    pub endpoint: String,
    /// One, or a batch's several. None if the body is malformed.
    pub payloads: Vec<Value>,
    pub raw: Bytes,
}

#[derive(Clone, Debug)]
pub struct Canned {
    pub http: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    pub delay: Duration,
}

impl Call {
    /// The first payload's `q`, or the empty string.
    pub fn query(&self) -> &str {
        self.payloads.first().and_then(|payload| payload["q"].as_str()).unwrap_or_default()
    }
}

impl Canned {
    /// An error with one of SerpBase's codes, as HTTP 200, with no delay.
    pub fn refusal(serpbase_status: u32) -> Self {
        Self::json(&envelope::error(serpbase_status, "refused"))
    }

    pub(crate) fn json(body: &Value) -> Self {
        Self { http: 200, headers: Vec::new(), body: body.to_string().into(), delay: Duration::ZERO }
    }
}

/// The payloads in a body: one JSON object, or for a batch an array of them.
pub fn payloads(raw: &[u8], is_batch: bool) -> Vec<Value> {
    match serde_json::from_slice(raw) {
        Ok(Value::Array(items)) if is_batch && items.iter().all(Value::is_object) => items,
        Ok(payload @ Value::Object(_)) if !is_batch => vec![payload],
        _ => Vec::new(),
    }
}
