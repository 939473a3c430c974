//! Reading an entry of the results stream.

use creditfleet_core::Credits;
use creditfleet_core::result::{FullResult, Status, TaskResult};
use creditfleet_core::reuse::Source;
use creditfleet_core::task::Priority;
use jiff::Timestamp;

use crate::stream::{RawEntry, parsed, text};

/// `None` for an entry that some other client has put in the stream.
pub fn read(entry: RawEntry) -> Option<FullResult> {
    let mut full = FullResult::from(TaskResult {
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
    });
    let result = &mut full.result;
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
            b"job_id" => full.job_id = parsed(&value)?,
            b"reuse" => full.reuse = parsed(&value),
            b"task_order" => full.row.order = parsed(&value),
            b"kept" => full.row.kept = Some(text(value)),
            b"source" => full.source = parsed(&value).map(Source),
            b"reused_from" => full.reused.get_or_insert_default().from = text(value),
            b"answer" => full.reused.get_or_insert_default().seq = parsed(&value)?,
            b"fetched_at" => full.reused.get_or_insert_default().fetched_at = parsed(&value)?,
            b"credits_saved" => full.reused.get_or_insert_default().saved = parsed(&value)?,
            b"parent" => full.lineage.parent = Some(text(value)),
            b"page" => full.lineage.page = parsed(&value),
            b"items_before" => full.lineage.items_before = parsed(&value),
            b"stopped" => full.lineage.stopped = Some(text(value)),
            b"found_at" => full.lineage.found_at = parsed(&value),
            b"found" => full.lineage.found = Some(text(value)),
            b"unread" => full.lineage.unread = parsed(&value),
            b"ticket" => full.lineage.ticket = Some(text(value)),
            b"chain" => full.lineage.chain = Some(text(value)),
            b"content_type" => full.content_type = Some(text(value)),
            _ => {}
        }
    }
    (result.finished_at != Timestamp::MIN).then_some(full)
}
