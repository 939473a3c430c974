//! The item at which a chain's pages stop: `POINTER OP VALUE`, or the site of a rank check.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::site::Site;
use crate::braces::Unfilled;
use crate::json::{self, Pointer};
use crate::suggest::{self, excerpt};
use crate::{braces, yaml};

const MAX_BYTES: usize = 2048;
/// How a rank check begins where it is stored.
const RANK: &str = "rank ";
const OPERATORS: [(&str, Operator); 3] =
    [("is", Operator::Is), ("contains", Operator::Contains), ("host", Operator::Host)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Until {
    /// Unset, it is the link that the catalog's `hits` name.
    pub at: Option<Pointer>,
    pub operator: Operator,
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Is,
    Contains,
    Host,
}

impl Until {
    /// The first hit on a site.
    pub fn rank(site: &str) -> Result<Self, String> {
        if site.len() > MAX_BYTES {
            return Err(format!("rank `{}` is over {MAX_BYTES} bytes long", excerpt(site)));
        } else if !site.contains('{') {
            Site::parse(site).map_err(|cause| format!("rank: {cause}"))?;
        }
        Ok(Self { at: None, operator: Operator::Host, value: site.trim().into() })
    }

    pub fn one_of(until: Option<Self>, rank: Option<Self>) -> Result<Option<Self>, String> {
        match (until, rank) {
            (Some(_), Some(_)) => Err("`rank` stands for an `until` of its own; keep one of the two".into()),
            (until, rank) => Ok(until.or(rank)),
        }
    }

    pub fn is_a_rank(&self) -> bool {
        self.at.is_none()
    }

    /// The option that asked for it.
    fn name(&self) -> &'static str {
        if self.is_a_rank() { "rank" } else { "until" }
    }

    /// With `{tag.NAME}` and `{payload.NAME}` filled in for one task.
    pub fn filled(self, payload: &str, tags: Option<&str>) -> Result<Self, String> {
        let value = braces::fill(&self.value, MAX_BYTES, |slot| {
            look_up(self.name(), slot.name, payload, tags.unwrap_or("{}")).map(|found| Some(found.into()))
        });
        let value = value.map_err(|why| match why {
            Unfilled::Lacking(cause) => cause,
            Unfilled::TooLong => {
                format!("{} is over {MAX_BYTES} bytes long once it is filled in", self.name())
            }
        })?;
        let value = match self.operator {
            Operator::Host => {
                Site::parse(&value).map_err(|cause| format!("{}: {cause}", self.name()))?.to_string()
            }
            _ => value.trim().to_lowercase(),
        };
        Ok(Self { value, ..self })
    }

    fn read(text: &str) -> Result<Self, String> {
        let word = |text: &'_ str| {
            text.trim().split_once(char::is_whitespace).map(|(a, b)| (a.to_owned(), b.trim().to_owned()))
        };
        let Some((at, (operator, value))) = word(text).and_then(|(at, rest)| Some((at, word(&rest)?))) else {
            return Err("it must be POINTER OP VALUE, such as `/link host example.com`".into());
        };
        let known = OPERATORS.iter().find(|(name, _)| name.eq_ignore_ascii_case(&operator));
        let unknown = || suggest::unknown("operator", &operator, OPERATORS.map(|(name, _)| name));
        Ok(Self { at: Some(at.parse()?), operator: known.ok_or_else(unknown)?.1, value })
    }
}

fn look_up(option: &str, name: &str, payload: &str, tags: &str) -> Result<String, String> {
    let (kind, object, member) = match name.split_once('.') {
        Some(("tag", member)) => ("tag", tags, member),
        Some(("payload", member)) => ("payload field", payload, member),
        _ => {
            return Err(format!(
                "{option}: `{{{}}}` is neither {{tag.NAME}} nor {{payload.NAME}}",
                excerpt(name)
            ));
        }
    };
    let value = match kind {
        "tag" => crate::tag::find(object, member).map(|(_, value)| value),
        _ => json::member(object, member),
    };
    let value = value.filter(|value| *value != "null").map(json::unquote);
    value.filter(|value| !value.trim().is_empty()).map(Into::into).ok_or_else(|| {
        format!(
            "{option} needs the {kind} `{}`, which this task lacks; add it, or change `{option}`",
            excerpt(member)
        )
    })
}

impl FromStr for Until {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = if text.len() > MAX_BYTES {
            Err(format!("it is over {MAX_BYTES} bytes long"))
        } else {
            Self::read(text)
        };
        read.map_err(|cause| format!("until `{}`: {cause}", excerpt(text)))
    }
}

impl fmt::Display for Until {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operator, _) = OPERATORS[self.operator as usize];
        match &self.at {
            Some(at) => write!(f, "{at} {operator} {}", self.value),
            None => write!(f, "{RANK}{}", self.value),
        }
    }
}

impl Serialize for Until {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Until {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::from_text(deserializer, |text| {
            text.strip_prefix(RANK).map_or_else(|| Self::read(text), Self::rank)
        })
    }
}
