//! Messages that name the nearest valid word.

/// The name that `word` most resembles, ignoring case.
pub fn nearest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = excerpt(word).to_lowercase();
    names.into_iter().min_by_key(|name| strsim::damerau_levenshtein(&word, &name.to_lowercase()))
}

/// Such as: unknown endpoint `google/serch`; did you mean `google/search`?
pub fn unknown<'a>(kind: &str, word: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let hint = nearest(word, names).map(|name| format!("; did you mean `{name}`?"));
    format!("unknown {kind} `{}`{}", excerpt(word), hint.unwrap_or_default())
}

/// The start of a value, short and plain enough to quote in a message.
pub fn excerpt(text: &str) -> String {
    const LENGTH: usize = 80;
    let start = text.chars().take(LENGTH).map(|c| if c.is_control() { '\u{fffd}' } else { c });
    start.chain(text.chars().nth(LENGTH).map(|_| '…')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_is_offered() {
        let said = unknown("endpoint", "google/serch", ["google/news", "google/search"]);
        assert_eq!(said, "unknown endpoint `google/serch`; did you mean `google/search`?");
    }

    #[test]
    fn long_values_are_cut() {
        assert_eq!(excerpt(&"é".repeat(500)), "é".repeat(80) + "…");
    }
}
