//! A user's file: its bytes as text, and what is wrong with it.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Bad input. The message names the file, and the line where there is one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    pub fn in_file(path: &Path, cause: impl Display) -> Self {
        Self(format!("{}: {cause}", path.display()))
    }
}

pub fn at_line(line: u64, cause: impl Display) -> String {
    format!("line {line}: {cause}")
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
