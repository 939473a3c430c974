//! Finds a few values in a JSON text without building the rest of it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Pointer, unquote};

const ROOT: usize = 0;

/// A set of pointers, as a tree of their steps.
pub struct Picker {
    /// For each node, its steps and the nodes that they lead to.
    steps: Vec<Vec<(String, usize)>>,
}

/// The JSON text found at each node of a picker.
pub struct Picked<'a> {
    picker: &'a Picker,
    values: Vec<Option<&'a str>>,
    pub is_json: bool,
}

impl Picker {
    pub fn new<'a>(pointers: impl IntoIterator<Item = &'a Pointer>) -> Self {
        let mut picker = Self { steps: vec![Vec::new()] };
        for pointer in pointers {
            pointer.steps().fold(ROOT, |node, step| {
                picker.child(node, step.as_bytes()).unwrap_or_else(|| {
                    let child = picker.steps.len();
                    picker.steps[node].push((step.to_string(), child));
                    picker.steps.push(Vec::new());
                    child
                })
            });
        }
        picker
    }

    /// Nothing is found in a text that is not JSON throughout.
    pub fn pick<'a>(&'a self, json: &'a str) -> Picked<'a> {
        let mut picked = Picked { picker: self, values: vec![None; self.steps.len()], is_json: true };
        if picked.scan(ROOT, json).is_err() {
            picked.values.fill(None);
            picked.is_json = false;
        }
        picked
    }

    fn child(&self, node: usize, step: &[u8]) -> Option<usize> {
        self.steps[node].iter().find(|(name, _)| name.as_bytes() == step).map(|&(_, child)| child)
    }
}

impl<'a> Picked<'a> {
    /// The JSON text at one of the picker's pointers, unless it is missing or null.
    pub fn raw(&self, pointer: &Pointer) -> Option<&'a str> {
        let node = pointer.steps().try_fold(ROOT, |node, step| self.picker.child(node, step.as_bytes()))?;
        self.values[node].filter(|&json| json != "null")
    }

    /// Like `raw`, but a string loses its quotes and escapes.
    pub fn text(&self, pointer: &Pointer) -> Option<Cow<'a, str>> {
        self.raw(pointer).map(unquote)
    }

    fn scan(&mut self, node: usize, json: &'a str) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_str(json);
        if json.trim_start().starts_with(['{', '[']) {
            parser.deserialize_any(Scan { picked: self, node })?;
        } else {
            parser.deserialize_ignored_any(IgnoredAny)?;
        }
        parser.end()?;
        for &(_, child) in &self.picker.steps[node] {
            if let Some(json) = self.values[child].filter(|_| !self.picker.steps[child].is_empty()) {
                self.scan(child, json)?;
            }
        }
        Ok(())
    }
}

struct Scan<'p, 'a> {
    picked: &'p mut Picked<'a>,
    node: usize,
}

impl<'a> Visitor<'a> for Scan<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(child) = members.next_key_seed(Step(self.picked.picker, self.node))? {
            match child {
                Some(child) => self.picked.values[child] = Some(members.next_value::<&RawValue>()?.get()),
                None => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<(), A::Error> {
        let mut index = 0_usize;
        while let Some(item) = items.next_element::<&RawValue>()? {
            let steps = &self.picked.picker.steps[self.node];
            if let Some(&(_, child)) = steps.iter().find(|(step, _)| step.parse() == Ok(index)) {
                self.picked.values[child] = Some(item.get());
            }
            index += 1;
        }
        Ok(())
    }
}

/// Reads a member's name as the node that it leads to, with no allocation.
struct Step<'a>(&'a Picker, usize);

impl<'de> DeserializeSeed<'de> for Step<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Option<usize>, D::Error> {
        deserializer.deserialize_bytes(self)
    }
}

impl Visitor<'_> for Step<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a member's name")
    }

    fn visit_bytes<E>(self, name: &[u8]) -> Result<Option<usize>, E> {
        Ok(self.0.child(self.1, name))
    }
}
