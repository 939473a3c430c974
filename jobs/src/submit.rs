//! Sending a job for a request over HTTP. A job that would be refused is not sent, so its name stays free.

use std::time::Duration;

use creditfleet_core::Credits;
use creditfleet_core::admission::Verdict;
use creditfleet_core::inbox::{JobOptions, replayed_job};
use creditfleet_core::task::{check_name, timed_name};
use creditfleet_files::tasks::TaskFile;
use creditfleet_store::Store;
use creditfleet_store::job::{Job, Stage};
use creditfleet_store::producer::Producer;
use creditfleet_store::stream::position;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use utoipa::ToSchema;

use crate::{Error, Estimate, Fleet, Order, Question, Result, fresh_funds};

const VERDICT_WAIT: Duration = Duration::from_secs(60);
const VERDICT_POLL: Duration = Duration::from_millis(15);
pub(crate) const NO_LEADER: Error = Error::Unready("no coordinator is running, so nothing was sent");

#[derive(Clone, Copy)]
pub struct Submission<'a> {
    pub order: &'a Order,
    pub file: &'a TaskFile,
    /// What a job with no name is named after.
    pub stem: &'a str,
    /// Is kept beside the job's name, to say who has taken it.
    pub mark: &'a str,
    /// Only an admin is told what the job would leave in the account.
    pub is_an_admins: bool,
}

/// What has become of a job, or would.
#[derive(Debug, Serialize, ToSchema)]
pub struct Submitted {
    pub job: String,
    /// `admitted`, `degraded` or `refused`; or `waiting` if the coordinator has yet to decide.
    pub verdict: &'static str,
    /// The verdict in words, with its figures.
    pub message: String,
    pub tasks: u64,
    /// The least and the most that the tasks can cost, whatever the job's cap. The most may not be known.
    #[schema(value_type = f64)]
    pub least_credits: Credits,
    #[schema(value_type = Option<f64>)]
    pub most_credits: Option<Credits>,
    /// Sentences on the cost, the duration and how the tasks were read.
    pub notes: Vec<String>,
    /// Whether the job has been started.
    pub started: bool,
}

pub fn check_job_name(name: &str) -> std::result::Result<(), String> {
    check_name("job", name)?;
    match replayed_job(name) {
        Some(_) => Err("names that end in ~replay-N are kept for `creditfleet replay`".into()),
        None => Ok(()),
    }
}

/// Takes a name that nobody else has, made of `stem` and the time.
pub async fn free_name(store: &Store, stem: &str, mark: &str) -> creditfleet_store::Result<String> {
    let timed = timed_name(stem, store.state().await?.time());
    let mut name = timed.clone();
    for number in 2.. {
        if store.job(&name).await?.state == Stage::Unknown && store.claim_job(&name, mark).await?.is_none() {
            break;
        }
        name = format!("{timed}-{number}");
    }
    Ok(name)
}

impl Submission<'_> {
    pub async fn make(&self, fleet: Fleet<'_>) -> Result<Submitted> {
        let (Self { order, file, .. }, Fleet { store, ledger, settings }) = (*self, fleet);
        let state = store.state().await?;
        let options = &order.options(state.time()).map_err(Error::BadInput)?;
        let name = order.job.as_deref().unwrap_or(self.stem);
        if order.job.is_some()
            && (store.job(name).await?.state != Stage::Unknown || !ledger.summary(name).await?.is_empty())
        {
            return Err(Error::NameTaken(name.into()));
        } else if !state.has_leader() {
            return Err(NO_LEADER);
        }
        let mut question = Question {
            name,
            file,
            options,
            reuse: order.reuse,
            funds: state.funds(),
            pace: state.pace(),
            supersedes: None,
        };
        let mut estimate = question.answer(settings, store, Some(ledger)).await?;
        if estimate.ruling.decision.verdict != Verdict::Admitted && !state.balance_is_fresh() {
            (question.funds, _) = fresh_funds(store).await?;
            estimate = question.answer(settings, store, Some(ledger)).await?;
        }
        if estimate.ruling.is_malformed {
            return Err(Error::BadInput(without_flags(&estimate.ruling.decision.text)));
        }
        let foreseen = self.foreseen(name, estimate);
        if order.dry_run || foreseen.verdict == "refused" {
            return Ok(foreseen);
        }

        let name = match &order.job {
            Some(name) if store.claim_job(name, self.mark).await?.is_some() => {
                return Err(Error::NameTaken(name.clone()));
            }
            Some(name) => name.clone(),
            None => free_name(store, self.stem, self.mark).await?,
        };
        let job = send(store, Producer::new(store, &name).reusing(order.reuse), &name, file, options).await?;
        let (verdict, message) = match (job.state, job.verdict.as_str()) {
            (Stage::Refused, _) => ("refused", job.verdict_text),
            (_, "admitted") => ("admitted", job.verdict_text),
            (_, "degraded") => ("degraded", job.verdict_text),
            _ => ("waiting", format!("Job {name} has been sent, and waits for its verdict.")),
        };
        if job.state == Stage::Refused {
            store.cancel(&name).await?;
        }
        let message = without_flags(&message);
        Ok(Submitted { job: name, verdict, message, started: job.state != Stage::Refused, ..foreseen })
    }

    fn foreseen(&self, name: &str, estimate: Estimate) -> Submitted {
        let Estimate { ruling, least, most, cost, reuse, prospects, runway, .. } = estimate;
        let notes =
            [cost].into_iter().chain(reuse).chain(prospects).chain(runway.filter(|_| self.is_an_admins));
        Submitted {
            job: name.into(),
            verdict: match ruling.decision.verdict {
                Verdict::Admitted => "admitted",
                Verdict::Degraded => "degraded",
                Verdict::Refused => "refused",
            },
            message: without_flags(&if self.order.dry_run {
                ruling.foretold()
            } else {
                ruling.decision.text
            }),
            tasks: self.file.len(),
            least_credits: least,
            most_credits: most,
            notes: notes.map(|note| without_flags(&note)).chain(self.file.notes()).collect(),
            started: false,
        }
    }
}

/// Advice names the flags of `submit`, which here are options.
fn without_flags(text: &str) -> String {
    text.replace("--max-credits", "max_credits").replace("--policy degrade", "the policy `degrade`")
}

/// Sends the tasks, unless the job has them, and starts it. Returns it once it has its verdict, or after a minute.
pub(crate) async fn send(
    store: &Store,
    mut producer: Producer,
    name: &str,
    file: &TaskFile,
    options: &JobOptions,
) -> Result<Job> {
    let before = store.job(name).await?;
    if before.state != Stage::Refused {
        for task in file.full_tasks()? {
            producer.add_full(&task?).await?;
        }
    }
    let total = if before.state == Stage::Refused { before.total } else { file.len() };
    let (entry, give_up) = (producer.start(total, options).await?, Instant::now() + VERDICT_WAIT);
    loop {
        let job = store.job(name).await?;
        if position(&job.decided_entry) >= position(&entry) && job.state != Stage::Starting
            || Instant::now() >= give_up
        {
            return Ok(job);
        }
        sleep(VERDICT_POLL).await;
    }
}
