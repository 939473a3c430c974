//! Values that a payload is given as it is sent, so that the price reserved for it holds.

use creditfleet_model::json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A member's name or a JSON pointer, and the value to put there.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Addition(pub String, pub Value);

/// The payload with the additions, if there are any. All its other values keep their text.
pub fn added<'a>(payload: &str, additions: impl IntoIterator<Item = &'a Addition>) -> Option<String> {
    additions.into_iter().fold(None, |changed: Option<String>, Addition(place, value)| {
        let steps: Vec<_> = match place.parse::<json::Pointer>() {
            Ok(pointer) => pointer.steps().map(String::from).collect(),
            Err(_) => vec![place.clone()],
        };
        Some(with_value(changed.as_deref().unwrap_or(payload), &steps, &value.to_string()))
    })
}

fn with_value(text: &str, steps: &[String], value: &str) -> String {
    let [step, rest @ ..] = steps else { return value.into() };
    if let Some((items, chosen)) = json::elements(text).zip(step.parse::<usize>().ok()) {
        let items = items.iter().enumerate().map(|(index, item)| match index == chosen {
            true => with_value(item.get(), rest, value),
            false => item.get().to_owned(),
        });
        return format!("[{}]", items.collect::<Vec<_>>().join(","));
    }
    json::with_member(text, step, Some(&with_value(json::member(text, step).unwrap_or("{}"), rest, value)))
}
