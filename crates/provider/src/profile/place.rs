//! The small words of a profile: places in a reply, and values to compare them with.

use std::ops::RangeInclusive;

use creditfleet_model::json::Pointer;
use creditfleet_model::suggest::excerpt;
use creditfleet_model::yaml;
use serde::{Deserialize, Deserializer};

/// In lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HeaderName(pub String);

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

impl Source {
    pub fn pointer(&self) -> Option<&Pointer> {
        match self {
            Self::Body(pointer) => Some(pointer),
            Self::Header(_) => None,
        }
    }

    fn parse(text: &str) -> Result<Self, String> {
        match text.strip_prefix("header ") {
            Some(name) => HeaderName::parse(name.trim()).map(Self::Header),
            None => text.parse().map(Self::Body).map_err(|not| format!("{not}, nor is it `header NAME`")),
        }
    }
}

impl Pattern {
    pub fn matches(&self, value: &str) -> bool {
        match self {
            Self::Numbers(_) => value.parse().is_ok_and(|number| self.covers(number)),
            Self::Text(text) => text.eq_ignore_ascii_case(value),
        }
    }

    pub fn covers(&self, number: f64) -> bool {
        matches!(self, Self::Numbers(range) if range.contains(&number))
    }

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

deserialize_by_parsing!(HeaderName, Source, Pattern);
