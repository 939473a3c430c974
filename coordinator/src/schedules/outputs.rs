//! Writing each scheduled run's results to its `output`.
//!
//! A run is noted in a bookmark before it is submitted, and struck off once its file is in place. So whichever
//! coordinator leads when it ends writes the file.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use creditfleet_config::Config;
use creditfleet_config::schedule::Output;
use creditfleet_files::export::{Destination, Written, prepare_folder};
use creditfleet_ledger::Filter;
use creditfleet_store::job::Stage;
use creditfleet_store::stream::position;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::Error;
use crate::term::Term;

const BOOKMARK: &str = "outputs";
const ALERT: &str = "output";
const RETRY: Duration = Duration::from_secs(5);
/// A run that Redis does not know by then was never submitted.
const LONGEST_UNKNOWN: SignedDuration = SignedDuration::from_hours(2);
/// Beyond this many files that cannot be written, the oldest are given up.
const MAX_OWED: usize = 1000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Owed {
    schedule: String,
    job: String,
    at: Timestamp,
}

pub struct Outputs<'a> {
    term: &'a Term,
    owed: Mutex<Vec<Owed>>,
}

impl<'a> Outputs<'a> {
    pub async fn load(term: &'a Term) -> Result<Self, Error> {
        Ok(Self { term, owed: Mutex::new(term.store.kept(BOOKMARK).await?) })
    }

    pub async fn owe(&self, schedule: &str, job: &str, at: Timestamp) -> Result<(), Error> {
        self.change(|owed| {
            owed.retain(|run| run.job != job);
            owed.push(Owed { schedule: schedule.into(), job: job.into(), at });
            owed.drain(..owed.len().saturating_sub(MAX_OWED));
        })
        .await
    }

    async fn change(&self, change: impl FnOnce(&mut Vec<Owed>)) -> Result<(), Error> {
        let mut owed = self.owed.lock().await;
        let mut changed = owed.clone();
        change(&mut changed);
        self.term.leader.set_bookmark(BOOKMARK, &serde_json::json!(changed).to_string()).await?;
        *owed = changed;
        Ok(())
    }

    /// It outlasts every error, so that a file holds up no run.
    pub async fn write(&self) -> Infallible {
        let mut reported = None;
        loop {
            self.term.next_tick().await;
            let (owed, mut problem) = (self.owed.lock().await.clone(), String::new());
            for run in &owed {
                match self.attend(run).await {
                    // The heartbeat reports on Redis.
                    Ok(Ok(())) | Err(Error::Store(_)) => {}
                    Ok(Err(cause)) => problem = unwritten(run, &cause),
                    Err(cause) => problem = unwritten(run, &cause.to_string()),
                }
            }
            if reported.as_ref() != Some(&problem) && self.term.leader.raise(ALERT, &problem).await.is_ok() {
                reported = Some(problem.clone());
            }
            if !problem.is_empty() {
                sleep(RETRY).await;
            }
        }
    }

    /// Writes the run's file if it has ended. The inner error says why that failed.
    async fn attend(&self, run: &Owed) -> Result<Result<(), String>, Error> {
        let (term, config) = (self.term, self.term.config());
        let job = term.store.job(&run.job).await?;
        let is_lost = job.state == Stage::Unknown && term.now().duration_since(run.at) > LONGEST_UNKNOWN;
        if job.state != Stage::Finished && !is_lost {
            return Ok(Ok(()));
        }
        let output = config.schedules.get(&run.schedule).and_then(|schedule| schedule.output.as_ref());
        if let Some((output, schedule)) = output.zip(config.schedules.get(&run.schedule))
            && job.admitted_at.is_some()
        {
            let last = position(&term.store.last_id(&term.store.keys().results()).await?);
            term.until(|state| state.journal == 0 || position(&state.results_stored) >= last).await;
            let path = output.path(&run.job, run.at, &schedule.timezone);
            let written = match self.export(&config, &run.job, output, &path).await {
                Ok(written) => written,
                Err(cause) => return Ok(Err(cause.to_string())),
            };
            tracing::info!("Schedule {} wrote {} to {}.", run.schedule, written.in_words(), path.display());
            for warning in written.miss.iter().chain(&written.warnings) {
                term.leader.announce(&run.job, &format!("In {}, {warning}", path.display())).await?;
            }
        }
        self.change(|owed| owed.retain(|other| other != run)).await.map(Ok)
    }

    async fn export(
        &self,
        config: &Config,
        job: &str,
        Output { writing, .. }: &Output,
        path: &Path,
    ) -> Result<Written, Box<dyn std::error::Error + Send + Sync>> {
        let (ledger, filter) =
            (&self.term.ledger, Filter { bodies: writing.needs_bodies(), ..Filter::default() });
        let selection =
            ledger.select(&filter, Some(ledger.find_job(job).await?), &config.budget.by_tag).await?;
        let (path, writing, config) = (path.to_owned(), writing.clone(), config.clone());
        let mut out = blocking(move || {
            prepare_folder(&path).and_then(|()| Destination::open(&path, &writing, &config))
        })
        .await?;
        let mut next = Some(0);
        while let Some(after) = next {
            let results;
            (results, next) = ledger.page(&selection, after).await?;
            out = blocking(move || results.iter().try_for_each(|result| out.write(result)).map(|()| out))
                .await?;
        }
        blocking(move || {
            let finished = out.finish()?;
            let written = finished.written.clone();
            finished.publish()?;
            Ok(written)
        })
        .await
    }
}

fn unwritten(Owed { schedule, job, .. }: &Owed, cause: &str) -> String {
    format!(
        "Schedule {schedule} has not written the results of {job}, and keeps trying: {cause}. \
         They are not lost: `creditfleet results {job}` has them."
    )
}

/// The duties share one task with the heartbeat, which must never wait for a disk.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The process is ending.
        Err(Err(_)) => std::future::pending().await,
    }
}
