//! The page. The template escapes every value, and the policy lets nothing load from elsewhere.

use std::collections::HashMap;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{Html, IntoResponse, Response};
use creditfleet_core::Credits;
use creditfleet_core::record::Window;
use creditfleet_core::result::{Status, TaskResult};
use creditfleet_core::suggest::excerpt;
use creditfleet_core::units::show_duration;
use creditfleet_ledger::{By, Filter, Ledger, Reason, ReportRow};
use creditfleet_store::overview::Overview;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::trend::{Chart, Trend};
use super::{Site, patiently};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; \
                      frame-ancestors 'none'";
const ROWS_SHOWN: usize = 8;

#[derive(Template)]
#[template(path = "dashboard.html")]
struct Page<'a> {
    name: &'a str,
    zone: &'a TimeZone,
    /// `None` while Redis is away.
    fleet: Option<Overview>,
    problems: Vec<String>,
    chart: Option<Chart>,
    books: Books,
}

/// What comes from the database.
#[derive(Default)]
struct Books {
    /// This month's dearest endpoints first.
    spending: Vec<ReportRow>,
    reasons: HashMap<String, Vec<Reason>>,
    windows: Vec<Window>,
    dead: Vec<TaskResult>,
}

/// One part of the budget's bar, which is 100 wide.
struct Share {
    kind: &'static str,
    label: String,
    credits: Option<Credits>,
    from: f64,
    width: f64,
}

pub async fn page(State((site, trend)): State<(Arc<Site>, Arc<Trend>)>) -> Response {
    let zone = &site.config.budget.timezone;
    let (fleet, mut problems) = match patiently(site.store.overview()).await {
        Ok(fleet) => (Some(fleet.clone()), problems(&fleet)),
        Err(cause) => (None, vec![format!("Redis cannot be read: {cause}")]),
    };
    let books = match &fleet {
        Some(fleet) => patiently(read_books(&site.ledger, fleet, zone)).await,
        None => Ok(Books::default()),
    };
    let books = books.unwrap_or_else(|cause| {
        problems.push(format!("The database cannot be read: {cause}"));
        Books::default()
    });
    let page = Page { name: &site.config.fleet, zone, fleet, problems, chart: trend.chart(), books };
    match page.render() {
        Ok(html) => {
            ([(CONTENT_SECURITY_POLICY, POLICY), (CACHE_CONTROL, "no-store")], Html(html)).into_response()
        }
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

pub async fn style() -> impl IntoResponse {
    asset("text/css", include_str!("../../templates/dashboard.css"))
}

pub async fn script() -> impl IntoResponse {
    asset("text/javascript", include_str!("../../templates/dashboard.js"))
}

fn asset(kind: &'static str, text: &'static str) -> impl IntoResponse {
    ([(CONTENT_TYPE, kind), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-cache")], text)
}

fn problems(fleet: &Overview) -> Vec<String> {
    let mut problems = fleet.alerts.clone();
    if !fleet.coordinator {
        problems.push("No coordinator leads, so new work waits.".into());
    }
    if fleet.workers.is_empty() && fleet.queue.waiting > 0 {
        problems.push("Tasks are waiting, and no worker is running.".into());
    }
    let ailing = fleet.workers.iter().filter(|worker| !worker.problem.is_empty());
    problems.extend(
        ailing.map(|worker| format!("Worker {} on {}: {}", worker.name, worker.host, worker.problem)),
    );
    problems
}

async fn read_books(
    ledger: &Ledger,
    fleet: &Overview,
    zone: &TimeZone,
) -> Result<Books, creditfleet_ledger::Error> {
    let month = zone.to_datetime(fleet.state.time()).date().first_of_month();
    let mut books = Books {
        spending: ledger.report(&By::Endpoint, Some(month), None).await?,
        windows: ledger.windows(ROWS_SHOWN).await?,
        ..Books::default()
    };
    books.spending.sort_by_key(|row| std::cmp::Reverse(row.confirmed + row.unknown));
    books.spending.truncate(ROWS_SHOWN);
    for named in fleet.jobs.iter().filter(|named| named.job.unsuccessful() > 0) {
        books.reasons.insert(named.name.clone(), ledger.reasons(&named.name).await?);
    }
    if fleet.queue.dead > 0 {
        books.dead =
            ledger.results(&Filter { statuses: vec![Status::Failed], ..Filter::default() }, 0).await?.results;
        books.dead.truncate(ROWS_SHOWN);
    }
    Ok(books)
}

impl Page<'_> {
    fn time(&self, at: &Timestamp) -> String {
        self.zone.to_datetime(*at).strftime("%b %-d, %H:%M:%S").to_string()
    }

    /// Spending counts from the start of the shortest period that has a cap.
    fn shares(&self, fleet: &Overview) -> Vec<Share> {
        let (period, spent) = match fleet.budget.daily {
            Some(_) => ("today", fleet.state.spent_today),
            None => ("this month", fleet.state.spent_this_month),
        };
        let parts = [
            ("spent", format!("spent {period}"), Some((spent - fleet.ledger.unknown).max(Credits::ZERO))),
            ("unknown", "unknown".into(), Some(fleet.ledger.unknown)),
            ("reserved", "reserved".into(), Some(fleet.budget.reserved)),
            ("available", "available".into(), fleet.budget.available),
        ];
        let size = |credits: Option<Credits>| credits.unwrap_or_default().max(Credits::ZERO);
        let (whole, mut from) = (parts.iter().map(|part| size(part.2)).sum(), 0.0);
        let share = |(kind, label, credits)| {
            let width = percent(size(credits), whole);
            from += width;
            Share { kind, label, credits, from: from - width, width }
        };
        parts.into_iter().map(share).collect()
    }

    /// The length of a bar beside the dearest endpoint's.
    fn bar(&self, credits: &Credits) -> f64 {
        let dearest = self.books.spending.first().map(|row| row.confirmed + row.unknown);
        percent(*credits, dearest.unwrap_or_default())
    }

    fn reasons(&self, job: &str) -> &[Reason] {
        self.books.reasons.get(job).map_or(&[], Vec::as_slice)
    }
}

fn percent(part: Credits, whole: Credits) -> f64 {
    if whole > Credits::ZERO { 100.0 * part.to_f64() / whole.to_f64() } else { 0.0 }
}
