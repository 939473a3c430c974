//! Prices that are paid once for every so many units that a payload asks for.

use std::fmt;
use std::num::NonZeroU32;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::when::{amount, field};

/// Stands in for the size of a call where the catalog has no `default`.
const USUAL_UNITS: u32 = 1000;

/// Of several ways to count, the largest holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Multiplier(Vec<Per>);

/// The price is paid once for every `each` units, or part of that, which `field` asks for.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Per {
    field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    each: Option<NonZeroU32>,
    /// The units where the payload names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<u32>,
    /// Another field, for each of whose units those of `field` are asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    times: Option<String>,
    /// The field's length counts even where it reads as a number.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    text: bool,
}

impl Multiplier {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn fields(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|per| per.times.iter().chain([&per.field]))
    }

    pub fn of(&self, payload: &Value) -> u64 {
        self.0.iter().map(|per| per.steps(per.units(payload))).max().unwrap_or(1)
    }

    /// For a call of the usual size.
    pub fn usual(&self) -> u64 {
        self.0.iter().map(|per| per.steps(per.default.unwrap_or(USUAL_UNITS).into())).max().unwrap_or(1)
    }
}

impl Per {
    fn units(&self, payload: &Value) -> f64 {
        let own = field(payload, &self.field).and_then(|value| size(value, self.text));
        let times = self.times.as_ref().and_then(|name| amount(field(payload, name)?));
        own.or(self.default.map(f64::from)).unwrap_or(1.0) * times.unwrap_or(1.0).max(1.0)
    }

    fn steps(&self, units: f64) -> u64 {
        ((units / f64::from(self.each.map_or(1, NonZeroU32::get))).ceil() as u64).max(1)
    }
}

/// A number, or the length of a list or a text. With `is_text`, a list counts the texts in it.
fn size(value: &Value, is_text: bool) -> Option<f64> {
    let number = amount(value).filter(|number| number.is_finite() && !is_text);
    match value {
        Value::String(text) if text.trim().is_empty() && !is_text => None,
        Value::String(text) => number.or(Some(text.chars().count() as f64)),
        Value::Array(items) if is_text => Some(items.iter().filter_map(|item| size(item, true)).sum()),
        other if is_text => Some(other.to_string().chars().count() as f64),
        _ => number,
    }
}

// By hand, because an untagged enum would lose the line of an error.
impl<'de> Deserialize<'de> for Multiplier {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrSeveral).map(Self)
    }
}

struct OneOrSeveral;

impl<'de> de::Visitor<'de> for OneOrSeveral {
    type Value = Vec<Per>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("details with a `field`, or a list of them")
    }

    fn visit_unit<E>(self) -> Result<Vec<Per>, E> {
        Ok(Vec::new())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Vec<Per>, A::Error> {
        Per::deserialize(MapAccessDeserializer::new(map)).map(|per| vec![per])
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Vec<Per>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list))
    }
}

impl Serialize for Multiplier {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [only] => only.serialize(serializer),
            several => several.serialize(serializer),
        }
    }
}
