//! What a table's column means.

use creditfleet_config::Target;
use creditfleet_model::suggest;
use creditfleet_model::suggest::excerpt;

use super::collector::Collector;

pub const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// Payload fields that are common enough to mark a row as the header.
const COMMON_FIELDS: [&str; 5] = ["q", "query", "keyword", "url", "asin"];
/// A profile lists only the fields that are not text. These are the text fields that providers commonly take.
const TEXT_FIELDS: &str = "cc country country_code device domain engine gl google_domain hl input lang language \
                           language_code language_name ll location location_coordinate location_name lr marketplace \
                           model os prompt safe search tbm tbs type uule";

#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    Sent(Target),
    Job,
    /// Others have been chosen.
    Unsent,
    /// A sheet of results has it from an earlier run. It is neither sent nor kept.
    Stale,
    Unnamed,
}

impl Column {
    pub fn named(cell: &str, collector: &Collector) -> Self {
        let lower = cell.to_ascii_lowercase();
        Self::Sent(match lower.as_str() {
            "" => return Self::Unnamed,
            "job" => return Self::Job,
            "endpoint" => Target::Endpoint,
            "id" => Target::Id,
            "priority" => Target::Priority,
            _ if lower.starts_with("tag.") || lower.starts_with("tag:") => {
                Target::Tag(plain_case(cell[4..].trim()))
            }
            _ if cell.starts_with("payload.") => Target::Field(cell["payload.".len()..].into()),
            _ if collector.is_typed(cell) => Target::Field(cell.into()),
            _ => Target::Field(plain_case(cell)),
        })
    }

    pub fn field(&self) -> Option<&str> {
        match self {
            Self::Sent(Target::Field(name)) => Some(name),
            _ => None,
        }
    }

    /// Whether a row that has it may be a header.
    pub fn is_known(&self, collector: &Collector) -> bool {
        match self {
            Self::Sent(Target::Field(name)) => {
                !name.contains(|c: char| !c.is_alphanumeric() && c != '_')
                    && (is_common(name) || collector.is_typed(name))
            }
            Self::Sent(Target::Tag(name)) => !name.contains(DELIMITERS),
            column => *column != Self::Unnamed,
        }
    }

    pub fn is_unmistakable(&self) -> bool {
        matches!(self, Self::Sent(Target::Endpoint | Target::Tag(_))) || self.field().is_some_and(is_common)
    }

    /// Whether it would be sent as a field that the provider is not known to take.
    pub fn is_strange(&self, collector: &Collector) -> bool {
        let is_usual = |name: &str| is_common(name) || TEXT_FIELDS.split(' ').any(|usual| usual == name);
        self.field().is_some_and(|name| !is_usual(name) && !collector.is_in_catalog(name))
    }

    /// `advice` says how `--map` would help.
    pub fn check(&self, cell: &str, advice: impl Fn() -> String) -> Result<(), String> {
        let refuse = |cause: &str| Err(format!("column `{}` {cause}", excerpt(cell)));
        match self {
            Self::Sent(Target::Tag(name)) if name.is_empty() => refuse("needs a name, as in `tag.client`"),
            Self::Sent(Target::Field(name)) => {
                let mistyped = |word: &&str| strsim::damerau_levenshtein(name, word) == 1;
                if name == "payload" {
                    refuse("would be sent as text; give each payload field a column of its own")
                } else if !name.chars().all(|c| c.is_alphanumeric() || "_-.[]$@:".contains(c)) {
                    refuse(&format!("is not a payload field's name; {}, or keep it as `tag.NAME`", advice()))
                } else if let Some(word) = ["endpoint", "priority"].into_iter().find(mistyped) {
                    Err(suggest::unknown("column", cell, [word]))
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }
}

fn is_common(field: &str) -> bool {
    COMMON_FIELDS.contains(&field) || field.ends_with("_id")
}

/// The heading that most looks as if its column were meant for `field`, if any does.
pub fn likely<'a>(headings: &'a [String], field: &str) -> Option<&'a String> {
    let signs: &[&str] =
        if field == "url" { &["url", "address", "page"] } else { &["keyword", "quer", "term"] };
    let is_likely = |heading: &&String| signs.iter().any(|sign| heading.to_lowercase().contains(sign));
    headings.iter().find(|heading| heading.eq_ignore_ascii_case(field)).or(headings.iter().find(is_likely))
}

/// How `--map` would send the likeliest of these headings as `field`.
pub fn map_advice(headings: &[String], field: &str) -> String {
    let heading = likely(headings, field).or(headings.iter().find(|heading| !heading.is_empty()));
    let heading = heading.map_or("Keyword".into(), |heading| excerpt(heading));
    format!("choose the columns to send with --map, as in --map '{heading}={field}'")
}

/// Undoes a heading's capitals and keeps camel case: `GL`, `Feature_ID` and `WaitFor` become `gl`,
/// `feature_id` and `waitFor`.
fn plain_case(name: &str) -> String {
    let first = name.chars().next().map_or(0, char::len_utf8);
    match name.split_at(first) {
        (first, _) if !first.starts_with(char::is_uppercase) => name.into(),
        (_, rest) if rest.contains(['_', ' ']) || !rest.contains(char::is_lowercase) => name.to_lowercase(),
        (first, rest) => first.to_lowercase() + rest,
    }
}
