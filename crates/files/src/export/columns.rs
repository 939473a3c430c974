//! The values that `--columns` chooses. A name is a sheet's heading, or a path such as `body.choices.0.text`.

use creditfleet_model::json::{elements, member, one_line};
use creditfleet_model::tag;

use super::record::{Record, fixed_names};

/// Those of `names` that the row has, in their order. `body` is the result's, if that is JSON.
pub fn choose<'a>(names: &'a [String], record: &Record, body: Option<&str>) -> Vec<(&'a str, String)> {
    let value = |name: &'a String| Some((name.as_str(), one_line(find(name, record, body)?)));
    names.iter().filter_map(value).collect()
}

fn find<'a>(name: &str, record: &'a Record, body: Option<&'a str>) -> Option<&'a str> {
    let own = |name: &str| record.iter().find(|(own, _)| *own == name).map(|(_, json)| json.as_str());
    let within = |part: &str, path: &str| below(own(part)?, path);
    if let Some(cell) = own("kept").and_then(|kept| member(kept, name)) {
        return Some(cell);
    }
    match name.split_once('.') {
        Some((part, name)) if tag::same(part, "tag") || part == "tags" => {
            Some(tag::find(own("tags")?, name)?.1)
        }
        Some((part @ ("kept" | "payload" | "item"), path)) => within(part, path),
        Some(("body", path)) => below(body?, path),
        Some(("result", name)) => own(name),
        // Such a heading is the result's, also in a row that has no value for it.
        _ if fixed_names(true).any(|fixed| fixed == name) => own(name),
        _ => own(name)
            .or_else(|| within("payload", name))
            .or_else(|| within("item", name))
            .or_else(|| own("body").and(below(body?, name))),
    }
}

/// A member's own name may hold dots, so the longest one is tried first.
fn below<'a>(json: &'a str, path: &str) -> Option<&'a str> {
    let step = |name: &str| match json.trim_start().starts_with('[') {
        true => Some(elements(json)?.get(name.parse::<usize>().ok()?)?.get()),
        false => member(json, name),
    };
    let deeper = |(dot, _)| below(step(&path[..dot])?, &path[dot + 1..]);
    step(path).or_else(|| path.rmatch_indices('.').find_map(deeper))
}
