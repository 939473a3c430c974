//! Replies as the settle script takes them.

use creditfleet_core::Credits;
use creditfleet_core::reply::{Answer, Item, Outcome};

use super::Finished;
use crate::scripts::{Script, micros, or_none, packable};

const LONGEST_REQUEST_ID: usize = 256;

/// What successes must share to be booked together: their calls up to the task, which is the time of
/// the claim, the price and the lane; the HTTP status; and the charge.
type Likeness<'a> = (&'a [u8], u16, i64);

pub(super) fn add_replies(script: &mut Script<'_>, finished: &[Finished]) {
    let mut replies: Vec<_> = finished.iter().map(|finished| (finished.likeness(), finished)).collect();
    // No success moves past a failure, since failures in a row make an outage.
    for successes in replies.split_mut(|(likeness, _)| likeness.is_none()) {
        successes.sort_by_key(|&(likeness, _)| likeness);
    }
    script.add(replies.len());
    replies.iter().for_each(|(_, finished)| script.add(finished.call.number));
    for alike in replies.chunk_by(|(one, _), (next, _)| one.is_some() && one == next) {
        let Some((_, http, charge)) = alike[0].0 else {
            alike[0].1.add_to(script);
            continue;
        };
        script.add(("alike", alike.len(), http, charge));
        for (_, finished) in alike {
            let item = &finished.items()[0];
            script.add((
                &finished.call.packed[..],
                micros(finished.latency),
                request_id(item),
                &item.body[..],
            ));
        }
    }
}

impl Finished {
    fn likeness(&self) -> Option<Likeness<'_>> {
        let (call, [item]) = (&self.call, self.items()) else { return None };
        let http = self.reply.as_ref()?.http_status?;
        (!call.batched && item.outcome == Outcome::Success)
            .then(|| (&call.packed[..call.task_at], http, or_none(item.charge)))
    }

    fn add_to(&self, script: &mut Script<'_>) {
        let (reply, call) = (self.reply.as_ref(), &self.call);
        let http = reply.and_then(|reply| reply.http_status).unwrap_or_default();
        let retry_after = micros(reply.and_then(|reply| reply.retry_after).unwrap_or_default());
        let outcome = self.outcome().map_or("unsent", Outcome::as_str);
        let whole_batch = call.batched && reply.is_some_and(|reply| matches!(reply.answer, Answer::Whole(_)));
        script.add(("call", &call.packed[..], micros(self.latency), http, retry_after, outcome, whole_batch));

        let count = call.payloads.len() as i64;
        for index in 0..count {
            match self.items() {
                [] => script.add((outcome, 0, "", "", "")),
                [whole] if whole_batch => {
                    // The shares differ by a millionth at most, and add up to the charge.
                    let share =
                        whole.charge.map(|charge| Credits::from_micros((charge.micros() + index) / count));
                    script.add((outcome, or_none(share), request_id(whole), &whole.detail, ""));
                }
                items => {
                    let item = &items[index as usize];
                    script.add((
                        item.outcome.as_str(),
                        or_none(item.charge),
                        request_id(item),
                        &item.detail,
                        &item.body[..],
                    ));
                }
            }
        }
    }
}

pub(crate) fn request_id(item: &Item) -> String {
    item.request_id.as_deref().filter(|id| id.len() <= LONGEST_REQUEST_ID).map(packable).unwrap_or_default()
}
