//! A sheet as CSV or TSV, for spreadsheets.

use std::io::{self, Write};

use super::csv_cell;
use super::sheet::{Cell, Table};

pub fn write(table: &Table, delimiter: u8, mut out: impl Write) -> io::Result<()> {
    // Without a byte-order mark, Excel reads UTF-8 as the local code page.
    out.write_all("\u{feff}".as_bytes())?;
    let mut csv =
        csv::WriterBuilder::new().delimiter(delimiter).terminator(csv::Terminator::CRLF).from_writer(out);
    csv.write_record(table.headings.iter().map(|heading| csv_cell(heading).into_owned()))
        .map_err(io_error)?;
    table.each_row(|cells| {
        let written = cells.into_iter().try_for_each(|cell| match cell {
            Cell::Number(number) => csv.write_field(number),
            Cell::Text(text) => csv.write_field(&*csv_cell(text)),
        });
        written.and_then(|()| csv.write_record(None::<&str>)).map_err(io_error)
    })?;
    csv.flush()
}

/// Keeps the error's kind, by which callers know a closed pipe.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
