//! What a workbook would take once it is unpacked, found out in flat memory before it is opened.
//!
//! Its reader keeps all shared strings, styles and names, and takes each cell whole however long it is.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek};

use creditfleet_model::input::unreadable;
use creditfleet_model::suggest::excerpt;
use quick_xml::events::Event;
use zip::{ZipArchive, ZipWriter};

use super::checked::spool_failed;
use crate::text::MAX_TASK_BYTES;

pub const MAX_UNPACKED_BYTES: u64 = 256 << 20;
pub const TOO_LARGE: &str =
    "unpacks to over the limit of 256 MB; save the sheet as \"CSV UTF-8\", which has no limit";
const LONG_CELL: &str = "has a cell that is over the limit of 1 MB";
const MAX_CELL_BYTES: u64 = MAX_TASK_BYTES as u64;
const MAX_DEPTH: usize = 256;
/// What the reader keeps for a shared string besides its text, for a sheet, and for a style or a name.
const STRING_BYTES: u64 = 64;
const SHEET_BYTES: u64 = 64 << 10;
const RECORD_BYTES: u64 = 1024;

/// A workbook that opens within the limit.
pub struct Unpackable {
    /// It has only the parts that are XML.
    pub copy: File,
    /// Its cells could come to more than the limit, since any number of them may use one shared string.
    pub may_repeat_too_much: bool,
}

#[derive(Default)]
struct Tally {
    unpacked: u64,
    kept: u64,
    cells: u64,
    longest_string: u64,
}

pub fn check(input: impl Read) -> Result<Unpackable, String> {
    let mut whole = tempfile::tempfile().map_err(spool_failed)?;
    if io::copy(&mut input.take(MAX_UNPACKED_BYTES + 1), &mut whole).map_err(unreadable)? > MAX_UNPACKED_BYTES
    {
        return Err(TOO_LARGE.into());
    }
    let mut archive = ZipArchive::new(BufReader::new(whole)).map_err(damaged)?;
    if archive.decompressed_size().is_some_and(|stated| stated > MAX_UNPACKED_BYTES.into()) {
        return Err(TOO_LARGE.into());
    } else if archive.index_for_name("[Content_Types].xml").is_none() {
        return Err(
            "is a ZIP archive, not a workbook; unpack it, and name the file that has the tasks".into()
        );
    }
    let mut copy = ZipWriter::new(BufWriter::new(tempfile::tempfile().map_err(spool_failed)?));
    let mut tally = Tally::default();
    for index in 0..archive.len() {
        let name = archive.by_index_raw(index).map_err(damaged)?.name_raw().to_ascii_lowercase();
        if name.ends_with(b".xml") || name.ends_with(b".rels") {
            tally.count(archive.by_index(index).map_err(damaged)?)?;
            copy.raw_copy_file(archive.by_index_raw(index).map_err(damaged)?).map_err(damaged)?;
        }
    }
    let mut copy =
        copy.finish().map_err(damaged)?.into_inner().map_err(|error| spool_failed(error.into()))?;
    copy.rewind().map_err(spool_failed)?;
    Ok(Unpackable { copy, may_repeat_too_much: tally.cells * tally.longest_string > MAX_UNPACKED_BYTES })
}

impl Tally {
    fn count(&mut self, part: impl Read) -> Result<(), String> {
        // The sizes that an archive states need not be true.
        let mut part = part.take(MAX_UNPACKED_BYTES - self.unpacked + 1);
        self.weigh(&mut part)?;
        io::copy(&mut part, &mut io::sink()).map_err(damaged)?;
        self.unpacked = MAX_UNPACKED_BYTES - part.limit().checked_sub(1).ok_or(TOO_LARGE)?;
        Ok(())
    }

    /// Goes as far as the reader would, which stops at what is not XML.
    fn weigh(&mut self, part: impl Read) -> Result<(), String> {
        let mut xml = quick_xml::Reader::from_reader(BufReader::new(part).take(0));
        xml.config_mut().check_end_names = false;
        let (mut buffer, mut depth, mut longest_tag) = (Vec::new(), 0_usize, 0);
        // The name of the cell or shared string that is open, and its bytes so far.
        let mut open: Option<(String, u64)> = None;
        loop {
            buffer.clear();
            xml.get_mut().set_limit(MAX_CELL_BYTES + 1);
            let event = xml.read_event_into(&mut buffer);
            let bytes = MAX_CELL_BYTES + 1 - xml.get_ref().limit();
            open.iter_mut().for_each(|(_, so_far)| *so_far += bytes);
            if open.as_ref().map_or(bytes, |(_, so_far)| *so_far) > MAX_CELL_BYTES {
                return Err(LONG_CELL.into());
            }
            match &event {
                Ok(Event::Start(tag) | Event::Empty(tag)) => {
                    let (is_start, name) = (matches!(event, Ok(Event::Start(_))), tag.local_name());
                    (depth, longest_tag) = (depth + usize::from(is_start), longest_tag.max(bytes));
                    self.cells += u64::from(name.as_ref() == "c");
                    self.kept += match name.as_ref() {
                        "si" => STRING_BYTES,
                        "sheet" => SHEET_BYTES + bytes,
                        // It gets copies of a font's name and a number's format.
                        "xf" => RECORD_BYTES + 2 * longest_tag,
                        "font" | "fill" | "border" | "numFmt" | "definedName" | "Relationship" => {
                            RECORD_BYTES + bytes
                        }
                        _ => 0,
                    };
                    if is_start && open.is_none() && matches!(name.as_ref(), "si" | "c") {
                        open = Some((tag.name().as_ref().into(), 0));
                    }
                }
                Ok(Event::End(tag)) => {
                    depth = depth.saturating_sub(1);
                    if let Some((_, bytes)) = open.take_if(|(name, _)| name == tag.name().as_ref())
                        && tag.local_name().as_ref() == "si"
                    {
                        (self.kept, self.longest_string) =
                            (self.kept + bytes, self.longest_string.max(bytes));
                    }
                }
                Ok(Event::Eof) | Err(_) => return Ok(()),
                Ok(_) => {}
            }
            if depth > MAX_DEPTH {
                return Err(damaged(format!("it nests over {MAX_DEPTH} deep")));
            } else if self.kept > MAX_UNPACKED_BYTES {
                return Err(TOO_LARGE.into());
            }
        }
    }
}

pub fn damaged(cause: impl Display) -> String {
    format!(
        "cannot be read as a workbook ({}); save it again as .xlsx, or as \"CSV UTF-8\"",
        excerpt(&cause.to_string())
    )
}
