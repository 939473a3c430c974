//! A sheet as `.xlsx`, in which text stays text.

use std::io::{self, Seek, Write};

use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::sheet::{Cell, Table};

/// Excel's limit. Further rows go on in another sheet.
const ROWS_A_SHEET: u32 = 1_048_576;
/// A spreadsheet would round a number that has more.
const MAX_DIGITS: usize = 15;

pub fn write(table: &Table, mut out: impl Write) -> io::Result<()> {
    let mut book = Workbook::new();
    let (mut sheet, mut row) = (0, 1);
    add_sheet(&mut book, &table.headings).map_err(io::Error::other)?;
    table.each_row(|cells| {
        if row == ROWS_A_SHEET {
            add_sheet(&mut book, &table.headings).map_err(io::Error::other)?;
            (sheet, row) = (sheet + 1, 1);
        }
        book.worksheet_from_index(sheet)
            .and_then(|sheet| add_row(sheet, row, cells))
            .map_err(io::Error::other)?;
        row += 1;
        Ok(())
    })?;
    let mut packed = tempfile::tempfile()?;
    book.save_to_writer(&mut packed).map_err(io::Error::other)?;
    packed.rewind()?;
    io::copy(&mut packed, &mut out).map(drop)
}

fn add_sheet(book: &mut Workbook, headings: &[String]) -> Result<(), XlsxError> {
    let (sheet, bold) = (book.add_worksheet_with_constant_memory()?, Format::new().set_bold());
    sheet.set_freeze_panes(1, 0)?;
    (0..)
        .zip(headings)
        .try_for_each(|(column, text)| sheet.write_string_with_format(0, column, text, &bold).map(drop))
}

fn add_row(sheet: &mut Worksheet, row: u32, cells: Vec<Cell>) -> Result<(), XlsxError> {
    for (column, cell) in (0..).zip(cells) {
        match cell {
            Cell::Number(text) => match exact(text) {
                Some(number) => sheet.write_number(row, column, number)?,
                None => sheet.write_string(row, column, text)?,
            },
            Cell::Text("") => continue,
            Cell::Text(text) => sheet.write_string(row, column, text)?,
        };
    }
    Ok(())
}

fn exact(number: &str) -> Option<f64> {
    let digits = number.bytes().filter(u8::is_ascii_digit).count();
    number.parse().ok().filter(|number: &f64| digits <= MAX_DIGITS && number.is_finite())
}
