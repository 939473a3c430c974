//! Bytes into text, as editors and spreadsheets save it.

use std::io::BufRead;

use creditfleet_model::input::{Error, at_line, unreadable};
use creditfleet_model::suggest::excerpt;
use creditfleet_model::tag::MAX_TAGS_BYTES;
use creditfleet_model::task::MAX_PAYLOAD_BYTES;

/// Room for the largest payload, the largest tags and the other fields.
pub const MAX_TASK_BYTES: usize = MAX_PAYLOAD_BYTES + 2 * MAX_TAGS_BYTES;
pub const TOO_LONG: &str = "the task is over the limit of 1 MB";

/// The text that starts on `line`, unless any of it is damaged.
pub fn checked(bytes: &[u8], line: u64) -> Result<&str, Error> {
    // U+FFFD is what a decoder, this one or an earlier program's, leaves in place of damage.
    let damaged = |text: &str| text.contains(['\0', '\u{fffd}']);
    str::from_utf8(bytes).ok().filter(|text| !damaged(text)).ok_or_else(|| {
        let text = String::from_utf8_lossy(bytes);
        let (line, text) = (line..).zip(text.lines()).find(|(_, text)| damaged(text)).unwrap_or((line, ""));
        let cause = "is not valid text; save the file as UTF-8 (in a spreadsheet, as \"CSV UTF-8\")";
        at_line(line, format!("`{}` {cause}", excerpt(text)))
    })
}

/// Lines that end in LF, CRLF or CR, none longer than a task may be.
pub struct Lines<R> {
    input: R,
    after_cr: bool,
    /// Of the line last read.
    pub number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input, after_cr: false, number: 0 }
    }

    pub fn read(&mut self) -> Result<Option<String>, Error> {
        if self.after_cr && self.input.fill_buf().map_err(unreadable)?.starts_with(b"\n") {
            self.input.consume(1);
        }
        self.number += 1;
        let mut line = Vec::new();
        loop {
            let chunk = self.input.fill_buf().map_err(unreadable)?;
            if chunk.is_empty() && line.is_empty() {
                return Ok(None);
            }
            let end = chunk.iter().position(|byte| b"\r\n".contains(byte));
            line.extend_from_slice(&chunk[..end.unwrap_or(chunk.len())]);
            if line.len() > MAX_TASK_BYTES {
                return Err(at_line(
                    self.number,
                    "the line is over the limit of 1 MB; each task needs a line of its own",
                ));
            }
            self.after_cr = end.is_some_and(|end| chunk[end] == b'\r');
            let used = end.map_or(chunk.len(), |end| end + 1);
            self.input.consume(used);
            if end.is_some() || used == 0 {
                // Files that were joined together have a byte-order mark at each joint.
                return Ok(Some(checked(&line, self.number)?.trim_start_matches('\u{feff}').into()));
            }
        }
    }
}
