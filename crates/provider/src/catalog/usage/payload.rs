//! What in a model's payload can cost more than its size and its bounds show.

use serde_json::Value;

/// Content that is an image, by its `type` or by a member that it has.
const IMAGES: [&str; 4] = ["image", "image_url", "input_image", "computer_screenshot"];
/// Members that bring in input from elsewhere, or in a form that takes more tokens than bytes.
#[rustfmt::skip]
const REFERRING_MEMBERS: [&str; 10] = [
    "video_url", "audio_url", "input_audio", "audio", "file_id", "file_url", "file_data",
    "previous_response_id", "previous_message_id", "cached_content",
];
const REFERRING_TYPES: [&str; 4] = ["document", "file", "input_file", "item_reference"];
/// The kinds of a document's `source` that the payload holds as text.
const TEXT_SOURCES: [&str; 2] = ["text", "content"];
/// Members that hold a JSON schema or the caller's own data, in which any name is only a name.
const DATA: [&str; 6] = ["parameters", "input_schema", "schema", "input_examples", "arguments", "metadata"];
/// Fields that have the provider do work whose fees and extent the payload does not show.
const ERRANDS: [&str; 4] = ["container", "plugins", "preset", "mcp_servers"];
/// With a model that always searches, this only says how.
const SEARCH_OPTIONS: &str = "web_search_options";

/// Fields that choose other rates or another model, each with its harmless values.
const SURCHARGES: [(&str, &[&str]); 5] = [
    ("service_tier", &["auto", "default", "flex", "standard_only"]),
    ("speed", &["standard"]),
    ("inference_geo", &["global"]),
    ("models", &[]),
    ("fallbacks", &[]),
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

/// A predicted answer is billed as output even where it is not used.
pub(super) fn predicted_bytes(fields: &Value) -> u64 {
    text_bytes(&fields["prediction"])
}

/// Whether the provider may have the model sum up the conversation before it answers.
pub(super) fn may_compact(fields: &Value) -> bool {
    has(&fields["context_management"], &|word| word.starts_with("compact"))
}

/// Work for the provider that nothing bounds.
pub(super) fn errand_in(fields: &Value, always_searches: bool) -> Option<&str> {
    let named = ERRANDS.into_iter().chain((!always_searches).then_some(SEARCH_OPTIONS));
    let is_given = |value: &Value| !value.is_null() && value.as_array().is_none_or(|all| !all.is_empty());
    (named.into_iter().find(|name| is_given(&fields[name])))
        .or(fields["prompt"].is_object().then_some("prompt"))
        .or(fields["model"].as_str().filter(|model| model.ends_with(":online")))
}

/// Whether any name or text in it passes the test.
pub(super) fn has(value: &Value, test: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Array(items) => items.iter().any(|item| has(item, test)),
        Value::Object(members) => members.iter().any(|(name, value)| test(name) || has(value, test)),
        _ => false,
    }
}

fn text_bytes(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(members) => members.values().map(text_bytes).sum(),
        _ => 0,
    }
}

/// A tool in the payload, with the pointer to it.
pub(super) struct Offered<'a> {
    pub kind: &'a str,
    pub place: String,
    pub tool: &'a Value,
}

/// What a payload holds besides text.
#[derive(Default)]
pub(super) struct Contents<'a> {
    pub images: u64,
    /// The first thing, other than an image, whose tokens its size does not show.
    pub reference: Option<&'a str>,
    /// The bytes that images and files take in the payload, which the model does not read as text.
    pub encoded: u64,
    pub tools: Vec<Offered<'a>>,
}

impl<'a> Contents<'a> {
    pub fn of(fields: &'a Value) -> Self {
        let reference = (!fields["conversation"].is_null()).then_some("conversation");
        let mut contents = Self { reference, ..Self::default() };
        contents.read_members(fields, &mut String::new());
        contents
    }

    fn read(&mut self, value: &'a Value, place: &mut String) {
        let kind = value["type"].as_str().unwrap_or_default();
        let is_text = value["source"]["type"].as_str().is_some_and(|source| TEXT_SOURCES.contains(&source));
        if let Value::Array(items) = value {
            for (index, item) in items.iter().enumerate() {
                self.read_below(item, place, &index.to_string());
            }
        } else if IMAGES.contains(&kind) || !value["image_url"].is_null() {
            (self.images, self.encoded) = (self.images + 1, self.encoded + text_bytes(value));
        } else if REFERRING_TYPES.contains(&kind) && !is_text {
            self.reference.get_or_insert(kind);
            self.encoded += text_bytes(value);
        } else if !kind.ends_with("tool_use") {
            // The rest of a tool's use is the arguments that the model gave it.
            self.read_members(value, place);
        }
    }

    fn read_members(&mut self, value: &'a Value, place: &mut String) {
        for (name, member) in value.as_object().into_iter().flatten() {
            match name.as_str() {
                name if member.is_null() || DATA.contains(&name) => {}
                // At the top, `audio` asks for a spoken answer.
                "audio" if place.is_empty() => {}
                name if REFERRING_MEMBERS.contains(&name) => _ = self.reference.get_or_insert(name),
                name => {
                    if name == "tools" {
                        self.note_tools(member, place);
                    }
                    self.read_below(member, place, name);
                }
            }
        }
    }

    fn read_below(&mut self, value: &'a Value, place: &mut String, step: &str) {
        if value.is_array() || value.is_object() {
            let length = place.len();
            place.extend(["/", &step.replace('~', "~0").replace('/', "~1")]);
            self.read(value, place);
            place.truncate(length);
        }
    }

    fn note_tools(&mut self, tools: &'a Value, place: &str) {
        for (index, tool) in tools.as_array().into_iter().flatten().enumerate() {
            // A tool that runs in the provider's container is paid for as that container is.
            let hosted = tool["environment"]["type"].as_str().filter(|kind| kind.starts_with("container"));
            if let Some(kind) = hosted.or(tool["type"].as_str()) {
                self.tools.push(Offered { kind, place: format!("{place}/tools/{index}"), tool });
            }
        }
    }
}
