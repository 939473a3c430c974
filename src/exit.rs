//! Exit codes, and which one an error gets.

use std::process::ExitCode;
use std::{fmt, io};

use creditfleet_store::link::LinkError;

use crate::logging;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failure = 1,
    BadInput = 2,
    Refused = 3,
    /// Finished, with tasks that did not succeed.
    Incomplete = 4,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug)]
struct BadInput(String);

impl fmt::Display for BadInput {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for BadInput {}

/// An error that is the caller's to mend.
pub fn bad_input(cause: impl fmt::Display) -> anyhow::Error {
    BadInput(cause.to_string()).into()
}

/// Tells the user, unless the reader of our output has only gone away.
pub fn report(error: &anyhow::Error) -> Exit {
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return Exit::Done;
    }
    logging::last_words(&format!("{error:#}"));
    of(error)
}

fn is_in_the_wrong_fleet(error: &anyhow::Error) -> bool {
    let of_the_store = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(creditfleet_coordinator::Error::OthersLedger(_)), _) => return true,
        (Some(creditfleet_coordinator::Error::Store(error)), _)
        | (_, Some(creditfleet_worker::Error::Store(error))) => Some(error),
        _ => error.downcast_ref(),
    };
    matches!(of_the_store, Some(creditfleet_store::Error::OtherUpstream { .. }))
}

pub fn of(error: &anyhow::Error) -> Exit {
    let is_input = error.is::<BadInput>()
        || error.is::<creditfleet_files::Error>()
        || matches!(error.downcast_ref(), Some(creditfleet_jobs::Error::BadInput(_)))
        || matches!(error.downcast_ref(), Some(LinkError::Url(_)))
        || is_in_the_wrong_fleet(error);
    if is_input { Exit::BadInput } else { Exit::Failure }
}
