//! `pause`, `resume` and `cancel`.

use anyhow::Result;
use creditfleet_store::Cancelled;

use super::status::unknown_job;
use crate::context::Context;
use crate::exit::{Exit, bad_input};
use crate::output::say;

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

pub async fn cancel(context: &Context, job: &str) -> Result<Exit> {
    context
        .with_store(async |store| match store.cancel(job).await? {
            Cancelled::Yes => Ok(()),
            Cancelled::AlreadyFinished => Err(bad_input(format!("job {job} has already finished"))),
            Cancelled::UnknownJob => Err(unknown_job(store, job).await),
        })
        .await?;
    say(format!("Job {job} is cancelled. Its open calls finish, and its reservation is free again."));
    Ok(Exit::Done)
}
