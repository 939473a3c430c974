//! What SQL has yet to store: the journal, and the results that it points into.

use creditfleet_core::Credits;
use creditfleet_core::record::{Attempt, Event, Window};
use creditfleet_core::result::{Status, TaskResult};
use creditfleet_core::task::Priority;
use jiff::Timestamp;

use crate::fields::instant;
use crate::packed::Packed;
use crate::stream::{RawEntry, text};
use crate::{Error, Result, Store};

const RESULTS_A_READ: usize = 500;

/// What one script did.
#[derive(Debug, Default)]
pub struct Step {
    pub id: String,
    pub attempts: Vec<Attempt>,
    pub events: Vec<Event>,
    pub window: Option<Window>,
    /// The id of its last result, if it wrote any.
    pub results_to: Option<String>,
    /// The fleet's running totals after it.
    pub written_bytes: u64,
    pub failed: u64,
}

impl Step {
    pub fn read(entry: RawEntry) -> Result<Self> {
        let mut step = Self { id: entry.id.clone(), ..Self::default() };
        for (name, value) in entry.into_pairs().filter(|(_, value)| !value.is_empty()) {
            step.set(&name, value).ok_or(Error::Unreadable("a journal entry"))?;
        }
        Ok(step)
    }

    fn set(&mut self, name: &[u8], value: Vec<u8>) -> Option<()> {
        match name {
            b"attempts" => self.attempts = Packed(value.into()).all(attempt)?,
            b"events" => self.events = Packed(value.into()).all(event)?,
            b"window" => self.window = Some(serde_json::from_slice(&value).ok()?),
            b"results_to" => self.results_to = Some(text(value)),
            b"written_bytes" => self.written_bytes = parsed(&value)?,
            b"failed" => self.failed = parsed(&value)?,
            _ => {}
        }
        Some(())
    }
}

impl Store {
    /// The results after the id `after`, as far as the id `last` (`+`: the newest).
    pub async fn results(&self, after: &str, last: &str) -> Result<Vec<TaskResult>> {
        let (key, mut after, mut results) = (self.keys().results(), after.to_owned(), Vec::new());
        while after != last {
            let entries = self.range(&key, &after, last, RESULTS_A_READ).await?;
            let Some(newest) = entries.last() else { break };
            after = newest.id.clone();
            results.extend(entries.into_iter().filter_map(result));
        }
        Ok(results)
    }
}

/// An entry of the events stream.
pub fn read_event(entry: RawEntry) -> Event {
    let at = instant(crate::stream::position(&entry.id).0 * 1000);
    let mut event = Event { at, kind: String::new(), job: String::new(), text: String::new() };
    for (name, value) in entry.into_pairs() {
        match &name[..] {
            b"kind" => event.kind = text(value),
            b"job" => event.job = text(value),
            b"text" => event.text = text(value),
            _ => {}
        }
    }
    event
}

fn parsed<T: std::str::FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

fn attempt(fields: &mut Packed) -> Option<Attempt> {
    let filled = |text: String| Some(text).filter(|text| !text.is_empty());
    // In the order in which they are packed.
    Some(Attempt {
        sent_at: instant(fields.number()? as u64),
        latency_ms: (fields.number()? / 1000) as u32,
        charged: Some(fields.number()?).filter(|&charge| charge >= 0).map(Credits::from_micros),
        price: Credits::from_micros(fields.number()?),
        attempt: fields.short()?.into(),
        http_status: Some(fields.short()?).filter(|&status| status > 0),
        late: fields.flag()?,
        call: fields.text()?,
        task_id: fields.text()?,
        job: fields.text()?,
        endpoint: fields.text()?,
        outcome: fields.text()?,
        request_id: filled(fields.text()?),
        tags: filled(fields.text()?),
        day: parsed(&fields.bytes()?)?,
    })
}

fn event(fields: &mut Packed) -> Option<Event> {
    Some(Event {
        at: instant(fields.number()? as u64),
        kind: fields.text()?,
        job: fields.text()?,
        text: fields.text()?,
    })
}

/// `None` for an entry that some other client has put in the stream.
fn result(entry: RawEntry) -> Option<TaskResult> {
    let mut result = TaskResult {
        id: String::new(),
        job: String::new(),
        endpoint: String::new(),
        priority: Priority::default(),
        status: Status::Rejected,
        reason: None,
        detail: None,
        attempts: 0,
        http_status: None,
        credits_charged: None,
        credits_total: Credits::ZERO,
        credits_unknown: Credits::ZERO,
        request_id: None,
        finished_at: Timestamp::MIN,
        payload: String::new(),
        tags: None,
        body: None,
        replay: None,
    };
    for (name, value) in entry.into_pairs() {
        match &name[..] {
            b"id" => result.id = text(value),
            b"job" => result.job = text(value),
            b"endpoint" => result.endpoint = text(value),
            b"priority" => result.priority = parsed(&value)?,
            b"status" => result.status = parsed(&value)?,
            b"reason" => result.reason = Some(text(value)),
            b"detail" => result.detail = Some(text(value)),
            b"attempts" => result.attempts = parsed(&value)?,
            b"http_status" => result.http_status = parsed(&value),
            b"credits_charged" => result.credits_charged = parsed(&value),
            b"credits_total" => result.credits_total = parsed(&value).unwrap_or(Credits::MAX),
            b"credits_unknown" => result.credits_unknown = parsed(&value).unwrap_or(Credits::MAX),
            b"request_id" => result.request_id = Some(text(value)),
            b"finished_at" => result.finished_at = parsed(&value)?,
            b"payload" => result.payload = text(value),
            b"tags" => result.tags = Some(text(value)),
            b"body" => result.body = Some(value.into()),
            b"replay" => result.replay = parsed(&value),
            _ => {}
        }
    }
    (result.finished_at != Timestamp::MIN).then_some(result)
}
