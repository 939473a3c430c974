//! Finding a table's header and its delimiter, and what each column means.

use std::io::BufRead;

use creditfleet_core::suggest::{self, excerpt};

use super::cells;
use super::collector::Collector;
use crate::error::at_line;
use crate::text::Lines;

/// The header is among this many lines at the top.
const SEARCHED_LINES: usize = 30;
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// Payload fields that are common enough to mark a row as the header.
const COMMON_FIELDS: [&str; 5] = ["q", "query", "keyword", "url", "asin"];

#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    Endpoint,
    Id,
    Priority,
    Job,
    Tag(String),
    Field(String),
    Unnamed,
}

pub struct Header {
    pub line: u64,
    pub delimiter: char,
    pub cells: Vec<String>,
    pub columns: Vec<Column>,
}

impl Header {
    /// The first row that is clearly a header. Failing that, where the file's name says that it is a
    /// table and so not a list of keywords, the first that names a known column.
    pub fn find(start: &str, named_table: bool, collector: &Collector) -> Result<Option<Self>, String> {
        // A damaged line ends the search here, and is reported when the file is read.
        let mut reader = Lines::new(start.as_bytes());
        let lines: Vec<String> =
            std::iter::from_fn(|| reader.read().ok().flatten()).take(SEARCHED_LINES).collect();
        let hinted = lines.first().and_then(|line| delimiter_hint(line));

        let mut best: Option<(u8, Self)> = None;
        for (text, line) in lines.iter().zip(1..) {
            for delimiter in hinted.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref).iter().copied() {
                let Ok(cells) = cells::split(text.clone(), delimiter, || Ok(None)) else { continue };
                let columns: Vec<Column> = cells.iter().map(|cell| Column::named(cell, collector)).collect();
                let known = columns.iter().any(|column| column.is_known(collector));
                let clear = filled(&cells) > 1 && columns.iter().any(Column::is_unmistakable);
                let score = if clear { 2 } else { u8::from(known && named_table) };
                if score > best.as_ref().map_or(0, |best| best.0) {
                    best = Some((score, Self { line, delimiter, cells, columns }));
                }
            }
        }
        let Some((_, header)) = best else { return Ok(None) };
        header.check_titles(&lines[..header.line as usize - 1], named_table)?;
        header.check_columns().map_err(|cause| at_line(header.line, cause))?;
        Ok(Some(header))
    }

    /// What stands above the header is left out, so none of it may look like a task.
    fn check_titles(&self, above: &[String], named_table: bool) -> Result<(), String> {
        let width =
            |text: &String| cells::split(text.clone(), self.delimiter, || Ok(None)).map_or(1, |c| filled(&c));
        let set_apart = named_table && above.last().is_some_and(|text| width(text) == 0);
        // Where the file may be a list of keywords, only its first lines can be a title.
        let too_many = !named_table && above.iter().filter(|text| width(text) > 0).count() > 3;
        let is_task = |text: &String| {
            !set_apart
                && delimiter_hint(text).is_none()
                && width(text) >= if too_many { 1 } else { filled(&self.cells) }
        };
        match above.iter().zip(1..).find(|(text, _)| is_task(text)) {
            None => Ok(()),
            Some((text, line)) => {
                let fix = "move it below, or if it is a title, delete it";
                Err(at_line(
                    line,
                    format!("`{}` is above the header on line {}; {fix}", excerpt(text), self.line),
                ))
            }
        }
    }

    fn check_columns(&self) -> Result<(), String> {
        for (index, (column, cell)) in self.columns.iter().zip(&self.cells).enumerate() {
            let refuse = |cause: &str| Err(format!("column `{}` {cause}", excerpt(cell)));
            match column {
                Column::Unnamed => {}
                _ if self.columns[..index].contains(column) => return refuse("appears twice"),
                Column::Tag(name) if name.is_empty() => return refuse("needs a name, as in `tag.client`"),
                Column::Field(name) if name == "payload" => {
                    return refuse("would be sent as text; give each payload field a column of its own");
                }
                Column::Field(name)
                    if !name.chars().all(|c| c.is_alphanumeric() || "_-.[]$@:".contains(c)) =>
                {
                    return refuse("is not a payload field's name; rename it, or keep it as `tag.NAME`");
                }
                Column::Field(name) => {
                    let mistyped = |word: &&str| strsim::damerau_levenshtein(name, word) == 1;
                    if let Some(word) = ["endpoint", "priority"].into_iter().find(mistyped) {
                        return Err(suggest::unknown("column", cell, [word]));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Column {
    fn named(cell: &str, collector: &Collector) -> Self {
        let lower = cell.to_ascii_lowercase();
        match lower.as_str() {
            "" => Self::Unnamed,
            "endpoint" => Self::Endpoint,
            "id" => Self::Id,
            "priority" => Self::Priority,
            "job" => Self::Job,
            _ if lower.starts_with("tag.") || lower.starts_with("tag:") => {
                Self::Tag(plain_case(cell[4..].trim()))
            }
            _ if collector.is_typed(cell) => Self::Field(cell.into()),
            _ => Self::Field(plain_case(cell)),
        }
    }

    fn is_known(&self, collector: &Collector) -> bool {
        match self {
            Self::Field(name) if name.contains(|c: char| !c.is_alphanumeric() && c != '_') => false,
            Self::Field(name) => {
                COMMON_FIELDS.contains(&name.as_str()) || name.ends_with("_id") || collector.is_typed(name)
            }
            Self::Tag(name) => !name.contains(DELIMITERS),
            column => *column != Self::Unnamed,
        }
    }

    fn is_unmistakable(&self) -> bool {
        matches!(self, Self::Endpoint | Self::Tag(_))
            || matches!(self, Self::Field(name) if COMMON_FIELDS.contains(&name.as_str()) || name.ends_with("_id"))
    }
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

fn filled(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !cell.is_empty()).count()
}

/// The `sep=;` line that tells Excel the delimiter.
fn delimiter_hint(line: &str) -> Option<char> {
    line.trim_start_matches('"').to_ascii_lowercase().strip_prefix("sep=")?.chars().next()
}

/// The error for a file with no header, unless it has no rows at all.
pub fn refuse_first_row(mut lines: Lines<impl BufRead>, has_endpoint: bool) -> Result<(), String> {
    let fix = match has_endpoint {
        true => "the first row must name the columns, one of them `q`, `url`, `id` or `endpoint`",
        false => {
            "a table's first row names its columns, such as `endpoint,q`; a keyword list needs --endpoint"
        }
    };
    let mut first = None;
    // Damaged text is the likelier cause, so the lines that were searched are read first.
    while let Some(line) = lines.read()?.filter(|_| first.is_none() || lines.number <= SEARCHED_LINES as u64)
    {
        if first.is_none() && !line.trim().is_empty() {
            first = Some(at_line(lines.number, format!("`{}` is not a header: {fix}", excerpt(&line))));
        }
    }
    first.map_or(Ok(()), Err)
}
