//! A table that would pass for a list of keywords, each of whose rows would be paid for as one.

use creditfleet_model::input::{Error, at_line};

use super::cells;
use super::collector::Collector;
use super::column::map_advice;
use super::header::{Top, shown};

/// The headings that keyword tools give their exports.
const HEADINGS: [&str; 22] = [
    "address",
    "clicks",
    "competition",
    "cpc",
    "ctr",
    "difficulty",
    "impressions",
    "intent",
    "keyword",
    "keywords",
    "notes",
    "phrase",
    "position",
    "queries",
    "query",
    "search term",
    "search terms",
    "search volume",
    "status code",
    "top pages",
    "top queries",
    "volume",
];
/// A title may stand above a table.
const TITLE_LINES: usize = 5;

fn is_heading(text: &str) -> bool {
    HEADINGS.iter().any(|heading| heading.eq_ignore_ascii_case(text))
}

/// A first line `q` vouches for the list.
pub fn refuse(top: &Top, collector: &Collector) -> Result<(), Error> {
    let whole = &top.lines[..top.lines.len() - usize::from(top.is_cut)];
    let lines: Vec<_> = whole.iter().zip(1..).filter(|(text, _)| !text.trim().is_empty()).collect();
    if lines.first().is_some_and(|(text, _)| text.trim().eq_ignore_ascii_case("q")) {
        return Ok(());
    }
    for &delimiter in &top.delimiters {
        let split = |text: &String| cells::split(text.clone(), delimiter, || Ok(None)).unwrap_or_default();
        let rows: Vec<Vec<String>> = lines.iter().map(|(text, _)| split(text)).collect();
        let is_start = |&first: &usize| is_table(lines[first].0, &rows[first..], delimiter);
        if let Some(first) = (0..rows.len().min(TITLE_LINES + 1)).find(is_start) {
            let ((text, line), advice) = (lines[first], map_advice(&rows[first], collector.main_field()));
            let otherwise = "If each whole line is a keyword, put a line `q` above the first";
            return Err(at_line(
                line,
                format!("`{}` looks like the start of a table; {advice}. {otherwise}", shown(text)),
            ));
        }
    }
    Ok(())
}

/// `text` is the first of `rows` as it was written.
fn is_table(text: &str, rows: &[Vec<String>], delimiter: char) -> bool {
    let (first, below) = (&rows[0], &rows[1..]);
    let alike: Vec<_> = below.iter().filter(|row| row.len() == first.len()).collect();
    if first.len() < 2 || alike.is_empty() || alike.len() * 5 < below.len() * 4 {
        return false;
    }
    // People put a blank after a comma, and programs do not.
    let is_tight = !text.contains(&format!("{delimiter} "));
    let headings = first.iter().filter(|cell| is_heading(cell)).count();
    let is_titled = first.len() > 2 && first.iter().all(|cell| cell.starts_with(char::is_uppercase));
    let has_figures = |place: usize| {
        // In `loan 10,000` the comma is part of the keyword.
        let is_thousands = |row: &[String]| {
            place > 0 && row[place].len() == 3 && row[place - 1].ends_with(|c: char| c.is_ascii_digit())
        };
        let is_headed = alike.len() > 1 && !is_figure(&first[place]);
        alike.iter().all(|row| is_figure(&row[place]) && !is_thousands(row)) && (is_tight || is_headed)
    };
    headings > usize::from(!is_tight) || (is_tight && is_titled) || (0..first.len()).any(has_figures)
}

/// Such as `1,200`, `1.5%` or `$0.80`.
fn is_figure(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit())
        && cell.chars().all(|c| c.is_ascii_digit() || ".,%$€£-+<> ".contains(c))
}
