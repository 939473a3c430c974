//! Endpoints that answer with a ticket, by which the data is collected later.

use std::time::Duration;

use creditfleet_model::json::Pointer;
use creditfleet_model::suggest::excerpt;
use creditfleet_model::{json, units, yaml};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::when::When;
use super::{Method, check_path};

/// Stands for the ticket in a path.
pub const TICKET: &str = "{ticket}";
const MAX_TICKET_BYTES: usize = 256;
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Collect {
    pub ticket: Pointer,
    #[serde(deserialize_with = "path")]
    pub path: String,
    #[serde(default = "get")]
    pub method: Method,
    #[serde(default = "seconds::<10>", deserialize_with = "wait", serialize_with = "units::exact_duration")]
    pub after: Duration,
    #[serde(
        default = "seconds::<5>",
        deserialize_with = "interval",
        serialize_with = "units::exact_duration"
    )]
    pub every: Duration,
    #[serde(
        default = "seconds::<7200>",
        deserialize_with = "wait",
        serialize_with = "units::exact_duration"
    )]
    pub give_up: Duration,
    /// The replies to a poll which show that the ticket will never have an answer, though a new one may.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) failed: Vec<When>,
}

impl Collect {
    /// Whether this reply to a poll calls for a new submit.
    pub fn has_failed(&self, body: &str) -> bool {
        let holds = |reply: serde_json::Value| self.failed.iter().any(|when| when.holds(&reply));
        !self.failed.is_empty() && serde_json::from_str(body).is_ok_and(holds)
    }

    /// The ticket in the reply to a submit. The error says why there is none.
    pub fn ticket_in(&self, body: &str) -> Result<String, String> {
        let found = self.ticket.find(body).filter(|found| !found.starts_with(['{', '[']));
        let ticket =
            json::unquote(found.ok_or_else(|| format!("the reply has no ticket at {}", self.ticket))?);
        check_ticket(&ticket).map(|()| ticket.into())
    }
}

/// Refuses a ticket that could not stand in a path as text, however it were escaped.
pub fn check_ticket(ticket: &str) -> Result<(), String> {
    let is_dots = ticket.bytes().all(|byte| byte == b'.');
    match is_dots || ticket.len() > MAX_TICKET_BYTES || ticket.contains(char::is_control) {
        true => Err(format!("the ticket `{}` cannot be part of a path", excerpt(ticket))),
        false => Ok(()),
    }
}

fn get() -> Method {
    Method::Get
}

fn seconds<const COUNT: u64>() -> Duration {
    Duration::from_secs(COUNT)
}

fn path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    yaml::from_text(deserializer, |text| {
        let path = text.strip_prefix('/').unwrap_or(text);
        match path.contains(TICKET) {
            true => check_path(path).map(|()| path.into()),
            false => Err(format!("`{}` has no {TICKET}; write it like task_get/{TICKET}", excerpt(text))),
        }
    })
}

fn wait<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    yaml::from_text(deserializer, |text| match units::parse_duration(text)? {
        wait if wait <= LONGEST_WAIT => Ok(wait),
        _ => Err(format!("`{}` must be at most 30d", excerpt(text))),
    })
}

fn interval<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    match wait(deserializer)? {
        every if every >= SHORTEST_WAIT => Ok(every),
        _ => Err(de::Error::custom("`every` must be at least 100ms")),
    }
}
