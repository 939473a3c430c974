//! A table's rows into cells, and cells into JSON.
//!
//! The `csv` crate never refuses a row: it reads `"green" tea` as `green tea`, and an unclosed
//! quote as one cell that holds the rest of the file. Either would be a wrong query, paid for.

use creditfleet_model::input::Error;
use creditfleet_model::json::{is_json, is_number, quoted};
use creditfleet_model::suggest::excerpt;
use creditfleet_provider::catalog::FieldType;

use crate::export::without_guard;
use crate::text::MAX_TASK_BYTES;

/// The trimmed cells of the row that starts with `line`. A quoted cell may run on into `next_line`s.
pub fn split(
    mut line: String,
    delimiter: char,
    mut next_line: impl FnMut() -> Result<Option<String>, Error>,
) -> Result<Vec<String>, Error> {
    let padding = |c: char| c != delimiter && c.is_whitespace();
    let (mut cells, mut at) = (Vec::new(), 0);
    loop {
        at = line.len() - line[at..].trim_start_matches(padding).len();
        let start = at;
        let is_quoted = line[at..].starts_with('"');
        // An escaped quote reads as one quoted run that closes and another that opens.
        while is_quoted && line[at..].starts_with('"') {
            at += 1;
            while !line[at..].contains('"') {
                at = line.len();
                match next_line()?.filter(|_| line.len() <= MAX_TASK_BYTES) {
                    Some(next) => line.extend(["\n", &next]),
                    None => {
                        return Err(format!(
                            "the quote in `{}` is not closed within 1 MB",
                            shown(&line[start..])
                        )
                        .into());
                    }
                }
            }
            at += line[at..].find('"').unwrap_or_default() + 1;
        }
        let end = line[at..].find(delimiter).map_or(line.len(), |offset| at + offset);
        cells.push(match is_quoted {
            false => line[start..end].trim().to_owned(),
            true if line[at..end].trim().is_empty() => line[start + 1..at - 1].trim().replace("\"\"", "\""),
            true => {
                let fix = "put the whole cell in quotes, and double each quote inside it";
                return Err(format!("`{}` has a stray quote; {fix}", shown(&line[start..end])).into());
            }
        });
        if end == line.len() {
            return Ok(cells);
        }
        at = end + delimiter.len_utf8();
    }
}

fn shown(cell: &str) -> String {
    excerpt(cell.lines().next().unwrap_or_default())
}

/// Refuses what a spreadsheet leaves in place of a value.
pub fn check(cell: &str) -> Result<(), String> {
    if ["#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!"].contains(&cell) {
        Err(format!("`{cell}` is a spreadsheet's error, not a value"))
    } else if cell.contains(|c: char| c.is_ascii_control() && !c.is_ascii_whitespace()) {
        Err(format!("`{}` holds a control character", excerpt(cell)))
    } else {
        Ok(())
    }
}

/// Exports write `="00501"` to keep a spreadsheet from dropping the zeros, and `'+44` to keep it from seeing a formula.
pub fn unguarded(cell: &str) -> &str {
    let inner = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|inner| !inner.contains('"')).unwrap_or_else(|| without_guard(cell).trim())
}

pub fn to_json(cell: &str, kind: Option<FieldType>, delimiter: char) -> Result<String, String> {
    let (json, expected) = match kind {
        None => return Ok(quoted(cell)),
        Some(FieldType::Number) => {
            (number(cell, delimiter), "plainly a number; write it like 1200 or 1.2000")
        }
        Some(FieldType::Boolean) => (boolean(cell).map(|value| value.to_string()), "true or false"),
        Some(FieldType::Json) => (is_json(cell).then(|| cell.to_owned()), "JSON"),
    };
    json.ok_or_else(|| format!("`{}` is not {expected}", excerpt(cell)))
}

/// The JSON for a number, with its digits as they were written.
pub fn number(cell: &str, delimiter: char) -> Option<String> {
    let (sign, digits) = match cell.strip_prefix(['-', '\u{2212}']) {
        Some(digits) => ("-", digits),
        None => ("", cell.strip_prefix('+').unwrap_or(cell)),
    };
    let (whole, fraction) = digits.split_once(['.', ',']).unwrap_or((digits, ""));
    // Spreadsheets that write semicolons group thousands with a point, and the others with a comma.
    let grouped = digits.contains(if delimiter == ';' { '.' } else { ',' });
    let may_be_thousands = grouped && fraction.len() == 3 && !whole.trim_start_matches('0').is_empty();
    if may_be_thousands || !digits.trim_start_matches(['.', ',']).starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    // A column with gaps comes out of a data frame as 2.0, which an API that wants a page refuses.
    let json = match fraction.trim_end_matches('0') {
        "" => format!("{sign}{whole}"),
        _ => format!("{sign}{whole}.{fraction}"),
    };
    // The same goes for 2E+00 from a column in scientific format. So few digits pass through a float unchanged.
    let is_scientific = json.contains(['e', 'E']) && json.len() <= 15;
    let plain = json.parse::<f64>().ok().filter(|value| is_scientific && (1.0..1e15).contains(&value.abs()));
    is_number(&json).then(|| plain.map_or(json, |value| value.to_string()))
}

fn boolean(cell: &str) -> Option<bool> {
    match cell.to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}
