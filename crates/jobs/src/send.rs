//! Sending a job: for a command, a schedule, the gateway and the dashboard alike.

use std::time::Duration;

use creditfleet_files::tasks::TaskFile;
use creditfleet_model::job::{JobOptions, replayed_job};
use creditfleet_model::task::{check_name, timed_name};
use creditfleet_store::Store;
use creditfleet_store::job::{Job, Stage};
use creditfleet_store::producer::Producer;
use creditfleet_store::stream::position;
use tokio::time::{Instant, sleep};

use crate::Result;

const VERDICT_WAIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(15);

pub struct Sending<'a> {
    pub name: &'a str,
    pub file: &'a TaskFile,
    pub options: &'a JobOptions,
    /// Who sends it, or from what. Only the mark that took the name first adds tasks under it.
    pub mark: &'a str,
    /// The id of the job that it replays.
    pub replays: Option<u64>,
}

pub struct Sent {
    /// False if the job had its tasks from elsewhere, so that none of the file's were added.
    pub is_ours: bool,
    /// The id of the start entry, unless the job had been started before.
    entry: Option<String>,
}

impl Sending<'_> {
    /// Sends whatever the job still lacks, of tasks and a start.
    pub async fn send(&self, store: &Store) -> Result<Sent> {
        let (job, is_ours) = self.claim(store).await?;
        let mut producer = Producer::new(store, self.name, self.options).replaying(self.replays);
        let total = match job.state {
            Stage::Starting | Stage::Running | Stage::Finished => return Ok(Sent { is_ours, entry: None }),
            Stage::Refused if job.verdict != "count" => job.total,
            _ if is_ours => {
                for task in self.file.tasks() {
                    producer.add(&task?).await?;
                }
                self.file.len()
            }
            _ => self.file.len(),
        };
        Ok(Sent { is_ours, entry: Some(producer.start(total).await?) })
    }

    /// Sends it, and returns it once it has its verdict, or after a minute.
    pub(crate) async fn see_decided(&self, store: &Store) -> Result<Job> {
        let (sent, give_up) = (self.send(store).await?, Instant::now() + VERDICT_WAIT);
        loop {
            let job = store.job(self.name).await?;
            if sent.is_decided(&job) || Instant::now() >= give_up {
                return Ok(job);
            }
            sleep(POLL).await;
        }
    }

    /// The job as it stands, and whether its name is ours.
    async fn claim(&self, store: &Store) -> Result<(Job, bool)> {
        let Self { name, mark, .. } = *self;
        let job = store.job(name).await?;
        match (store.claim_job(name, mark).await?, job.state) {
            (None, Stage::Unknown) => Ok((job, true)),
            // Another client sent this job's tasks.
            (None, _) => Ok(store.reclaim_job(name, "").await.map(|()| (job, false))?),
            (Some(earlier), Stage::Unknown) if earlier != mark => {
                // The other sender's tasks may be in the inbox yet.
                pass_inbox(store).await?;
                let job = store.job(name).await?;
                let is_free = job.state == Stage::Unknown;
                if is_free {
                    store.reclaim_job(name, mark).await?;
                }
                Ok((job, is_free))
            }
            (Some(earlier), _) => Ok((job, earlier == mark)),
        }
    }
}

impl Sent {
    pub fn is_decided(&self, job: &Job) -> bool {
        let is_answered =
            self.entry.as_ref().is_none_or(|entry| position(&job.decided_entry) >= position(entry));
        is_answered && job.state != Stage::Starting
    }
}

/// Waits until the coordinator has taken what the inbox holds now.
pub async fn pass_inbox(store: &Store) -> creditfleet_store::Result<()> {
    let (inbox, last) = (store.keys().inbox(), position(&store.last_id(&store.keys().inbox()).await?));
    while store.first_id(&inbox).await?.is_some_and(|first| position(&first) <= last) {
        sleep(POLL).await;
    }
    Ok(())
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
