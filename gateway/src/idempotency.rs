//! One call or job for each `Idempotency-Key`. Redis notes the request under it, for all gateways.

use std::time::Duration;

use creditfleet_ledger::FleetKey;
use creditfleet_model::Credits;
use creditfleet_model::result::{Status, TaskResult};
use creditfleet_model::reuse::Fingerprint;
use creditfleet_model::task::Task;
use creditfleet_provider::profile::serving::key_hash;

use crate::Shared;
use crate::refusal::{Code, Refusal};
use crate::waiting::{self, Waiter};

const KEPT: Duration = Duration::from_secs(86_400);
/// Far longer than it takes to put a successor in its place.
const SUCCESSOR_KEPT: Duration = Duration::from_secs(600);

pub struct Promise {
    name: String,
    request: String,
}

pub enum Claim<'a> {
    First(Waiter<'a>),
    /// An earlier request's task, which has not ended.
    Joined(Waiter<'a>),
    Answered(Box<TaskResult>),
}

/// Whether the task ended with no answer and no cost, so that its idempotency key is free again.
pub fn frees(result: &TaskResult) -> bool {
    let was_cut_short = result.status == Status::Cancelled || result.attempts == 0;
    was_cut_short
        && result.status != Status::Succeeded
        && result.credits_total + result.credits_unknown == Credits::ZERO
}

impl Promise {
    pub fn new(key: &FleetKey, value: &str, task: &Task) -> Self {
        let request = Fingerprint::of(&task.endpoint, &task.payload).to_string();
        Self { name: format!("{}:{}", key.id(), key_hash(value)), request }
    }

    pub async fn claim<'a>(&self, shared: &'a Shared, new_id: String) -> Result<Claim<'a>, Refusal> {
        let (store, mine) = (&shared.store, format!("{new_id} {}", self.request));
        // It waits before its id is known to others, any of whom may send the task.
        let first = shared.waiting.enter(new_id);
        let mut noted = store.note_first(&self.name, &mine, KEPT).await?;
        while let Some(earlier) = noted {
            let (id, request) = earlier.split_once(' ').unwrap_or_default();
            let waiter = shared.waiting.enter(id.into());
            let is_withdrawn = store.are_withdrawn(&[id.into()]).await?.contains(&true);
            let result = if is_withdrawn { None } else { waiting::search(shared, id).await? };
            if !is_withdrawn && !result.as_deref().is_some_and(frees) {
                if request != self.request {
                    return Err(conflict());
                }
                return Ok(result.map_or(Claim::Joined(waiter), Claim::Answered));
            }
            // Of all who find the key free again, the first to name a successor to that task has it.
            noted = store.note_first(&format!("after:{id}"), &mine, SUCCESSOR_KEPT).await?;
            store.note_again(&self.name, noted.as_ref().unwrap_or(&mine), KEPT).await?;
        }
        Ok(Claim::First(first))
    }
}

fn conflict() -> Refusal {
    Code::IdempotencyConflict.because("this Idempotency-Key has been used for another request within 24 h")
}

/// A job is not found by its note. Its mark and its default name follow from the request, so that every repeat
/// sends the same job, and the fleet starts a job only once.
pub struct JobPromise(Promise);

impl JobPromise {
    pub async fn make(shared: &Shared, key: &FleetKey, value: &str, body: &str) -> Result<Self, Refusal> {
        let (name, request) =
            (format!("job:{}:{}", key.id(), key_hash(value)), Fingerprint::of("", body).to_string());
        match shared.store.note_first(&name, &request, KEPT).await? {
            Some(earlier) if earlier != request => Err(conflict()),
            _ => Ok(Self(Promise { name, request })),
        }
    }

    /// What only this request under this value has.
    pub fn sign(&self) -> String {
        key_hash(&format!("{} {}", self.0.name, self.0.request))[..16].into()
    }

    /// The request was refused, so another may have its value.
    pub async fn free(self, shared: &Shared) {
        let _ = shared.store.drop_note(&self.0.name).await;
    }
}
