//! Follow-ups: a task for each item of an answer.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use crate::braces::{self, Slot};
use crate::json::{self, Object, Pointer};
use crate::suggest::{self, excerpt};

const FIELDS: [&str; 5] = ["endpoint", "payload", "each", "limit", "then"];
const USUAL_LIMIT: u32 = 20;
const MAX_LIMIT: u32 = 100;
const MAX_DEPTH: u32 = 3;
const MAX_BYTES: usize = 64 << 10;
/// How a place for an item's value begins.
const PLACE: &str = "{/";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Then {
    pub endpoint: String,
    /// A JSON object, whose strings may hold `{/pointer}`.
    pub payload: String,
    /// Where the answer's items are. Unset, the catalog's `paging.items` says.
    pub each: Option<Pointer>,
    pub limit: u32,
    pub then: Option<Box<Then>>,
}

impl Then {
    /// One level of follow-ups, as the command line gives it. `payload` is a JSON object.
    pub fn new(
        endpoint: &str,
        payload: &str,
        each: Option<&str>,
        limit: Option<&str>,
    ) -> Result<Self, String> {
        if json::members(payload).is_none() || serde_json::from_str::<serde_json::Value>(payload).is_err() {
            return Err(format!("the payload `{}` is not a JSON object", excerpt(payload)));
        }
        json::map_strings(payload, &mut |text| fill(text, |_| Ok("0")))?;
        let limit = limit.map_or(Ok(USUAL_LIMIT), |text| {
            let limit = text.trim().parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
            limit.ok_or_else(|| {
                format!("limit `{}` must be a whole number from 1 to {MAX_LIMIT}", excerpt(text))
            })
        })?;
        let each = each.map(str::parse).transpose().map_err(|cause| format!("each: {cause}"))?;
        Ok(Self { endpoint: endpoint.into(), payload: json::one_line(payload), each, limit, then: None })
    }

    fn read(text: &str, depth: u32) -> Result<Self, String> {
        if depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} deep"));
        }
        let members =
            json::members(text).ok_or_else(|| format!("`{}` is not a JSON object", excerpt(text)))?;
        if let Some((name, _)) = members.iter().find(|(name, _)| !FIELDS.contains(&name.as_str())) {
            return Err(suggest::unknown("field", name, FIELDS));
        }
        let [endpoint, payload, each, limit, then] =
            FIELDS.map(|name| json::member(text, name).filter(|value| *value != "null"));
        let endpoint = json::unquote(endpoint.ok_or("it has no `endpoint`")?);
        let (each, limit) = (each.map(json::unquote), limit.map(json::unquote));
        Ok(Self {
            then: then.map(|then| Self::read(then, depth + 1).map(Box::new)).transpose()?,
            ..Self::new(&endpoint, payload.ok_or("it has no `payload`")?, each.as_deref(), limit.as_deref())?
        })
    }

    pub fn to_json(&self) -> String {
        let mut object = Object::default();
        object.add("endpoint", &json::quoted(&self.endpoint));
        object.add("payload", &self.payload);
        object.add("limit", &self.limit.to_string());
        self.each.iter().for_each(|each| object.add("each", &json::quoted(&each.to_string())));
        self.then.iter().for_each(|then| object.add("then", &then.to_json()));
        object.finish().unwrap_or_default()
    }

    /// Whether some of this JSON is yet to be filled in from an item.
    pub fn has_a_place(json: &str) -> bool {
        json.contains(PLACE)
    }

    /// The payload of an item's child. The error says what the item lacks.
    pub fn payload_for(&self, item: &str) -> Result<String, String> {
        let value = |at: &Pointer| at.find(item).ok_or_else(|| format!("its item has nothing at {at}"));
        json::map_strings(&self.payload, &mut |text| fill(text, value))
    }
}

/// The JSON for a string of the payload. One that is a place and nothing else becomes the value, of whatever type.
fn fill<'a>(text: &str, value: impl Fn(&Pointer) -> Result<&'a str, String>) -> Result<String, String> {
    if text.rsplit('}').next().is_some_and(|rest| rest.contains(PLACE)) {
        return Err(format!("`{}` lacks a closing brace", excerpt(text)));
    }
    let mut whole = None;
    let filled = braces::fill(text, |Slot { name, .. }| {
        let found = name.parse().ok().map(|at| value(&at)).transpose()?;
        whole = found.filter(|_| name.len() + 2 == text.len());
        Ok::<_, String>(found.map(json::unquote))
    })?;
    Ok(whole.map_or_else(|| json::quoted(&filled), json::one_line))
}

impl FromStr for Then {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = if text.len() > MAX_BYTES {
            Err("it is over the limit of 64 KB".into())
        } else {
            Self::read(text, 1)
        };
        read.map_err(|cause| format!("then: {cause}"))
    }
}

impl Serialize for Then {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.to_json()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Then {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(Box::<RawValue>::deserialize(deserializer)?.get(), 1).map_err(de::Error::custom)
    }
}
