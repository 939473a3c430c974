//! Showing a job's progress until it ends: a bar on a terminal, else a line now and then.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use creditfleet_core::units::show_duration;
use creditfleet_store::Store;
use creditfleet_store::job::{Job, Stage};
use creditfleet_store::overview::Overview;
use creditfleet_store::stream::position;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::poll;
use crate::output::{BARS, note};

const BETWEEN_OVERVIEWS: Duration = Duration::from_secs(1);
const BETWEEN_LINES: Duration = Duration::from_secs(10);
/// The time left is judged by the job's own pace once it has run this long.
const WARM_UP: Duration = Duration::from_secs(5);

/// Returns the job once it has finished.
pub async fn follow(store: &Store, name: &str) -> Result<Job> {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {wide_msg}")?;
    let bar = BARS.add(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear));
    let (began, mut first_done) = (Instant::now(), None);
    let (mut looked, mut printed): (Option<(Instant, Overview)>, _) = (None, began);
    poll(async || {
        let job = store.job(name).await?;
        match job.state {
            Stage::Finished => return Ok(Some(job)),
            Stage::Unknown => {
                bail!("Redis has lost job {name}. `creditfleet results {name}` has what was stored")
            }
            _ => {}
        }
        let (_, overview) = match &mut looked {
            Some(recent) if recent.0.elapsed() < BETWEEN_OVERVIEWS => recent,
            stale => stale.insert((Instant::now(), store.overview().await?)),
        };
        let done_here = job.done() - *first_done.get_or_insert(job.done());
        let words = describe(&job, overview, done_here, began.elapsed());
        if BARS.is_hidden() && printed.elapsed() >= BETWEEN_LINES {
            printed = Instant::now();
            note(format!("{}/{} {words}", job.done(), job.total));
        }
        bar.set_length(job.total);
        bar.set_position(job.done());
        bar.set_message(words);
        Ok(None)
    })
    .await
}

fn describe(job: &Job, overview: &Overview, done_here: u64, elapsed: Duration) -> String {
    let left = match done_here {
        1.. if elapsed >= WARM_UP => elapsed.mul_f64(job.open as f64 / done_here as f64),
        _ => overview.state.pace().time_for(job.reserved(), job.open),
    };
    let failed = if job.failed > 0 { format!(", {} failed", job.failed) } else { String::new() };
    format!(
        "tasks{failed}, {} credits spent, {} left; held by {}",
        job.confirmed + job.unknown,
        show_duration(Duration::from_secs(left.as_secs() + 1)),
        overview.rate.binding,
    )
}

/// Waits until the database has every result written so far.
pub async fn stored(store: &Store) -> Result<()> {
    let last = position(&store.last_id(&store.keys().results()).await?);
    poll(async || {
        let state = store.state().await?;
        Ok((state.journal == 0 || position(&state.results_stored) >= last).then_some(()))
    })
    .await
}
