//! Tags' names, which match whatever their case. A task keeps them as they were written.

use std::collections::{BTreeMap, HashMap};

use crate::json::members;
use crate::suggest::excerpt;

pub const MAX_TAGS_BYTES: usize = 16 << 10;

pub fn parse_tags(tags: &str) -> Result<BTreeMap<String, String>, String> {
    if tags.len() > MAX_TAGS_BYTES {
        return Err(format!("the tags are {} bytes, over the limit of 16 KB", tags.len()));
    }
    let parsed: BTreeMap<String, String> = serde_json::from_str(tags)
        .map_err(|error| format!("tags `{}` are not a JSON object of strings: {error}", excerpt(tags)))?;
    // Postgres cannot hold NUL in text, so such a tag could not be reported on.
    match parsed.iter().any(|(name, value)| name.contains('\0') || value.contains('\0')) {
        true => Err(format!("tags `{}` hold a NUL character", excerpt(tags))),
        false => Ok(parsed),
    }
}

/// A name as it is compared.
pub fn fold(name: &str) -> String {
    name.to_lowercase()
}

pub fn same(one: &str, other: &str) -> bool {
    one == other || fold(one) == fold(other)
}

/// A tag's name as `tags` spells it, and its value as JSON. `tags` is a JSON object.
pub fn find<'a>(tags: &'a str, name: &str) -> Option<(String, &'a str)> {
    let alike = members(tags)?.into_iter().filter(|(own, _)| same(own, name));
    alike.max_by_key(|(own, _)| own == name).map(|(own, value)| (own, value.get()))
}

/// The tags of a task that is being sent. One name with two values would leave it open whose allowance pays.
pub fn checked(tags: &str) -> Result<BTreeMap<String, String>, String> {
    let (parsed, mut seen) = (parse_tags(tags)?, HashMap::new());
    for (name, value) in parsed.iter().filter(|_| parsed.len() > 1) {
        if let Some((other, _)) = seen.insert(fold(name), (name, value)).filter(|other| other.1 != value) {
            let (other, name) = (excerpt(other), excerpt(name));
            return Err(format!(
                "the tags `{other}` and `{name}` are one, since case does not count; keep one"
            ));
        }
    }
    Ok(parsed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_in_any_case_and_has_one_value() {
        assert_eq!(find(r#"{"Клиент":"a"}"#, "КЛИЕНТ"), Some(("Клиент".into(), r#""a""#)));
        assert_eq!(find(r#"{"clients":"a"}"#, "client"), None);
        assert!(checked(r#"{"Client":"a","client":"a"}"#).is_ok());
        assert!(checked(r#"{"Client":"a","client":"b"}"#).unwrap_err().contains("`Client` and `client`"));
    }
}
