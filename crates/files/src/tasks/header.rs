//! Finding a table's header and its delimiter.

use creditfleet_config::Target;
use creditfleet_model::input::{Error, at_line};
use creditfleet_model::suggest::excerpt;

use super::collector::Collector;
use super::column::{Column, DELIMITERS, map_advice};
use super::{cells, kept, mapped, returned};
use crate::text::Lines;

/// The header is among this many lines at the top, and ends within this many bytes.
pub const SEARCHED_LINES: usize = 30;
pub const HEAD_BYTES: u64 = 64 << 10;
pub const TOO_WIDE: &str =
    "the header must end within the file's first 64 KB; delete the columns that are not needed";

/// The lines among which the header is.
pub struct Top {
    pub lines: Vec<String>,
    pub delimiters: Vec<char>,
    /// The file's name or kind says that it is not a list of keywords.
    pub is_table: bool,
    /// The last line goes on beyond what was read.
    pub is_cut: bool,
    /// What is wrong with the line after the last.
    pub damage: Option<Error>,
}

pub struct Header {
    /// Where it ends.
    pub line: u64,
    pub delimiter: char,
    pub cells: Vec<String>,
    pub columns: Vec<Column>,
    /// The columns that `--map` names, by their place.
    pub mapped: Vec<(usize, Column)>,
    /// The place of each column that the template names.
    pub slots: Vec<usize>,
    /// The place and heading of each column that comes back with the results.
    pub kept: Vec<(usize, String)>,
}

impl Top {
    /// `start` is all of the file, unless `has_more`.
    pub fn of_text(start: &str, has_more: bool, is_table: bool) -> Self {
        // The last character may have been cut in two.
        let start = if has_more { start.trim_end_matches('\u{fffd}') } else { start };
        let (mut reader, mut damage) = (Lines::new(start.as_bytes()), None);
        let next = || reader.read().map_err(|cause| damage = Some(cause)).ok().flatten();
        let lines: Vec<String> = std::iter::from_fn(next).take(SEARCHED_LINES).collect();
        let is_cut =
            has_more && damage.is_none() && !start.ends_with(['\r', '\n']) && reader.read() == Ok(None);
        let hinted = lines.first().and_then(|line| delimiter_hint(line));
        Self {
            lines,
            delimiters: hinted.map_or(DELIMITERS.into(), |hinted| vec![hinted]),
            is_table,
            is_cut,
            damage,
        }
    }

    /// Refuses a header that may end on this line, if that has been cut short.
    pub fn check_whole(&self, line: u64) -> Result<(), Error> {
        if self.is_cut && line == self.lines.len() as u64 { Err(at_line(line, TOO_WIDE)) } else { Ok(()) }
    }
}

impl Header {
    pub fn find(top: &Top, collector: &mut Collector) -> Result<Option<Self>, Error> {
        collector.headings.get_or_init(|| {
            mapped::widest_row(top).filter(|row| top.is_table || row.len() > 1).unwrap_or_default()
        });
        let mut found = if collector.chooses_columns() {
            mapped::find(top, collector)?
        } else {
            Self::plain(top, collector)?
        };
        if let Some(header) = &mut found {
            top.check_whole(header.line)?;
            returned::set_results_aside(header, collector);
            kept::choose(header, collector);
            header.check_columns(collector).map_err(|cause| at_line(header.line, cause))?;
        }
        Ok(found)
    }

    /// The first row that is clearly a header. Failing that, where the file is known to be a table, the
    /// first that names a known column.
    pub fn plain(top: &Top, collector: &Collector) -> Result<Option<Self>, Error> {
        let mut best: Option<(u8, Self)> = None;
        for (text, line) in top.lines.iter().zip(1..) {
            for &delimiter in &top.delimiters {
                let Ok(cells) = cells::split(text.clone(), delimiter, || Ok(None)) else { continue };
                let columns: Vec<Column> = cells.iter().map(|cell| Column::named(cell, collector)).collect();
                let known = columns.iter().any(|column| column.is_known(collector));
                let clear = filled(&cells) > 1 && columns.iter().any(Column::is_unmistakable);
                let score = if clear { 2 } else { u8::from(known && top.is_table) };
                if score > best.as_ref().map_or(0, |best| best.0) {
                    let (mapped, slots, kept) = Default::default();
                    best = Some((score, Self { line, delimiter, cells, columns, mapped, slots, kept }));
                }
            }
        }
        let Some((_, header)) = best else { return Ok(None) };
        header.check_titles(&top.lines[..header.line as usize - 1], top.is_table)?;
        Ok(Some(header))
    }

    /// What stands above the header is left out, so none of it may look like a task.
    fn check_titles(&self, above: &[String], is_table: bool) -> Result<(), Error> {
        let width =
            |text: &String| cells::split(text.clone(), self.delimiter, || Ok(None)).map_or(1, |c| filled(&c));
        let set_apart = is_table && above.last().is_some_and(|text| width(text) == 0);
        // Where the file may be a list of keywords, only its first lines can be a title.
        let too_many = !is_table && above.iter().filter(|text| width(text) > 0).count() > 3;
        let is_task = |text: &String| {
            !set_apart
                && delimiter_hint(text).is_none()
                && width(text) >= if too_many { 1 } else { filled(&self.cells) }
        };
        match above.iter().zip(1..).find(|(text, _)| is_task(text)) {
            None => Ok(()),
            Some((text, line)) => {
                let fix =
                    "move it below, delete it if it is a title, or name the header's columns with --map";
                Err(at_line(
                    line,
                    format!("`{}` is above the header on line {}; {fix}", shown(text), self.line),
                ))
            }
        }
    }

    fn check_columns(&self, collector: &Collector) -> Result<(), String> {
        for (index, (column, cell)) in self.columns.iter().zip(&self.cells).enumerate() {
            if matches!(column, Column::Sent(_)) && self.columns[..index].contains(column) {
                return Err(format!("column `{}` appears twice; delete or rename one", excerpt(cell)));
            }
            column.check(cell, || map_advice(&self.cells, collector.main_field()))?;
        }
        let sends = |target: Target| self.sent().any(|(_, sent)| *sent == target);
        match collector
            .required()
            .find(|fields| !fields.iter().any(|&field| sends(Target::Field(field.into()))))
        {
            Some(fields) if !sends(Target::Endpoint) => Err(format!(
                "no column is sent as `{}`, which the endpoint requires; {}",
                fields.join("` or `"),
                map_advice(&self.cells, fields[0])
            )),
            _ => Ok(()),
        }
    }

    /// Each cell that goes into a task: its place, and where it goes.
    pub fn sent(&self) -> impl Iterator<Item = (usize, &Target)> {
        let mapped = self.mapped.iter().map(|(place, column)| (*place, column));
        mapped.chain(self.columns.iter().enumerate()).filter_map(|(place, column)| match column {
            Column::Sent(target) => Some((place, target)),
            _ => None,
        })
    }
}

pub fn filled(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !cell.is_empty()).count()
}

/// A row, for a message.
pub fn shown(line: &str) -> String {
    excerpt(line.replace('\t', " ").trim())
}

/// The `sep=;` line that tells Excel the delimiter.
fn delimiter_hint(line: &str) -> Option<char> {
    line.trim_start_matches('"').to_ascii_lowercase().strip_prefix("sep=")?.chars().next()
}

/// The error for a file with no header, unless it has no rows at all.
pub fn refuse_first_row(top: &Top, collector: &Collector) -> Result<(), Error> {
    // Damaged text is the likelier cause.
    top.damage.clone().map_or(Ok(()), Err)?;
    let Some((text, line)) = top.lines.iter().zip(1..).find(|(text, _)| !text.trim().is_empty()) else {
        return Ok(());
    };
    top.check_whole(line)?;
    let fix = match collector.reading.endpoint {
        Some(_) => {
            let (field, widest) = (collector.main_field(), mapped::widest_row(top).unwrap_or_default());
            format!(
                "add a first row that names the columns, such as `{field}`, or {}",
                map_advice(&widest, field)
            )
        }
        None => {
            "a table's first row names its columns, such as `endpoint,q`; a keyword list needs --endpoint, \
                 and an export --map as well"
                .into()
        }
    };
    Err(at_line(line, format!("`{}` is not a header that names a known field: {fix}", shown(text))))
}
