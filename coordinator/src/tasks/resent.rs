//! A job that is sent again under the name of a lost one gets that one's answers, whatever its `reuse`.

use std::collections::BTreeMap;

use creditfleet_ledger::{Found, JobKey};
use creditfleet_model::base_url::Source;
use creditfleet_model::reuse::Fingerprint;
use jiff::SignedDuration;
use tokio::sync::Mutex;

use crate::Error;
use crate::term::Term;

/// As long as a job's name is taken.
const KEPT: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Each with the number of the last result that has been looked at for its answers.
#[derive(Default)]
pub struct LostJobs(Mutex<BTreeMap<JobKey, i64>>);

impl LostJobs {
    pub async fn replace(&self, jobs: Vec<JobKey>) {
        *self.0.lock().await = jobs.into_iter().map(|job| (job, 0)).collect();
    }
}

/// For each of `count` tasks of `job`, its request and a lost job's answer to that. It is empty unless one of that name is lost.
pub async fn answers(
    term: &Term,
    job: &str,
    count: usize,
    request_of: impl Fn(usize) -> Fingerprint,
) -> Result<Vec<Option<(Fingerprint, Found)>>, Error> {
    // A job's id is the time at which it was opened.
    let oldest = JobKey { name: job.into(), id: (term.now() - KEPT).as_microsecond() as u64 };
    let mut all = term.lost_jobs.0.lock().await;
    let mut lost = all.range_mut(oldest..=JobKey { name: job.into(), id: u64::MAX }).peekable();
    let Some((first, _)) = lost.peek() else { return Ok(Vec::new()) };
    let source = term.client.source();
    let scope = Source(source.0 ^ first.id as i64);
    for (job, seen) in lost {
        *seen = term.ledger.index_apart(job, source, scope, *seen).await?;
    }
    let requests: Vec<_> = (0..count).map(request_of).collect();
    let found = term.ledger.find_answers(&requests, scope).await?;
    Ok(requests.into_iter().zip(found).map(|(request, found)| Some((request, found?))).collect())
}
