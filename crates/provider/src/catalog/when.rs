//! Conditions on a payload, a reply or one of its items.

use std::collections::BTreeMap;

use creditfleet_model::suggest::excerpt;
use creditfleet_model::yaml;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Holds if each field that it names passes its test.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct When(BTreeMap<String, Test>);

impl When {
    pub fn holds(&self, json: &Value) -> bool {
        self.0.iter().all(|(name, test)| field(json, name).is_some_and(|value| test.holds(value)))
    }

    pub fn fields(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    /// `*`
    Present,
    /// `> 10`
    Over(f64),
    /// `! false`
    Not(String),
    /// `~ site: inurl:`
    Has(Vec<String>),
    Is(String),
}

/// A top-level member, or a nested one by JSON pointer.
pub(super) fn field<'a>(payload: &'a Value, name: &str) -> Option<&'a Value> {
    let value = if name.starts_with('/') { payload.pointer(name) } else { payload.get(name) };
    value.filter(|value| !value.is_null())
}

/// A number, also when written as a string, or the length of a list.
pub(super) fn amount(value: &Value) -> Option<f64> {
    match value {
        Value::String(text) => text.trim().parse().ok(),
        Value::Array(items) => Some(items.len() as f64),
        _ => value.as_f64(),
    }
}

impl Test {
    // Loose, because `true`, "true" and "True" are the same to a provider that reads a query string.
    fn holds(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Present, _) => true,
            (Self::Over(bound), _) => amount(value).is_some_and(|amount| amount > *bound),
            (Self::Not(word), _) => value.is_object() || !Self::Is(word.clone()).holds(value),
            (Self::Has(words), _) => {
                value.as_str().is_some_and(|text| words.iter().any(|word| has(text, word)))
            }
            (Self::Is(_), Value::Array(items)) => items.iter().any(|item| self.holds(item)),
            (Self::Is(_), Value::Object(members)) => members.values().any(|member| self.holds(member)),
            (Self::Is(word), Value::String(text)) => word.eq_ignore_ascii_case(text),
            (Self::Is(word), Value::Bool(flag)) => word.to_lowercase().parse() == Ok(*flag),
            (Self::Is(word), _) => value.as_f64().is_some_and(|number| word.parse() == Ok(number)),
        }
    }
}

/// Whether the text has the word, other than as a part of a longer one.
fn has(text: &str, word: &str) -> bool {
    let (text, word, letter) = (text.to_lowercase(), word.to_lowercase(), char::is_alphanumeric);
    text.match_indices(&word).any(|(start, _)| {
        let goes_on = word.ends_with(letter) && text[start + word.len()..].starts_with(letter);
        !(goes_on || word.starts_with(letter) && text[..start].ends_with(letter))
    })
}

impl<'de> Deserialize<'de> for Test {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::from_text(deserializer, |text| match text.strip_prefix('>') {
            Some(bound) => (bound.trim().parse().ok().filter(|bound: &f64| bound.is_finite()))
                .map(Self::Over)
                .ok_or_else(|| format!("`{}` is not a comparison such as \"> 10\"", excerpt(text))),
            None if text == "*" => Ok(Self::Present),
            None => Ok(match text.split_once(' ') {
                Some(("!", word)) => Self::Not(word.into()),
                Some(("~", words)) => Self::Has(words.split_whitespace().map(String::from).collect()),
                _ => Self::Is(text.into()),
            }),
        })
    }
}

impl Serialize for Test {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Present => serializer.serialize_str("*"),
            Self::Over(bound) => serializer.collect_str(&format_args!("> {bound}")),
            Self::Not(word) => serializer.collect_str(&format_args!("! {word}")),
            Self::Has(words) => serializer.collect_str(&format_args!("~ {}", words.join(" "))),
            Self::Is(word) => serializer.serialize_str(word),
        }
    }
}
