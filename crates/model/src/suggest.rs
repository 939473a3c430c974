//! Messages that name the nearest valid word.

/// The name that `word` most resembles, ignoring case.
pub fn nearest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = excerpt(word).to_lowercase();
    names.into_iter().min_by_key(|name| strsim::damerau_levenshtein(&word, &name.to_lowercase()))
}

/// Words that people know from elsewhere, and ours for the same thing.
const OTHER_WORDS: [(&str, &str); 6] = [
    ("cache", "reuse"),
    ("caching", "reuse"),
    ("ttl", "reuse"),
    ("retries", "retry"),
    ("cron", "schedules"),
    ("db", "database"),
];
const MAX_LIST_BYTES: usize = 400;

/// Such as: unknown endpoint `google/serch`; did you mean `google/search`? Where no name is like the word, it
/// lists them.
pub fn unknown<'a>(kind: &str, word: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    let hint = match (meant(word, &names), nearest(word, names.iter().copied())) {
        (Some(name), _) => format!("; did you mean `{name}`?"),
        (None, Some(name)) if names.iter().map(|name| name.len() + 4).sum::<usize>() > MAX_LIST_BYTES => {
            format!("; the nearest is `{name}`.")
        }
        (None, Some(_)) => format!("; choose from `{}`.", names.join("`, `")),
        (None, None) => String::new(),
    };
    format!("unknown {kind} `{}`{hint}", excerpt(word))
}

/// The name that `word` is another word for, a slip for, or a part of.
fn meant<'a>(word: &str, names: &[&'a str]) -> Option<&'a str> {
    let (word, names) = (excerpt(word).to_lowercase(), || names.iter().copied());
    let is_slip = |name: &&str| {
        strsim::damerau_levenshtein(&word, &name.to_lowercase()) <= word.chars().count().div_ceil(3)
    };
    let overlaps = |name: &&str| {
        let name = name.to_lowercase();
        word.len().min(name.len()) > 2 && (name.contains(&word) || word.contains(&name))
    };
    let ours = OTHER_WORDS.iter().find(|(other, _)| word.split('_').any(|part| part == *other));
    ours.and_then(|(_, ours)| names().find(|name| name == ours))
        .or_else(|| nearest(&word, names()).filter(is_slip))
        .or_else(|| nearest(&word, names().filter(overlaps)))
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
    fn a_name_that_is_nothing_like_the_word_is_not_offered_as_meant() {
        let said = |word| unknown("key", word, ["lease", "reuse", "max_credits"]);
        assert!(said("cache").ends_with("did you mean `reuse`?"));
        assert!(said("credits").ends_with("did you mean `max_credits`?"));
        assert_eq!(said("speed"), "unknown key `speed`; choose from `lease`, `reuse`, `max_credits`.");
    }

    #[test]
    fn long_values_are_cut() {
        assert_eq!(excerpt(&"é".repeat(500)), "é".repeat(80) + "…");
    }
}
