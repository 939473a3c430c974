//! What in a model's payload can cost more than its size and its bounds show.

use serde_json::Value;

/// Members that bring in input from elsewhere, or in a form that takes more tokens than bytes.
#[rustfmt::skip]
const REFERRING_MEMBERS: [&str; 13] = [
    "image_url", "video_url", "audio_url", "input_audio", "audio", "file_id", "file_url", "file_data",
    "previous_response_id", "web_search_options", "mcp_servers", "vector_store_ids", "cached_content",
];
/// The same, but only at the top: these are common words in the schemas that a payload may hold.
const REFERRING_FIELDS: [&str; 4] = ["conversation", "container", "plugins", "preset"];
const REFERRING_TYPES: [&str; 6] =
    ["image", "document", "file", "input_image", "input_file", "item_reference"];
/// Members that hold a JSON schema, in which any name is only a name.
const SCHEMAS: [&str; 3] = ["parameters", "input_schema", "schema"];

/// Fields that choose other rates or another model, or that are billed past the bound, each with its harmless values.
const SURCHARGES: [(&str, &[&str]); 6] = [
    ("service_tier", &["auto", "default", "flex", "standard_only"]),
    ("speed", &["standard"]),
    ("inference_geo", &["global"]),
    ("models", &[]),
    ("prediction", &[]),
    ("context_management", &[]),
];

pub(super) fn surcharges_in(fields: &Value) -> impl Iterator<Item = &'static str> {
    let applies = |(name, harmless): &(&str, &[&str])| match &fields[name] {
        Value::Null | Value::Number(_) => false,
        value => !harmless.iter().any(|harmless| value == harmless),
    };
    SURCHARGES.into_iter().filter(applies).map(|(name, _)| name)
}

pub(super) fn may_surcharge(field: &str) -> bool {
    SURCHARGES.iter().any(|(name, _)| *name == field)
}

/// A list of prompts gets its answers for each, unless it is one prompt as a list of tokens.
pub(super) fn prompts_in(fields: &Value) -> u64 {
    let prompts = fields["prompt"].as_array().into_iter().flatten();
    prompts.filter(|prompt| !prompt.is_number()).count().max(1) as u64
}

/// What in a payload makes the provider read more than the payload's own text.
pub(super) fn reference_in(fields: &Value) -> Option<&str> {
    let mut tools = fields["tools"].as_array().into_iter().flatten().filter_map(|tool| tool["type"].as_str());
    let searching = fields["model"].as_str().filter(|model| model.ends_with(":online"));
    (REFERRING_FIELDS.into_iter().find(|name| !fields[name].is_null()))
        .or(fields["prompt"].is_object().then_some("prompt"))
        .or(searching)
        .or_else(|| tools.find(|kind| !matches!(*kind, "function" | "custom")))
        .or_else(|| reference_below(fields))
}

fn reference_below(value: &Value) -> Option<&str> {
    match value {
        Value::Array(items) => items.iter().find_map(reference_below),
        Value::Object(members) => members.iter().find_map(|(name, value)| match name.as_str() {
            name if value.is_null() || SCHEMAS.contains(&name) => None,
            name if REFERRING_MEMBERS.contains(&name) => Some(name),
            "type" if value.is_string() => value.as_str().filter(|kind| REFERRING_TYPES.contains(kind)),
            _ => reference_below(value),
        }),
        _ => None,
    }
}
