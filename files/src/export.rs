//! Results as JSON Lines, CSV, TSV or a workbook.
//!
//! | Module | Job |
//! | --- | --- |
//! | `record`, `ranks` | a row's values: of a result, of one of its elements, or of a chain of pages |
//! | `columns` | the values that `--columns` chooses |
//! | `misses` | a pointer or a column that no result has |
//! | `sheet` | rows laid out in columns |
//! | `delimited`, `workbook` | a sheet as CSV or TSV, and as `.xlsx` |
//! | `destination` | a file that appears whole or not at all |

mod columns;
mod delimited;
mod destination;
mod misses;
mod ranks;
mod record;
mod sheet;
mod workbook;

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use creditfleet_core::catalog::Catalog;
use creditfleet_core::config::{FileFormat, Writing};
use creditfleet_core::json::{Object, one_line};
use creditfleet_core::result::{FullResult, TaskResult};
use jiff::tz::TimeZone;

#[doc(hidden)]
pub use self::destination::{Destination, Finished, draft_of, prepare_folder};
use self::misses::Misses;
use self::record::{Record, Source};
use self::sheet::Sheet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    JsonLines,
    Csv,
}

impl Format {
    /// CSV for a name that ends in `.csv`, and JSON Lines for any other.
    pub fn of_path(path: &Path) -> Self {
        match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("csv") => Self::Csv,
            _ => Self::JsonLines,
        }
    }
}

/// Writes results. The output is whole only after [`finish`](Self::finish).
pub struct ResultWriter<W: Write> {
    out: BufWriter<W>,
    sheet: Option<Sheet>,
    writing: Writing,
    catalog: Catalog,
    zone: TimeZone,
    misses: Misses,
    written: Written,
}

/// What an export came to.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Written {
    pub results: u64,
    pub rows: u64,
    /// Why the rows are not what `rows` or `ranks` asked for.
    pub miss: Option<String>,
    /// About chosen columns that no row has, and headings that kept columns have taken.
    pub warnings: Vec<String>,
}

impl Written {
    /// Such as `3 results`, or `30 rows from 3 results`.
    pub fn in_words(&self) -> String {
        let count =
            |number: u64, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
        match self.rows == self.results {
            true => count(self.results, "result"),
            false => format!("{} from {}", count(self.rows, "row"), count(self.results, "result")),
        }
    }
}

impl<W: Write> ResultWriter<W> {
    /// `rows` is a JSON pointer into the body, such as `/organic`, each of whose elements gets a row.
    /// One that is not a pointer is an [`io::ErrorKind::InvalidInput`].
    pub fn new(out: W, format: Format, rows: Option<String>) -> io::Result<Self> {
        let format = if format == Format::Csv { FileFormat::Csv } else { FileFormat::JsonLines };
        Self::with(out, &Writing { format, rows, ..Writing::default() }, &Catalog::default(), &TimeZone::UTC)
    }

    /// The catalog says which field of a payload turns the page. Ranks are dated in `zone`.
    #[doc(hidden)]
    pub fn with(out: W, writing: &Writing, catalog: &Catalog, zone: &TimeZone) -> io::Result<Self> {
        writing.check().map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?;
        Ok(Self {
            out: BufWriter::new(out),
            sheet: (writing.format != FileFormat::JsonLines).then(|| Sheet::new(writing)).transpose()?,
            writing: writing.clone(),
            catalog: catalog.clone(),
            zone: zone.clone(),
            misses: Misses::new(writing),
            written: Written::default(),
        })
    }

    pub fn write(&mut self, result: &TaskResult) -> io::Result<()> {
        self.write_full(&result.clone().into())
    }

    #[doc(hidden)]
    pub fn write_full(&mut self, full: &FullResult) -> io::Result<()> {
        let Self { out, sheet, writing, catalog, zone, misses, written } = self;
        let source = Source::new(full, full.reused.as_ref(), &full.lineage);
        written.results += 1;
        misses.see_result(&source);
        let mut write = |record: &Record| {
            written.rows += 1;
            let kept = full.row.kept.as_deref().map(|kept| [&[("kept", one_line(kept))], record].concat());
            let record = kept.as_deref().unwrap_or(record);
            let chosen;
            let record = match writing.columns.is_empty() {
                true => record,
                false => {
                    chosen = columns::choose(&writing.columns, record, source.json());
                    misses.see_row(record, &chosen, source.json());
                    &chosen[..]
                }
            };
            match sheet {
                Some(sheet) => sheet.add(record),
                None => {
                    let mut line = Object::default();
                    record.iter().for_each(|(name, json)| line.add(name, json));
                    writeln!(out, "{}", line.finish().as_deref().unwrap_or("{}"))
                }
            }
        };
        match writing.ranks {
            true => ranks::record(&source, catalog, zone).map_or(Ok(()), |record| write(&record)),
            false => record::each(&source, writing.rows.as_deref(), write),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        self.conclude().map(drop)
    }

    /// As [`finish`](Self::finish).
    #[doc(hidden)]
    pub fn conclude(mut self) -> io::Result<Written> {
        let mut warnings = self.misses.of_columns();
        if let Some(table) = self.sheet.map(Sheet::finish).transpose()? {
            warnings.extend(table.warnings.iter().cloned());
            match self.writing.format {
                FileFormat::Xlsx => workbook::write(&table, &mut self.out)?,
                FileFormat::Tsv => delimited::write(&table, b'\t', &mut self.out)?,
                _ => delimited::write(&table, b',', &mut self.out)?,
            }
        }
        self.out.flush()?;
        Ok(Written { miss: self.misses.of_rows(), warnings, ..self.written })
    }
}

/// Text that a spreadsheet will not run: an apostrophe goes before whatever could start a formula.
/// CSV's own quoting is left to the writer.
pub fn csv_cell(text: &str) -> Cow<'_, str> {
    if needs_a_guard(text) { format!("'{text}").into() } else { text.into() }
}

/// The text of which [`csv_cell`] made this cell.
pub(crate) fn without_guard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_a_guard(text)).unwrap_or(cell)
}

/// Text that only looks guarded gets a guard too, so that it is read back as it was.
fn needs_a_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(['\t', '\r', '\n'])
}

/// Whether a sheet of results, or of ranks, has this heading for a value that is no part of the task.
pub(crate) fn is_of_the_result(heading: &str, is_ranks: bool) -> bool {
    let is_the_tasks = ["id", "endpoint", "priority"].contains(&heading);
    match is_ranks {
        true => heading == "job" || ranks::NAMES.contains(&heading),
        false => {
            !is_the_tasks && record::fixed_names(false).chain(record::FURTHER).any(|name| name == heading)
        }
    }
}
