//! JSON handled as text, so that numbers keep every digit.

mod members;
pub mod pick;

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

pub use self::members::Members;
use crate::suggest::excerpt;
use crate::yaml;

/// A JSON pointer, such as `/data/id`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Pointer(String);

impl Pointer {
    /// The names and positions that it goes through, unescaped.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = Cow<'_, str>> {
        self.0[1..].split('/').map(unescaped)
    }

    pub fn last_step(&self) -> Self {
        Self(self.0[self.0.rfind('/').unwrap_or_default()..].into())
    }

    /// The JSON text that it names, unless that is missing or null. `/` alone names all of `json`.
    pub fn find<'a>(&self, json: &'a str) -> Option<&'a str> {
        pointed(json, if self.0 == "/" { "" } else { &self.0 }).filter(|found| *found != "null")
    }

    /// The elements of the list that it names. Any other value counts as a list of one.
    pub fn items<'a>(&self, json: &'a str) -> Vec<&'a str> {
        let Some(found) = self.find(json) else { return Vec::new() };
        elements(found).map_or(vec![found], |items| items.into_iter().map(RawValue::get).collect())
    }
}

impl FromStr for Pointer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.starts_with('/') {
            true => Ok(Self(text.into())),
            false => Err(format!(
                "`{}` is not a JSON pointer, which starts with a slash, as in /link",
                excerpt(text)
            )),
        }
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Pointer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::from_text(deserializer, str::parse)
    }
}

/// A reply as text, in UTF-8 unless a byte-order mark names another encoding. A stray byte gets a stand-in.
pub fn readable(body: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(body).0
}

pub fn members(json: &str) -> Option<Vec<(String, &RawValue)>> {
    serde_json::from_str::<Members<String>>(json).ok().map(|members| members.0)
}

/// Of a repeated name the last counts.
pub fn member<'a>(json: &'a str, name: &str) -> Option<&'a str> {
    members(json)?.into_iter().rfind(|(found, _)| found == name).map(|(_, value)| value.get())
}

pub fn elements(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

pub fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

/// The commas between its values, which tell how many it has before any is built.
pub fn commas(json: &str) -> usize {
    let (mut count, mut in_string, mut bytes) = (0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b',' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

pub fn is_number(text: &str) -> bool {
    text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) && is_json(text)
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A JSON string's own text; any other value as it is written.
pub fn unquote(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if text.contains('\\') => serde_json::from_str(json).map_or(text.into(), Cow::Owned),
        Some(text) => text.into(),
        None => json.into(),
    }
}

/// The part of `json` that a JSON pointer names.
pub fn pointed<'a>(json: &'a str, pointer: &str) -> Option<&'a str> {
    pointer.split('/').skip(1).try_fold(json.trim(), |json, step| match json.starts_with('[') {
        true => Some(elements(json)?.get(step.parse::<usize>().ok()?)?.get()),
        false => member(json, &unescaped(step)),
    })
}

fn unescaped(step: &str) -> Cow<'_, str> {
    if step.contains('~') { step.replace("~1", "/").replace("~0", "~").into() } else { step.into() }
}

/// An object with that member set to `value`, or taken out.
pub fn with_member(json: &str, name: &str, value: Option<&str>) -> String {
    let mut object = Object::default();
    let others = members(json).unwrap_or_default().into_iter().filter(|(other, _)| other != name);
    others.for_each(|(other, value)| object.add(&other, value.get()));
    value.into_iter().for_each(|value| object.add(name, value));
    object.finish().unwrap_or_else(|| "{}".into())
}

/// The same value, with each string replaced by the JSON that `change` makes of its text. Members' names stay.
pub fn map_strings<E>(json: &str, change: &mut impl FnMut(&str) -> Result<String, E>) -> Result<String, E> {
    if let Some(members) = members(json) {
        let mut object = Object::default();
        for (name, value) in members {
            object.add(&name, &map_strings(value.get(), change)?);
        }
        Ok(object.finish().unwrap_or_else(|| "{}".into()))
    } else if let Some(elements) = elements(json) {
        let changed: Result<Vec<_>, E> =
            elements.iter().map(|element| map_strings(element.get(), change)).collect();
        Ok(format!("[{}]", changed?.join(",")))
    } else if json.starts_with('"') {
        change(&unquote(json))
    } else {
        Ok(json.into())
    }
}

/// Valid JSON holds a line break only between tokens, where dropping it changes nothing.
pub fn one_line(json: &str) -> String {
    json.split(['\r', '\n']).map(str::trim_ascii).collect()
}

/// Builds an object on one line from values that are JSON already.
#[derive(Default)]
pub struct Object(String);

impl Object {
    pub fn add(&mut self, name: &str, json: &str) {
        self.0.extend([if self.0.is_empty() { "{" } else { "," }, &quoted(name), ":", json]);
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn finish(self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0 + "}")
    }
}
