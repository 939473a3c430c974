//! Follow-ups: a task for each item of an answer.

use std::collections::{HashMap, HashSet};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use crate::braces::{self, Slot, Unfilled};
use crate::json::{self, Object, Pointer};
use crate::suggest::{self, excerpt};
use crate::task::MAX_PAYLOAD_BYTES;

const FIELDS: [&str; 5] = ["endpoint", "payload", "each", "limit", "then"];
const USUAL_LIMIT: u32 = 20;
const MAX_LIMIT: u32 = 100;
const MAX_DEPTH: u32 = 3;
const MAX_BYTES: usize = 64 << 10;
/// Room for the defaults that are written out when it is stored.
const MAX_STORED_BYTES: usize = MAX_BYTES + 1024;
const TOO_LONG: &str = "it is over the limit of 64 KB";
/// An item is searched once for each.
const MAX_POINTERS: usize = 500;
/// What the payloads of one answer's children may come to, beyond the size of their items.
const MAX_GROWTH_BYTES: usize = 8 << 20;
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
        if payload.len() > MAX_BYTES {
            return Err(TOO_LONG.into());
        } else if json::members(payload).is_none()
            || serde_json::from_str::<serde_json::Value>(payload).is_err()
        {
            return Err(format!("the payload `{}` is not a JSON object", excerpt(payload)));
        }
        let mut pointers = HashSet::new();
        let tried = fill(payload, MAX_PAYLOAD_BYTES, |at| {
            pointers.insert(at.to_string());
            Ok("0")
        });
        if let Err(Unfilled::Lacking(cause)) = tried {
            return Err(cause);
        } else if pointers.len() > MAX_POINTERS {
            return Err(format!("its payload has over {MAX_POINTERS} different pointers"));
        }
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
        if text.len() > MAX_STORED_BYTES {
            return Err(TOO_LONG.into());
        } else if depth > MAX_DEPTH {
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

    /// The payloads of an answer's children, or for each why it cannot be made.
    pub fn payloads_for(&self, items: Vec<&str>) -> impl Iterator<Item = Result<String, String>> {
        let mut room = MAX_GROWTH_BYTES;
        items.into_iter().take(self.limit as usize).map(move |item| {
            room += item.len();
            let mut found = HashMap::new();
            let payload = fill(&self.payload, room.min(MAX_PAYLOAD_BYTES), |at| {
                let value = *found.entry(at.to_string()).or_insert_with(|| at.find(item));
                value.ok_or_else(|| format!("its item has nothing at {at}"))
            });
            let payload = payload.map_err(|why| match why {
                Unfilled::Lacking(cause) => cause,
                Unfilled::TooLong if room < MAX_PAYLOAD_BYTES => {
                    "the follow-ups of that answer would be over 8 MB larger than their items".into()
                }
                Unfilled::TooLong => "its payload would be over the limit of 1 MB".into(),
            })?;
            room -= payload.len();
            Ok(payload)
        })
    }
}

/// A string that is a place and nothing else becomes the value, of whatever type.
fn fill<'a>(
    payload: &str,
    most: usize,
    mut value: impl FnMut(&Pointer) -> Result<&'a str, String>,
) -> Result<String, Unfilled> {
    braces::fill_strings(payload, most, |text, room| {
        if text.rsplit('}').next().is_some_and(|rest| rest.contains(PLACE)) {
            return Err(Unfilled::Lacking(format!("`{}` lacks a closing brace", excerpt(text))));
        }
        let mut whole = None;
        let filled = braces::fill(text, room, |Slot { name, .. }| {
            let found = name.parse().ok().map(|at| value(&at)).transpose()?;
            whole = found.filter(|_| name.len() + 2 == text.len());
            Ok(found.map(json::unquote))
        })?;
        Ok(whole.map_or_else(|| json::quoted(&filled), json::one_line))
    })
}

impl FromStr for Then {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = if text.len() > MAX_BYTES { Err(TOO_LONG.into()) } else { Self::read(text, 1) };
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

#[cfg(test)]
mod tests {
    use super::*;

    fn repeating(times: usize) -> Then {
        Then::new("a", &format!(r#"{{"q":"{}"}}"#, "{/t}".repeat(times)), None, Some("100")).unwrap()
    }

    #[test]
    fn one_answer_makes_children_of_bounded_size_in_all() {
        let item = format!(r#"{{"t":"{}"}}"#, "x".repeat(100_000));
        let made = |times| Vec::from_iter(repeating(times).payloads_for(vec![item.as_str(); 100]));
        assert!(made(1).iter().all(Result::is_ok));
        assert!(made(11).iter().all(|child| child.as_ref().unwrap_err().contains("1 MB")));
        let tenfold = made(10);
        assert!(tenfold[8].is_ok() && tenfold[9].as_ref().unwrap_err().contains("8 MB"));
        assert!(
            tenfold.iter().flatten().map(String::len).sum::<usize>() <= MAX_GROWTH_BYTES + 100 * item.len()
        );
    }
}
