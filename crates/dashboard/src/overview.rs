//! The front page: money, work, and what needs attention.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use creditfleet_files::export::chart::Chart;
use creditfleet_jobs::statement::StatementQuery;
use creditfleet_ledger::{By, Reason, ReportRow};
use creditfleet_model::allowance::{Client, Standing, fold};
use creditfleet_model::money::Spent;
use creditfleet_model::suggest::excerpt;
use creditfleet_model::units::{FORESEEABLE_DAYS, show_days};
use creditfleet_model::{Cost, Credits, tag};
use creditfleet_store::overview::{AccountFigures, Overview};
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout};

use super::access::Trusted;
use super::bills::{CLIENT, DAY, billed, chart, key, label, summed};
use super::frame::{Frame, client_tag, render};
use super::{Served, patiently};

const MONTH: usize = 2;
const DAYS_CHARTED: i64 = 30;
const CLIENTS_SHOWN: usize = 12;
const FINISHED_JOBS_SHOWN: usize = 5;
/// Adding up a month of calls by client takes a while, so the sums serve for this many times as long.
const SUMS_LAST: u32 = 20;
const SUMS_WAIT: Duration = Duration::from_secs(1);

type Sums = Option<Result<Arc<Vec<ReportRow>>, String>>;

/// The last weeks' spending, as it was last added up, and until when that serves.
#[derive(Default)]
pub struct Lately {
    sums: watch::Sender<Sums>,
    serves_until: Arc<Mutex<Option<Instant>>>,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Page {
    frame: Frame,
    /// `None` while Redis is away.
    fleet: Option<Overview>,
    problems: Vec<String>,
    /// `None` until the spending has been added up.
    sums: Option<(ReportRow, Spent, Chart)>,
    clients: Vec<ClientRow>,
    reasons: HashMap<String, Vec<Reason>>,
}

#[derive(Default)]
struct ClientRow {
    name: String,
    /// Unless it is the usual one.
    tag: String,
    spent: Option<Spent>,
    standing: Option<Standing>,
}

pub async fn page(State(site): State<Arc<Served>>, Extension(trusted): Extension<Trusted>) -> Response {
    let (frame, config) = (Frame::of(&site, trusted), site.config.current());
    let (fleet, mut problems) = match patiently(site.store.overview()).await {
        Ok(fleet) => (Some(fleet.clone()), problems(&fleet)),
        Err(cause) => (None, vec![format!("Redis cannot be read: {cause}")]),
    };
    let today = frame.zone.to_datetime(Timestamp::now()).date();
    let (first_day, month) =
        (today.saturating_sub((DAYS_CHARTED - 1).days()), today.strftime("%Y-%m").to_string());
    let (mut rows, mut reasons, mut standings) = (None, HashMap::new(), BTreeMap::new());
    let reading = async {
        rows = lately(&site, first_day.min(today.first_of_month())).await.transpose()?;
        for named in fleet.iter().flat_map(|fleet| &fleet.jobs).filter(|named| named.job.unsuccessful() > 0) {
            reasons.insert(named.name.clone(), patiently(site.ledger.reasons(&named.name)).await?);
        }
        Ok::<_, String>(())
    };
    problems.extend(reading.await.err().map(|cause| format!("The database cannot be read: {cause}")));
    if fleet.is_some() {
        match patiently(site.store.client_standings(&config.budget.by_tag)).await {
            Ok(found) => standings = found,
            Err(cause) => problems.push(format!("The allowances cannot be read: {cause}")),
        }
    }

    let all = || rows.iter().flat_map(|rows| rows.iter());
    let (this_month, mut total, mut of_today) = (
        summed(all().filter(|row| key(row, MONTH) == month), CLIENT),
        ReportRow::default(),
        Spent::default(),
    );
    this_month.iter().for_each(|row| total.add(row));
    all().filter(|row| key(row, DAY) == today.to_string()).for_each(|row| of_today += row.spent());
    // A day has its unknown charges at their price, and the month at what they came to.
    let of_today =
        Spent { credits: of_today.credits.min(total.confirmed), cost: of_today.cost.min(total.cost) };
    let sums = rows.as_ref().map(|rows| (total, of_today, chart(&frame, rows, first_day, today)));
    let clients = clients(&this_month, standings, &client_tag(&config));
    render(&Page { frame, fleet, problems, sums, clients, reasons })
}

/// Has the sums made anew if they are due, and waits a moment for that.
async fn lately(site: &Arc<Served>, from: Date) -> Sums {
    if let Ok(mut serves_until) = site.lately.serves_until.clone().try_lock_owned()
        && serves_until.is_none_or(|until| until <= Instant::now())
    {
        let site = site.clone();
        let adding = tokio::spawn(async move {
            let (began, config) = (Instant::now(), site.config.current());
            let by = vec![By::Day, By::Tag(client_tag(&config)), By::Month];
            let query = StatementQuery { by, from: Some(from), settles: true, ..StatementQuery::default() };
            let sums = query.answer(&site.ledger, &config).await.map(|statement| Arc::new(statement.rows));
            *serves_until = sums.is_ok().then(|| Instant::now() + began.elapsed() * SUMS_LAST);
            site.lately.sums.send_replace(Some(sums.map_err(|error| error.to_string())));
        });
        let _ = timeout(SUMS_WAIT, adding).await;
    }
    site.lately.sums.borrow().clone()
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

/// Those that have spent most this month come first.
fn clients(spent: &[ReportRow], mut standings: BTreeMap<Client, Standing>, usual: &str) -> Vec<ClientRow> {
    let mut rows = Vec::new();
    for row in spent {
        let standing = standings.remove(&Client { tag: usual.into(), value: fold(&row.key) });
        rows.push(ClientRow {
            name: row.key.clone(),
            spent: Some(billed(row)),
            standing,
            ..ClientRow::default()
        });
    }
    let other = |(Client { tag, value }, standing)| {
        let tag = if tag::same(&tag, usual) { String::new() } else { tag };
        ClientRow { name: value, tag, spent: None, standing: Some(standing) }
    };
    rows.extend(standings.into_iter().map(other));
    rows
}

impl Page {
    /// The name and the limit of the client's tightest allowance, and the percentage that is spent or reserved.
    fn tightest(&self, standing: &Standing) -> Option<(&'static str, Credits, f64)> {
        let used = |(name, limit, spent): (_, Credits, Credits)| {
            let share = if limit > Credits::ZERO {
                (spent + standing.reserved).to_f64() / limit.to_f64()
            } else {
                1.0
            };
            (if name == "daily" { "a day" } else { "a month" }, limit, 100.0 * share.min(1.0))
        };
        standing.periods().map(used).max_by(|one, other| one.2.total_cmp(&other.2))
    }

    /// At the account's own price.
    fn in_account(&self, account: &AccountFigures, credits: &Credits) -> String {
        self.frame.amount(&Spent {
            credits: *credits,
            cost: Cost::of(*credits, account.per_credit.unwrap_or_default()),
        })
    }

    fn left_in(&self, name: &str) -> Option<Credits> {
        self.fleet.as_ref()?.state.account(name)?.credits_left()
    }

    fn jobs_shown(&self, fleet: &Overview) -> usize {
        fleet.jobs.iter().filter(|named| named.job.finished_at.is_none()).count() + FINISHED_JOBS_SHOWN
    }

    fn reasons(&self, job: &str) -> &[Reason] {
        self.reasons.get(job).map_or(&[], Vec::as_slice)
    }
}

/// Whether its amounts are shown in money, and its credits are something else.
fn has_credits_too(account: &AccountFigures) -> bool {
    account.per_credit.is_some_and(|price| price != 1.0)
}

fn days(days: &f64) -> String {
    show_days(*days)
}

fn is_within_a_year(days: &f64) -> bool {
    *days < FORESEEABLE_DAYS
}
