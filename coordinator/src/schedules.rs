//! Submitting the config's recurring jobs.
//!
//! A run's job is named after its time, so a leader that repeats another's half-done run sends the same
//! job, and its tasks are dropped as repeats.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use creditfleet_core::config::Settings;
use creditfleet_core::inbox::JobOptions;
use creditfleet_core::schedule::{Schedule, ScheduleExtras};
use creditfleet_core::task::timed_name;
use creditfleet_files::export::prepare_folder;
use creditfleet_files::tasks::TaskFile;
use creditfleet_jobs::{Question, apart, fresh_funds};
use creditfleet_store::job::Stage;
use creditfleet_store::producer::Producer;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::outputs::{Outputs, blocking};
use crate::term::{Duty, Term};

/// A run that could not start within this long of its time is missed.
const LATEST_START: SignedDuration = SignedDuration::from_hours(1);
const MISSED_RUNS_COUNTED: usize = 1000;

/// Where a series stands, as its bookmark keeps it.
#[derive(Default, Serialize, Deserialize)]
struct Mark {
    /// A new timetable starts from now, and has missed nothing.
    timetable: String,
    handled_to: Timestamp,
    last_job: Option<String>,
}

/// `folder` is the config's.
pub async fn run(term: &Term, folder: &Path) -> Duty {
    let outputs = Outputs::load(term, folder).await?;
    tokio::select! {
        ended = submit_runs(term, folder, &outputs) => ended,
        never = outputs.write() => match never {},
    }
}

/// Checks a schedule's file, and that it can give what `output` asks for.
pub fn open_schedule(settings: &Settings, name: &str, folder: &Path) -> Result<TaskFile, String> {
    let (schedule, extras) = (&settings.config.schedules[name], extras_of(settings, name));
    let file = TaskFile::read(&schedule.file, settings, &extras.reading_in(folder))
        .map_err(|error| error.to_string())?;
    match extras.output.is_some_and(|output| output.writing.ranks) && !file.seeks() {
        true => Err("`ranks` needs a site to look for, as in `rank: example.com`".into()),
        false => Ok(file),
    }
}

/// A setup that a program has built has schedules without extras.
fn extras_of(settings: &Settings, name: &str) -> ScheduleExtras {
    let plain = || ScheduleExtras::plain(name, &settings.config.schedules[name]);
    settings.extras.schedules.get(name).cloned().unwrap_or_else(plain)
}

async fn submit_runs(term: &Term, folder: &Path, outputs: &Outputs<'_>) -> Duty {
    let mut marks: HashMap<String, Mark> = HashMap::new();
    loop {
        let (now, setup) = (term.next_tick().await.time(), term.setup());
        for (name, schedule) in &setup.config.schedules {
            let bookmark = format!("schedule {name}");
            if !marks.contains_key(name) {
                marks.insert(name.clone(), term.store.kept(&bookmark).await?);
            }
            let mark = marks.entry(name.clone()).or_default();
            let timetable =
                format!("{} {}", schedule.cron, schedule.timezone.iana_name().unwrap_or_default());
            if mark.timetable != timetable {
                mark.timetable = timetable;
            } else if schedule.next_after(mark.handled_to).is_some_and(|next| next <= now) {
                let extras = extras_of(&setup, name);
                Run { term, setup: &setup, folder, outputs, name, schedule, extras }
                    .catch_up(mark, now)
                    .await?;
            } else {
                continue;
            }
            mark.handled_to = now;
            term.leader.set_bookmark(&bookmark, &serde_json::json!(mark).to_string()).await?;
        }
    }
}

struct Run<'a> {
    term: &'a Term,
    setup: &'a Arc<Settings>,
    folder: &'a Path,
    outputs: &'a Outputs<'a>,
    name: &'a str,
    schedule: &'a Schedule,
    extras: ScheduleExtras,
}

impl Run<'_> {
    /// Submits the latest run that is due, and records the others as missed.
    async fn catch_up(&self, mark: &mut Mark, now: Timestamp) -> Result<(), Error> {
        let due_after = |time| {
            std::iter::successors(self.schedule.next_after(time), |&at| self.schedule.next_after(at))
                .take_while(|&at| at <= now)
        };
        let latest = due_after(mark.handled_to.max(now - LATEST_START)).last();
        let latest = latest.filter(|&at| self.deadline(at).is_none_or(|deadline| deadline > now));
        let missed: Vec<_> =
            due_after(mark.handled_to).filter(|&at| Some(at) != latest).take(MISSED_RUNS_COUNTED).collect();
        if let Some(&first) = missed.first() {
            let more = if missed.len() > 1 {
                format!(", nor for at least {} later ones", missed.len() - 1)
            } else {
                String::new()
            };
            self.missed(first, &format!("no coordinator was running in time for it{more}")).await?;
        }

        let Some(at) = latest else { return Ok(()) };
        if let Some(last) = mark.last_job.as_ref().filter(|last| **last != self.job(at)) {
            if matches!(self.term.store.job(last).await?.state, Stage::Starting | Stage::Running) {
                return self.missed(at, &format!("the run before it, {last}, is still going")).await;
            }
            self.term.leader.supersede(last).await?;
        }
        mark.last_job = Some(self.job(at));
        match self.term.store.job(&self.job(at)).await?.state {
            Stage::Unknown | Stage::Open => self.submit(at).await,
            _ => Ok(()),
        }
    }

    async fn submit(&self, at: Timestamp) -> Result<(), Error> {
        let (setup, name, folder, job) =
            (self.setup.clone(), self.name.to_owned(), self.folder.to_owned(), self.job(at));
        let output =
            self.extras.output.as_ref().map(|output| output.path(&folder, &job, at, &self.schedule.timezone));
        let opening = blocking(move || {
            let file = open_schedule(&setup, &name, &folder)?;
            let tasks = output.as_deref().map_or(Ok(()), prepare_folder).and_then(|()| file.full_tasks());
            Ok::<_, String>((file, tasks.map_err(|error| error.to_string())?))
        });
        let (file, tasks) = match opening.await {
            Ok(opened) => opened,
            Err(why) => return self.missed(at, &why).await,
        };
        file.notes().iter().for_each(|note| tracing::info!("Schedule {}: {note}", self.name));
        let Schedule { policy, max_credits, .. } = *self.schedule;
        let options = JobOptions {
            policy,
            series: Some(self.extras.series.clone()),
            deadline: self.deadline(at),
            max_credits,
        };
        if self.extras.dry_run {
            let foretold = self.foretell(job, file, options).await.unwrap_or_else(|error| error.to_string());
            let why =
                format!("it has `dry_run: true`, so nothing was sent. {}", foretold.trim_end_matches('.'));
            return self.missed(at, &why).await;
        } else if self.extras.output.is_some() {
            self.outputs.owe(self.name, &job, at).await?;
        }
        let mut producer = Producer::new(&self.term.store, &job).reusing(self.extras.reuse);
        for task in tasks {
            match task {
                Ok(task) => producer.add_full(&task).await?,
                Err(error) => return self.missed(at, &error.to_string()).await,
            }
        }
        Ok(producer.start(file.len(), &options).await.map(drop)?)
    }

    /// The verdict that the run would get, and its cost.
    async fn foretell(
        &self,
        name: String,
        file: TaskFile,
        options: JobOptions,
    ) -> creditfleet_jobs::Result<String> {
        let (store, ledger) = (self.term.store.clone(), self.term.ledger.clone());
        let (setup, reuse, pace) = (self.setup.clone(), self.extras.reuse, self.term.state().pace());
        let work = async move || {
            let (funds, _) = fresh_funds(&store).await?;
            let question = Question {
                name: &name,
                file: &file,
                options: &options,
                reuse,
                funds,
                pace,
                supersedes: None,
            };
            let estimate = question.answer(&setup, &store, Some(&ledger)).await?;
            Ok(format!("{} {}", estimate.ruling.foretold(), estimate.cost))
        };
        apart(work)?.await
    }

    async fn missed(&self, at: Timestamp, why: &str) -> Result<(), Error> {
        let text = format!(
            "Schedule {} missed its run of {}: {why}.",
            self.name,
            at.strftime("%Y-%m-%d %H:%M:%S UTC")
        );
        Ok(self.term.leader.miss(&self.job(at), &self.extras.series, &text).await?)
    }

    fn job(&self, at: Timestamp) -> String {
        timed_name(&self.extras.job, at)
    }

    fn deadline(&self, at: Timestamp) -> Option<Timestamp> {
        at.checked_add(self.schedule.deadline?).ok()
    }
}
