//! `dead`: the tasks that failed for good.

use std::collections::{BTreeMap, HashSet, btree_map};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use clap::{ArgGroup, Subcommand};
use creditfleet_files::tasks::write_task;
use creditfleet_jobs::each_result;
use creditfleet_ledger::{Filter, Ledger};
use creditfleet_model::result::{Status, TaskResult};
use creditfleet_model::suggest::excerpt;
use jiff::tz::TimeZone;

use super::replay::{Manner, replay};
use crate::context::Context;
use crate::exit::Exit;
use crate::output::{count, job_name, say, table};

#[derive(Subcommand)]
pub enum Command {
    /// Show them, with why they failed
    #[command(after_help = "Example:\n  creditfleet dead list --job ranks-0412")]
    List {
        /// Only this job's
        #[arg(long)]
        job: Option<String>,
        /// The most to show
        #[arg(long, default_value_t = 100)]
        limit: usize,
    },
    /// Write them as task files, one for each day: dead-YYYY-MM-DD.jsonl
    #[command(after_help = "Example:\n  creditfleet dead export dead-letters")]
    Export {
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// Only this job's
        #[arg(long)]
        job: Option<String>,
    },
    /// Run them again
    #[command(after_help = "Example:\n  creditfleet dead replay --all")]
    #[command(group = ArgGroup::new("which").required(true).args(["all", "job"]))]
    Replay {
        /// Those of every job, and those with none
        #[arg(long)]
        all: bool,
        /// Only this job's
        #[arg(long)]
        job: Option<String>,
        #[command(flatten)]
        manner: Manner,
    },
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    let ledger = context.ledger().await?;
    let dead = |job| Filter { job, statuses: vec![Status::Failed], ..Filter::default() };
    match command {
        Command::List { job, limit } => list(&ledger, &dead(job), limit).await?,
        Command::Export { folder, job } => {
            export(&ledger, &dead(job), &folder, &context.config.budget.timezone).await?
        }
        Command::Replay { job, manner, .. } => {
            return replay(context, &ledger, job, &[Status::Failed], &manner).await;
        }
    }
    Ok(Exit::Done)
}

async fn list(ledger: &Ledger, filter: &Filter, limit: usize) -> Result<()> {
    let row = |dead: TaskResult| {
        let why = format!("{}: {}", dead.reason.unwrap_or_default(), dead.detail.unwrap_or_default());
        [
            format!("{:.0}", dead.finished_at),
            job_name(&dead.job),
            excerpt(&dead.id).to_string(),
            dead.endpoint,
            dead.attempts.to_string(),
            why,
        ]
    };
    let (mut rows, mut total) = (Vec::new(), 0);
    each_result(ledger, filter, |dead| -> Result<()> {
        total += 1;
        rows.extend((rows.len() < limit).then(|| row(dead)));
        Ok(())
    })
    .await?;
    let shown = rows.len() as u64;
    if shown > 0 {
        say(table(["failed at", "job", "id", "endpoint", ">attempts", "why"], rows));
    }
    let cut = if shown < total { format!("; --limit shows more than these {shown}") } else { String::new() };
    say(format!("{}{cut}.", count(total, "dead task")));
    Ok(())
}

struct Day {
    out: BufWriter<File>,
    ids: HashSet<String>,
}

async fn export(ledger: &Ledger, filter: &Filter, folder: &Path, zone: &TimeZone) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let mut days = BTreeMap::new();
    each_result(ledger, filter, |dead| -> Result<()> {
        let day = match days
            .entry(folder.join(format!("dead-{}.jsonl", zone.to_datetime(dead.finished_at).date())))
        {
            btree_map::Entry::Occupied(open) => open.into_mut(),
            btree_map::Entry::Vacant(new) => {
                let file = File::create(new.key())
                    .with_context(|| format!("cannot write {}", new.key().display()))?;
                new.insert(Day { out: BufWriter::new(file), ids: HashSet::new() })
            }
        };
        // Two jobs may use one id, and a task file would drop the second.
        let mut task = dead.into_task();
        let first_id = task.id.clone();
        for copy in 2.. {
            if day.ids.insert(task.id.clone()) {
                break;
            }
            task.id = format!("{first_id}~{copy}");
        }
        Ok(write_task(&mut day.out, &task)?)
    })
    .await?;
    if days.is_empty() {
        say("No task is dead.");
    }
    for (path, mut day) in days {
        day.out.flush()?;
        say(format!("Wrote {} to {}.", count(day.ids.len() as u64, "task"), path.display()));
    }
    Ok(())
}
