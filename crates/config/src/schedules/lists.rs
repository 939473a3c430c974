//! The keys that stand for flags which may be repeated. Each is read into the texts that those flags would have,
//! so `no` and `00501` stay as they are written.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// `{ gl: us }`, `[gl=us]` or `gl=us`. `V` is what stands after a name in the first form.
pub struct Flags<V>(Vec<String>, PhantomData<V>);

pub type Pairs = Flags<String>;
pub type Variants = Flags<Names>;

/// `[a, b]` or `a,b`.
pub struct Names(Vec<String>);

/// An endpoint, which `with` goes with, or all that a task's `then` may have.
#[derive(Deserialize)]
#[serde(untagged, expecting = "`then` must be an endpoint, or a map with `endpoint` and `payload`")]
pub enum FollowUp {
    Endpoint(String),
    Whole(serde_json::Map<String, serde_json::Value>),
}

impl<V> Deref for Flags<V> {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl fmt::Display for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |name: &String| {
            if name.contains(',') && !name.contains('"') { format!("\"{name}\"") } else { name.clone() }
        };
        f.write_str(&self.iter().map(quoted).collect::<Vec<_>>().join(","))
    }
}

impl<'de, V: Deserialize<'de> + fmt::Display> Deserialize<'de> for Flags<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new(), PhantomData))
    }
}

impl<'de, V: Deserialize<'de> + fmt::Display> Visitor<'de> for Flags<V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("names with their values, such as { gl: us }")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(vec![text.into()], PhantomData))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        Ok(Self(Vec::deserialize(SeqAccessDeserializer::new(list))?, PhantomData))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, V>()? {
            self.0.push(format!("{name}={value}"));
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Names {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list, such as [us, gb]")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.split(',').map(String::from).collect()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Self)
    }
}
