//! The one error of this crate.

use std::fmt::Display;
use std::path::Path;

/// Bad input. The message names the file, and the line where there is one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    pub(crate) fn in_file(path: &Path, cause: impl Display) -> Self {
        Self(format!("{}: {cause}", path.display()))
    }
}

pub(crate) fn at_line(line: u64, cause: impl Display) -> String {
    format!("line {line}: {cause}")
}
