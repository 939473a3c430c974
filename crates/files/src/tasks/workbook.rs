//! `.xlsx`: one sheet, read as a table.

use std::fs::File;
use std::io::{BufReader, Read};

use calamine::{Cell, DataRef, Reader, SheetType, SheetVisible, Xlsx};
use creditfleet_model::input::{Error, at_line};
use creditfleet_model::suggest;
use creditfleet_model::suggest::excerpt;

use super::collector::Collector;
use super::column::likely;
use super::header::{self, HEAD_BYTES, Header, SEARCHED_LINES, TOO_WIDE, Top};
use super::mapped::{self, widest_row};
use super::table;
use super::unpacking::{self, MAX_UNPACKED_BYTES, TOO_LARGE, Unpackable, damaged};
use crate::text::{self, MAX_TASK_BYTES};

const MAX_COLUMNS: usize = 16_384;
const FITS: (usize, usize, bool) = (0, 0, false);

type Book = Xlsx<BufReader<File>>;
type Row = (u64, Vec<String>);
type NextRow<'a> = &'a mut dyn FnMut() -> Result<Option<Row>, Error>;

pub fn read(input: impl Read, collector: &mut Collector) -> Result<(), Error> {
    let Unpackable { copy, may_repeat_too_much } = unpacking::check(input)?;
    let mut book = Xlsx::new(BufReader::new(copy)).map_err(damaged)?;
    let name = choose_sheet(&mut book, collector)?;
    if may_repeat_too_much {
        check_repeats(&mut book, &name)?;
    }
    with_rows(&mut book, &name, |next_row| read_rows(next_row, collector))
        .map_err(|error| Error { sheet: Some(excerpt(&name).to_string()), ..error })
}

/// A shared string counts once for each cell that has it.
fn check_repeats(book: &mut Book, sheet: &str) -> Result<(), String> {
    let (mut cells, mut room) = (book.worksheet_cells_reader(sheet).map_err(damaged)?, MAX_UNPACKED_BYTES);
    while let Some(cell) = cells.next_cell().map_err(damaged)? {
        if let DataRef::SharedString(text) = cell.get_value() {
            room = room.checked_sub(text.len() as u64).ok_or(TOO_LARGE)?;
        }
    }
    Ok(())
}

fn with_rows<T>(
    book: &mut Book,
    sheet: &str,
    read: impl FnOnce(NextRow) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
    let mut cells = std::iter::from_fn(|| cells.next_cell().map_err(damaged).transpose()).fuse().peekable();
    read(&mut || {
        let Some(first) = cells.next().transpose()? else { return Ok(None) };
        let (index, mut row) = (first.get_position().0, Vec::new());
        let mut room = MAX_TASK_BYTES;
        put(&mut row, &mut room, &first)?;
        while let Some(cell) =
            cells.next_if(|cell| !matches!(cell, Ok(cell) if cell.get_position().0 != index))
        {
            put(&mut row, &mut room, &cell?)?;
        }
        Ok(Some((u64::from(index) + 1, row)))
    })
}

/// The lines among which the header is, and the rows that were read for them.
fn read_top(next_row: NextRow) -> Result<(Top, Vec<Row>), Error> {
    let (mut first_rows, mut lines, mut too_wide) = (Vec::new(), vec![String::new(); SEARCHED_LINES], None);
    while first_rows.len() < SEARCHED_LINES
        && too_wide.is_none()
        && let Some((number, row)) = next_row()?
    {
        match lines.get_mut(number as usize - 1) {
            Some(_) if row.iter().map(|cell| cell.len() as u64 + 1).sum::<u64>() > HEAD_BYTES => {
                too_wide = Some(number as usize - 1);
            }
            Some(line) => *line = row.iter().map(|cell| as_written(cell)).collect::<Vec<_>>().join("\t"),
            None => {}
        }
        first_rows.push((number, row));
    }
    lines.truncate(too_wide.unwrap_or(SEARCHED_LINES));
    let damage = too_wide.map(|index| at_line(index as u64 + 1, TOO_WIDE));
    Ok((Top { lines, delimiters: vec!['\t'], is_table: true, is_cut: false, damage }, first_rows))
}

fn read_rows(next_row: NextRow, collector: &mut Collector) -> Result<(), Error> {
    let (top, first_rows) = read_top(next_row)?;
    let Some(header) = Header::find(&top, collector)? else {
        return header::refuse_first_row(&top, collector);
    };

    let mut below = first_rows.into_iter().filter(|(number, _)| *number > header.line);
    let next_row = || {
        let mut next = below.next().map_or_else(&mut *next_row, |row| Ok(Some(row)))?;
        // A workbook does not store the empty cells at the end of a row.
        next.iter_mut().for_each(|(_, row)| row.resize(row.len().max(header.cells.len()), String::new()));
        Ok(next)
    };
    table::read(next_row, &header, collector)
}

/// A cell as a line of TSV has it.
fn as_written(cell: &str) -> String {
    let cell = cell.replace(['\t', '\r', '\n'], " ");
    if cell.starts_with('"') { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
}

fn put(row: &mut Vec<String>, room: &mut usize, cell: &Cell<DataRef>) -> Result<(), Error> {
    let (line, place) = (u64::from(cell.get_position().0) + 1, cell.get_position().1 as usize);
    let text = text_of(cell.get_value());
    *room = room.checked_sub(text.len()).ok_or_else(|| at_line(line, "the row is over the limit of 1 MB"))?;
    if place >= MAX_COLUMNS {
        return Err(at_line(line, format!("a sheet may have at most {MAX_COLUMNS} columns")));
    } else if !text.is_empty() {
        text::checked(text.replace('\n', " ").as_bytes(), line)?;
        row.resize(row.len().max(place + 1), String::new());
        row[place] = text;
    }
    Ok(())
}

fn text_of(value: &DataRef) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::SharedString(text) => text.trim().into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.trim().into(),
        DataRef::Int(number) => number.to_string(),
        // A spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3.
        DataRef::Float(number) => format!("{number:.14e}").parse().unwrap_or(*number).to_string(),
        DataRef::Bool(value) => value.to_string(),
        DataRef::Error(error) => error.to_string(),
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (.., hour, minute, second, _) if time.is_duration() || time.as_f64() < 1.0 => {
                format!("{:02}:{minute:02}:{second:02}", time.as_f64().trunc() * 24.0 + f64::from(hour))
            }
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
            }
        },
    }
}

/// The one that `--sheet` names, or else the first that is not hidden and has the columns. If none has them, it is the
/// one that comes nearest, so that the refusal speaks of the right sheet.
fn choose_sheet(book: &mut Book, collector: &mut Collector) -> Result<String, Error> {
    let sheets = || book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let named = collector.reading.sheet.as_ref().map(|wanted| {
        let found = sheets().find(|sheet| sheet.name.trim().to_lowercase() == wanted.trim().to_lowercase());
        let unknown = || suggest::unknown("sheet", wanted, sheets().map(|sheet| sheet.name.as_str()));
        found.map(|sheet| sheet.name.clone()).ok_or_else(unknown)
    });
    let visible = sheets().filter(|sheet| sheet.visible == SheetVisible::Visible);
    let visible: Vec<_> = visible.map(|sheet| sheet.name.clone()).collect();
    let mut misfit =
        |sheet: &String| with_rows(book, sheet, |rows| Ok(misfit(&read_top(rows)?.0, collector)));

    if let Some(named) = named.transpose()? {
        let fitting = (collector.chooses_columns() && misfit(&named).is_ok_and(|misfit| misfit != FITS))
            .then(|| visible.iter().find(|sheet| misfit(sheet) == Ok(FITS)));
        return match fitting.flatten() {
            Some(other) => Err(format!(
                "the sheet `{}` lacks the chosen columns, and `{}` has them; name that one, or leave out --sheet",
                excerpt(&named),
                excerpt(other)
            ).into()),
            None => Ok(named),
        };
    }
    let mut best = None;
    for sheet in &visible {
        // One that cannot be read may be the one that was meant, so it is not passed over.
        let misfit = misfit(sheet).unwrap_or(FITS);
        best = best.filter(|(least, _)| *least <= misfit).or(Some((misfit, sheet)));
        if misfit == FITS {
            break;
        }
    }
    let (_, chosen) = best.ok_or("has no sheet that is not hidden; name one with --sheet")?;
    collector.findings.remarks.extend(visible.iter().find(|sheet| *sheet != chosen).map(|other| {
        format!(
            "Read the sheet `{}` alone. --sheet chooses another, such as `{}`.",
            excerpt(chosen),
            excerpt(other)
        )
    }));
    Ok(chosen.clone())
}

/// How far a sheet is from the one that is sought: the chosen columns that it lacks, those for which it has no like
/// heading either, and whether nothing in it looks like tasks.
fn misfit(top: &Top, collector: &Collector) -> (usize, usize, bool) {
    let is_likely = || widest_row(top).is_some_and(|row| likely(&row, collector.main_field()).is_some());
    match mapped::lacking(top, collector) {
        (0, _) if collector.chooses_columns() => FITS,
        (0, _) => (0, 0, matches!(Header::plain(top, collector), Ok(None)) && !is_likely()),
        (lacking, unlike) => (lacking, unlike, !is_likely()),
    }
}
