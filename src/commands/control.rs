//! `pause`, `resume` and `cancel`.

use anyhow::{Result, bail};
use clap::Args;
use creditfleet_store::{Cancelled, Recalled};

use super::status::unknown_job;
use crate::context::Context;
use crate::exit::{Exit, bad_input};
use crate::job::send::pass_inbox;
use crate::output::{count, say};

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct CancelFlags {
    /// The job
    job: Option<String>,
    /// The id of a task that has no job; may be repeated
    #[arg(long = "task", value_name = "ID")]
    tasks: Vec<String>,
    /// Every task that has no job
    #[arg(long)]
    no_job: bool,
}

pub async fn pause(context: &Context, reason: &str) -> Result<Exit> {
    context.with_store(async |store| Ok(store.pause(reason).await?)).await?;
    say("Paused. Open calls finish, and no new one is sent until `creditfleet resume`.");
    Ok(Exit::Done)
}

pub async fn resume(context: &Context) -> Result<Exit> {
    let state = context
        .with_store(async |store| {
            store.resume().await?;
            Ok(store.state().await?)
        })
        .await?;
    match state.pause() {
        Some(reason) => say(format!("Resumed, but the fleet still waits: {reason}.")),
        None => say("Resumed."),
    }
    Ok(Exit::Done)
}

pub async fn cancel(context: &Context, flags: CancelFlags) -> Result<Exit> {
    match &flags.job {
        Some(job) => cancel_job(context, job).await,
        None => cancel_tasks(context, Some(&flags.tasks[..]).filter(|_| !flags.no_job)).await,
    }
}

async fn cancel_tasks(context: &Context, ids: Option<&[String]>) -> Result<Exit> {
    let recall = async |store: &creditfleet_store::Store| {
        if store.state().await?.has_leader() {
            pass_inbox(store).await?;
        }
        Ok((store.cancel_tasks(ids).await?, store.state().await?.inbox))
    };
    let (Recalled { cancelled, in_flight, is_cut_short }, inbox) = context.with_store(recall).await?;
    say(format!("Cancelled {} with no job.", count(cancelled.len() as u64, "task")));
    if !in_flight.is_empty() {
        say(format!(
            "{} in flight or with a ticket will finish, and will buy nothing more.",
            count(in_flight.len() as u64, "task")
        ));
    }
    if inbox > 0 {
        say(format!(
            "The inbox holds {inbox} more that no coordinator has taken in yet. Those were not looked at."
        ));
    }
    if is_cut_short {
        bail!("not all could be cancelled, because results are waiting for the database. Try again later");
    }
    match ids.unwrap_or_default().iter().find(|id| !cancelled.contains(id) && !in_flight.contains(id)) {
        Some(id) => Err(bad_input(format!(
            "no task with the id `{id}` is waiting outside a job. It may have ended; a job's tasks are cancelled with the job"
        ))),
        None => Ok(Exit::Done),
    }
}

async fn cancel_job(context: &Context, job: &str) -> Result<Exit> {
    context
        .with_store(async |store| match store.cancel(job).await? {
            Cancelled::Yes => Ok(()),
            Cancelled::AlreadyFinished => Err(bad_input(format!("job {job} has already finished"))),
            Cancelled::UnknownJob => Err(unknown_job(store, job).await),
        })
        .await?;
    say(format!(
        "Job {job} is cancelled. Its open calls finish, what it has paid for is collected, and the credits that were reserved for its other tasks are free again."
    ));
    Ok(Exit::Done)
}
