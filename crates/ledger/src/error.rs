//! What went wrong, and whether to try again.

use std::fmt::Display;

/// A failure of the ledger. It never holds the URL, which may have a password in it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    fatal: bool,
}

impl Error {
    /// Whether trying again cannot help, as with a bad URL or a newer format.
    pub fn is_fatal(&self) -> bool {
        self.fatal
    }

    pub(crate) fn new(message: impl Display, fatal: bool) -> Self {
        Self { message: message.to_string(), fatal }
    }

    pub(crate) fn fatal(message: impl Display) -> Self {
        Self::new(message, true)
    }

    pub(crate) fn passing(message: impl Display) -> Self {
        Self::new(message, false)
    }
}
