//! A job's tasks that have no data, as a further job whose results supersede theirs.

use std::io::{BufWriter, Write};

use creditfleet_files::tasks::{TaskFile, write_task};
use creditfleet_ledger::{Filter, JobKey};
use creditfleet_model::job::{JobOptions, replay_name};
use creditfleet_model::record::JobRecord;
use creditfleet_model::result::{Status, TaskResult};
use creditfleet_model::row::Row;
use creditfleet_model::task::Task;
use creditfleet_store::job::Stage;
use tempfile::NamedTempFile;

use crate::submit::NO_LEADER;
use crate::{Error, Fleet, Result, Sending, each_result};

pub const WITHOUT_DATA: [Status; 2] = [Status::Failed, Status::Skipped];

/// The job's own policy, series, cap and reuse.
pub async fn terms(Fleet { store, ledger, .. }: Fleet<'_>, original: &JobKey) -> Result<JobOptions> {
    Ok(match (ledger.job_record(original).await?, store.job(&original.name).await?) {
        (Some(JobRecord { policy, series, max_credits, reuse, .. }), _) => {
            JobOptions { policy, series, max_credits, reuse, ..JobOptions::default() }
        }
        (None, job) if job.id == original.id => JobOptions { deadline: None, ..job.options() },
        (None, _) => JobOptions::default(),
    })
}

/// The name of the round that is still unfinished, so that no task is replayed twice at once, or else of a new one.
pub async fn next_round(
    Fleet { store, ledger, .. }: Fleet<'_>,
    job: &str,
    original: &JobKey,
) -> Result<String> {
    let last = ledger.last_replay(job).await?;
    let mut round = last.max(1);
    loop {
        let name = replay_name(&original.name, round);
        let found = store.job(&name).await?;
        match found.state {
            Stage::Unknown if round > last => return Ok(name),
            Stage::Unknown | Stage::Finished => round += 1,
            _ if found.replay > 0 && found.id == original.id => return Ok(name),
            _ => round += 1,
        }
    }
}

/// The job's tasks that ended in one of `statuses`, if there are any.
pub async fn gather(fleet: Fleet<'_>, job: &str, statuses: &[Status]) -> Result<Option<TaskFile>> {
    let (spool, mut is_empty) = (NamedTempFile::with_suffix(".jsonl")?, true);
    let mut out = BufWriter::new(spool.as_file());
    let filter = Filter { job: Some(job.into()), statuses: statuses.into(), ..Filter::default() };
    let write = |result: TaskResult| -> Result<()> {
        let of = if job.is_empty() { "(no job)" } else { job };
        let known = fleet.config.catalog.find(&result.endpoint);
        known.map_err(|cause| Error::BadInput(format!("task {} of {of}: {cause}", result.id)))?;
        is_empty = false;
        // It takes its earlier result's place, for which the ledger has the kept cells.
        let row = Row { order: result.row.order.clone(), kept: None };
        Ok(write_task(&mut out, &Task { row, ..result.into_task() })?)
    };
    each_result(fleet.ledger, &filter, write).await?;
    out.flush()?;
    Ok((!is_empty).then(|| TaskFile::read(spool.path(), fleet.config, &Default::default())).transpose()?)
}

/// Starts a round on the job's own terms. Returns what became of it, in words.
pub async fn start(fleet: Fleet<'_>, job: &str) -> Result<String> {
    let (store, original) = (fleet.store, fleet.ledger.find_job(job).await?);
    let name = next_round(fleet, job, &original).await?;
    if matches!(store.job(&name).await?.state, Stage::Starting | Stage::Running) {
        return Ok(format!("Its replay {name} is still running."));
    } else if !store.state().await?.has_leader() {
        return Err(NO_LEADER);
    }
    // A round that has just finished must be in the ledger, or its successes would be bought again.
    let round = name.rsplit('-').next().and_then(|round| round.parse::<u32>().ok()).unwrap_or(1);
    let before = store
        .job(&if round > 1 { replay_name(&original.name, round - 1) } else { original.name.clone() })
        .await?;
    if !store.state().await?.has_stored(&before) {
        return Err(Error::Unready(
            "its last results are still on their way to the database; try again in a moment",
        ));
    }
    let Some(file) = gather(fleet, job, &WITHOUT_DATA).await? else {
        return Ok("It has no failed or skipped task to replay.".into());
    };
    let (options, mark) = (&terms(fleet, &original).await?, &file.digest());
    let sending = Sending { name: &name, file: &file, options, mark, replays: Some(original.id) };
    Ok(sending.see_decided(store).await?.verdict_text)
}
