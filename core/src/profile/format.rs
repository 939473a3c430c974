//! A profile as it is written.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::catalog::Path;
use crate::suggest::excerpt;
use crate::units;
use crate::yaml::{self, one_or_many};

/// Where the API key goes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Key {
    #[default]
    Bearer,
    /// The key is `login:password`.
    Basic,
    Header(HeaderName),
    /// The word before the key in `Authorization`, such as `Token`.
    Scheme(String),
    Query(String),
    Body(String),
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[serde(alias = "get")]
    Get,
    #[default]
    #[serde(alias = "post")]
    Post,
    #[serde(alias = "put")]
    Put,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PayloadPlace {
    Json,
    /// A JSON array that holds the one payload.
    JsonArray,
    Query,
    Form,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RequestShape {
    pub method: Method,
    pub payload: Option<PayloadPlace>,
    pub headers: BTreeMap<HeaderName, String>,
    pub query: BTreeMap<String, String>,
    pub body: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum BodyFormat {
    #[default]
    Json,
    Any,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ReplyShape {
    pub format: BodyFormat,
    #[serde(deserialize_with = "one_or_many")]
    pub charge: Vec<Source>,
    #[serde(deserialize_with = "one_or_many")]
    pub request_id: Vec<Source>,
    #[serde(deserialize_with = "one_or_many")]
    pub error: Vec<Source>,
    pub rules: Vec<Rule>,
}

/// A rule holds when all of its conditions do.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    #[serde(default, deserialize_with = "one_or_many")]
    pub http: Vec<Pattern>,
    pub at: Option<Source>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub is: Vec<Pattern>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub contains: Vec<String>,
    pub outcome: Verdict,
    /// Whether such a reply costs anything, where it reports no charge.
    pub billed: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Success,
    Throttled,
    Transient,
    Invalid,
    OutOfCredits,
    BadKey,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LimitHeaders {
    pub header: HeaderName,
    /// The time that the limit counts over. Without it the limit's number is not used.
    #[serde(deserialize_with = "units::optional_duration")]
    pub window: Option<Duration>,
    pub remaining: HeaderName,
    pub reset: HeaderName,
    pub reset_format: ResetFormat,
}

impl Default for LimitHeaders {
    fn default() -> Self {
        Self {
            header: HeaderName("x-ratelimit-limit".into()),
            window: None,
            remaining: HeaderName("x-ratelimit-remaining".into()),
            reset: HeaderName("x-ratelimit-reset".into()),
            reset_format: ResetFormat::Auto,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ResetFormat {
    Auto,
    Seconds,
    UnixSeconds,
    UnixMilliseconds,
    Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BatchShape {
    /// The member of the request that holds the payloads. Unset: the request is the array.
    pub wrap: Option<String>,
    /// Where the answers are. Unset: the reply is the array.
    pub items: Option<Pointer>,
    #[serde(rename = "match")]
    pub matching: Matching,
    /// How to read one answer, if not like a single call's reply.
    pub item: Option<ReplyShape>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Matching {
    #[default]
    Order,
    /// Each answer holds its payload's position, from 0.
    Index(Pointer),
    /// Each answer repeats a value of its payload, or is the member named by that value.
    Key { payload: Pointer, reply: Option<Pointer> },
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BalanceCall {
    pub path: Path,
    pub method: Option<Method>,
    #[serde(default = "one_second", deserialize_with = "units::duration")]
    pub interval: Duration,
    /// All that is left, expiring credits included; or the allowance, if `used` is given.
    pub total: Source,
    pub used: Option<Source>,
    pub expiring: Option<Source>,
    pub expires_at: Option<Source>,
}

fn one_second() -> Duration {
    Duration::from_secs(1)
}

/// In lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HeaderName(pub String);

/// A JSON pointer, as its unescaped steps.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pointer(pub Vec<String>);

/// A place in a reply: `/a/pointer` or `header Name`.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Source {
    Body(Pointer),
    Header(HeaderName),
}

/// A value to compare with. In `5xx`, each x is any digit.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Pattern {
    Numbers(RangeInclusive<f64>),
    Text(String),
}

impl HeaderName {
    fn parse(name: &str) -> Result<Self, String> {
        match !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            true => Ok(Self(name.to_ascii_lowercase())),
            false => Err(format!("`{}` is not the name of a header", excerpt(name))),
        }
    }
}

impl Pointer {
    fn parse(text: &str) -> Result<Self, String> {
        let steps = text.strip_prefix('/');
        let steps =
            steps.ok_or_else(|| format!("`{}` is not a JSON pointer such as /data/id", excerpt(text)))?;
        Ok(Self(steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect()))
    }
}

impl Source {
    fn parse(text: &str) -> Result<Self, String> {
        match text.strip_prefix("header ") {
            Some(name) => HeaderName::parse(name.trim()).map(Self::Header),
            None => Pointer::parse(text).map(Self::Body).map_err(|not| format!("{not}, nor `header NAME`")),
        }
    }
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, String> {
        let with = |digit| text.replace(['x', 'X'], digit).parse::<f64>().ok().filter(|n| n.is_finite());
        Ok(match with("0").zip(with("9")) {
            Some((low, high)) if !text.starts_with(['x', 'X']) => Self::Numbers(low..=high),
            _ => Self::Text(text.into()),
        })
    }
}

macro_rules! deserialize_by_parsing {
    ($($kind:ty),*) => {$(
        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                yaml::from_text(deserializer, Self::parse)
            }
        }
    )*};
}

deserialize_by_parsing!(HeaderName, Pointer, Source, Pattern);
