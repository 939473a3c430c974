//! A user's file: its bytes as text, and what is wrong with it.

use std::fmt::{self, Display};
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Bad input, and as much as is known of its place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Error {
    pub file: Option<String>,
    /// In a workbook, where `line` is a row.
    pub sheet: Option<String>,
    pub line: Option<u64>,
    pub cause: String,
}

impl Error {
    pub fn in_file(path: &Path, cause: impl Into<Self>) -> Self {
        Self { file: Some(path.display().to_string()), ..cause.into() }
    }
}

impl<Text: Into<String>> From<Text> for Error {
    fn from(cause: Text) -> Self {
        Self { cause: cause.into(), ..Self::default() }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.iter().try_for_each(|file| write!(f, "{file}: "))?;
        match (&self.sheet, self.line) {
            (Some(sheet), Some(row)) => write!(f, "sheet `{sheet}`, row {row}: {}", self.cause),
            (None, Some(line)) => write!(f, "line {line}: {}", self.cause),
            (_, None) => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Error {}

pub fn at_line(line: u64, cause: impl Into<Error>) -> Error {
    let error = cause.into();
    Error { line: error.line.or(Some(line)), ..error }
}

/// Drops a byte-order mark and turns UTF-16 into UTF-8. Other bytes pass through.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub fn unreadable(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "cannot be read: there is no such file".into(),
        io::ErrorKind::IsADirectory => "cannot be read: it is a folder; name a file in it".into(),
        _ => format!("cannot be read: {error}"),
    }
}
