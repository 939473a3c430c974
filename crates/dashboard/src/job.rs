//! The page of one job, or of the tasks with no job.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use axum::response::Response;
use creditfleet_ledger::{EndpointSummary, ListedTask, Reason};
use creditfleet_model::Credits;
use creditfleet_model::money::Spent;
use creditfleet_model::result::Status;
use creditfleet_model::suggest::excerpt;
use creditfleet_store::job::{Job, Stage};
use serde::Deserialize;

use super::access::Trusted;
use super::frame::{Frame, render_found};
use super::{Served, patiently};

const TASKS_SHOWN: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Asked {
    name: String,
    status: String,
    /// The `seq` at which the last page ended.
    before: Option<i64>,
}

#[derive(Template)]
#[template(path = "job.html")]
struct Page {
    frame: Frame,
    name: String,
    /// While Redis has it.
    live: Option<Job>,
    endpoints: Vec<EndpointSummary>,
    reasons: Vec<Reason>,
    saved: Credits,
    status: &'static str,
    tasks: Vec<ListedTask>,
    older: Option<i64>,
    /// The series and the job's id, if it is a part of a rank history.
    ranks: Option<(String, u64)>,
    sheet: Option<creditfleet_jobs::Preview>,
}

pub async fn page(
    State(site): State<Arc<Served>>,
    Query(asked): Query<Asked>,
    Extension(trusted): Extension<Trusted>,
) -> Response {
    let live = patiently(site.store.job(&asked.name)).await.ok();
    let found = patiently(read(&site, trusted, asked, live)).await;
    render_found(&site, found, "No job has this name.")
}

async fn read(
    site: &Served,
    trusted: Trusted,
    asked: Asked,
    found: Option<Job>,
) -> Result<Option<Page>, creditfleet_ledger::Error> {
    let is_redis_up = found.is_some();
    let live = found.filter(|job| job.state != Stage::Unknown);
    let (ledger, name, status) = (&site.ledger, asked.name, asked.status.parse::<Status>().ok());
    let (job, endpoints, frame) =
        (ledger.find_job(&name).await?, ledger.summary(&name).await?, Frame::of(site, trusted));
    let live = match live {
        None if is_redis_up => creditfleet_jobs::lost_job(ledger, &name).await?,
        live => live,
    };
    if live.is_none() && endpoints.is_empty() && !name.is_empty() {
        return Ok(None);
    }
    let mut tasks =
        ledger.list_tasks(&job, status, asked.before.unwrap_or(i64::MAX), TASKS_SHOWN + 1).await?;
    let older = (tasks.len() > TASKS_SHOWN).then(|| tasks[TASKS_SHOWN - 1].seq);
    tasks.truncate(TASKS_SHOWN);
    let saved = match &live {
        Some(live) => live.saved,
        None if frame.is_in_money() => Credits::ZERO,
        None => ledger.saved_by(&job).await?,
    };
    let series = ledger.job_record(&job).await?.and_then(|record| record.series);
    let has_ranks = series.is_some() && ledger.seeks(&job).await?;
    Ok(Some(Page {
        ranks: series.filter(|_| has_ranks).map(|series| (series, job.id)),
        frame,
        reasons: ledger.reasons(&name).await?,
        sheet: creditfleet_jobs::preview(ledger, &name, TASKS_SHOWN).await?,
        status: status.map(Status::as_str).unwrap_or_default(),
        live: live.filter(|_| !name.is_empty()),
        name,
        endpoints,
        saved,
        tasks,
        older,
    }))
}

impl Page {
    fn title(&self) -> &str {
        if self.name.is_empty() { "Tasks with no job" } else { &self.name }
    }

    fn may_be_cancelled(&self) -> bool {
        self.live
            .as_ref()
            .is_some_and(|job| job.state != Stage::Lost && job.finished_at.is_none() && job.ending.is_empty())
    }

    fn counts(&self) -> Vec<(&'static str, u64)> {
        let of =
            |row: &EndpointSummary| [row.succeeded, row.failed, row.skipped, row.rejected, row.cancelled];
        let total = |index: usize| self.endpoints.iter().map(|row| of(row)[index]).sum();
        let counts =
            Status::ALL.into_iter().enumerate().map(|(index, status)| (status.as_str(), total(index)));
        counts.filter(|&(_, count)| count > 0).collect()
    }

    /// With unknown charges at their price.
    fn spent(&self) -> Spent {
        Spent {
            credits: self.endpoints.iter().map(|row| row.confirmed + row.unknown).sum(),
            cost: self.endpoints.iter().map(|row| row.cost + row.unknown_cost).sum(),
        }
    }
}

fn confirmed(row: &EndpointSummary) -> Spent {
    Spent { credits: row.confirmed, cost: row.cost }
}
