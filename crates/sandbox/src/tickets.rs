//! Queued searches, which are paid for at once and collected later.

use std::collections::VecDeque;
use std::time::Instant;

use creditfleet_model::Credits;
use serde_json::Value;

use crate::envelope;

/// After an endpoint, this queues the call.
pub const QUEUED: &str = "/queued";
/// Before a ticket, this asks for its answer.
pub const POLL: &str = "tickets/";
const MOST_KEPT: usize = 1_000_000;

#[derive(Clone)]
pub struct Ticket {
    pub endpoint: String,
    /// As text, which takes a tenth of the memory.
    pub payload: String,
    pub charge: Option<Credits>,
    pub ready: Instant,
    pub is_emptied: bool,
}

#[derive(Default)]
pub struct Tickets {
    kept: VecDeque<Ticket>,
    forgotten: usize,
}

pub fn price(live: Credits) -> Credits {
    Credits::from_micros(live.micros() / 3)
}

impl Tickets {
    /// Gives the answer to the submit.
    pub fn issue(&mut self, ticket: Ticket, id: &str) -> Value {
        if self.kept.len() == MOST_KEPT {
            self.kept.pop_front();
            self.forgotten += 1;
        }
        let body = envelope::pending(&format!("t-{}", self.forgotten + self.kept.len()), id, ticket.charge);
        self.kept.push_back(ticket);
        body
    }

    /// The error is the answer to a poll for which no ticket is ready.
    pub fn poll(&self, name: &str, id: &str, now: Instant) -> Result<Ticket, Value> {
        let number = name.strip_prefix("t-").and_then(|number| number.parse::<usize>().ok());
        match number.and_then(|number| self.kept.get(number.checked_sub(self.forgotten)?)) {
            None => Err(envelope::error(envelope::INVALID, id)),
            Some(ticket) if now < ticket.ready => Err(envelope::pending(name, id, ticket.charge)),
            Some(ticket) => Ok(ticket.clone()),
        }
    }
}
