//! What a failed exchange says about the charge.

use std::error::Error;

use creditfleet_model::Credits;
use creditfleet_model::reply::{Caveat, MAX_REPLY_BYTES, Outcome};
use tokio::time::error::Elapsed;

#[derive(Clone)]
pub struct Failure {
    pub outcome: Outcome,
    pub charge: Option<Credits>,
    pub detail: String,
    pub caveat: Option<Caveat>,
}

impl Failure {
    pub fn unsendable(why: String) -> Self {
        Self {
            outcome: Outcome::Invalid,
            charge: Some(Credits::ZERO),
            detail: format!("not sent: {why}"),
            caveat: None,
        }
    }

    pub fn too_large() -> Self {
        let detail = format!("the reply is over the limit of {} MB", MAX_REPLY_BYTES >> 20);
        Self { outcome: Outcome::TooLarge, charge: None, detail, caveat: None }
    }

    fn lost(outcome: Outcome, cause: &str) -> Self {
        let what =
            if outcome == Outcome::Timeout { "no complete reply in time" } else { "the reply was lost" };
        Self { outcome, charge: None, detail: format!("{what}: {cause}"), caveat: None }
    }

    /// HTTP/2 promises that a stream was not processed if it is refused, or comes after the last that a GOAWAY names.
    pub fn before_the_head(error: reqwest::Error) -> Self {
        let is_refusal = |error: &h2::Error| match error.reason() {
            Some(h2::Reason::REFUSED_STREAM) => error.is_reset() && error.is_remote(),
            Some(h2::Reason::NO_ERROR) => error.is_go_away() && error.is_remote(),
            _ => false,
        };
        // Only these show that nothing was processed. A time-out while connecting is one of them.
        let (detail, caveat) = if error.is_builder() {
            return Self::unsendable(root_cause(error));
        } else if error.is_connect() {
            (format!("could not connect: {}", root_cause(error)), None)
        } else if causes(&error).filter_map(|cause| cause.downcast_ref()).any(is_refusal) {
            ("the server turned the call away before processing it".into(), Some(Caveat::TurnedAway))
        } else {
            return error.into();
        };
        Self { outcome: Outcome::Unreachable, charge: Some(Credits::ZERO), detail, caveat }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::lost(if error.is_timeout() { Outcome::Timeout } else { Outcome::Transient }, &root_cause(error))
    }
}

impl From<Elapsed> for Failure {
    fn from(_: Elapsed) -> Self {
        Self::lost(Outcome::Timeout, "operation timed out")
    }
}

/// Without the URL, whose query may hold the key.
pub fn root_cause(error: reqwest::Error) -> String {
    causes(&error.without_url()).last().map(ToString::to_string).unwrap_or_default()
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
