//! Reading results.

use std::collections::BTreeSet;

use creditfleet_core::allowance::{Allowances, fold};
use creditfleet_core::result::{FullResult, Lineage, Reused, Status, TaskResult};
use creditfleet_core::task::parse_tags;

use crate::jobs::JobKey;
use crate::results::DETAILS;
use crate::sql::{Row, Value, fitting, values};
use crate::{Error, Ledger};

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: u64 = 4 << 20;
/// How many sets of tags are read to offer one that was meant.
const TAG_SETS: usize = 20_000;

const COLUMNS: &str = "id, job, endpoint, priority, status, reason, detail, attempts, http_status,
    charged_micros, total_micros, unknown_micros, request_id, finished_at_ms, payload,
    COALESCE(tags_as_written, tags), replay";
const MORE_COLUMNS: &str = "job_id, reuse, reused_seq, reused_from, fetched_at_ms, saved_micros";

/// Both databases know a value's length without reading it.
const SIZE: &str = "octet_length(id) + octet_length(endpoint) + octet_length(payload)
    + COALESCE(octet_length(detail), 0) + COALESCE(octet_length(request_id), 0)
    + COALESCE(octet_length(tags_as_written), octet_length(tags), 0)";

/// Which results to read. All its conditions must hold.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The latest job of this name, or as `NAME#ID` an earlier one. The empty name stands for the tasks with no job.
    pub job: Option<String>,
    /// Any of these; none means any at all.
    pub statuses: Vec<Status>,
    pub tags: Vec<(String, String)>,
    /// Whether to read the bodies.
    pub bodies: bool,
}

/// A filter with its job found, and with every spelling of its tags' values.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    job: Option<JobKey>,
    statuses: Vec<Status>,
    tags: Vec<(String, Vec<String>)>,
    bodies: bool,
}

#[derive(Debug)]
pub struct Page {
    pub results: Vec<TaskResult>,
    /// The `after` of the next page, unless this is the last.
    pub next: Option<i64>,
}

impl Ledger {
    /// A page of current results in the order of storing. The first page is `after` 0.
    pub async fn results(&self, filter: &Filter, after: i64) -> Result<Page, Error> {
        let (results, next) = self.full_results(filter, after).await?;
        Ok(Page { results: results.into_iter().map(|full| full.result).collect(), next })
    }

    /// As [`Ledger::results`]: the page, and the `after` of the next.
    #[doc(hidden)]
    pub async fn full_results(
        &self,
        filter: &Filter,
        after: i64,
    ) -> Result<(Vec<FullResult>, Option<i64>), Error> {
        let job = match &filter.job {
            Some(label) => Some(self.find_job(label).await?),
            None => None,
        };
        self.page(&self.select(filter, job, &Allowances::default()).await?, after).await
    }

    /// The results of `job`, whichever the filter names. A tag that has allowances is compared as they compare it.
    #[doc(hidden)]
    pub async fn select(
        &self,
        filter: &Filter,
        job: Option<JobKey>,
        allowances: &Allowances,
    ) -> Result<Selection, Error> {
        let mut selection = Selection { job, statuses: Vec::new(), tags: Vec::new(), bodies: filter.bodies };
        let mut tags = Vec::new();
        for (name, value) in &filter.tags {
            let mut spellings = vec![value.clone()];
            if allowances.has_tag(name) {
                let (matches, mut parameters) = self.condition(&selection, 0);
                parameters.push(name.clone().into());
                let tag = (self.pool.dialect().tag)(parameters.len());
                let sql = format!("SELECT DISTINCT {tag} FROM results WHERE {matches}");
                let found: Vec<Option<String>> = self.pool.read(&sql, parameters, Row::only).await?;
                spellings.extend(found.into_iter().flatten().filter(|found| fold(found) == fold(value)));
            }
            tags.push((name.clone(), spellings));
        }
        (selection.statuses, selection.tags) = (filter.statuses.clone(), tags);
        Ok(selection)
    }

    /// Names and values of the tags that results have, for offering one that was meant.
    #[doc(hidden)]
    pub async fn tags_seen(&self, job: Option<JobKey>) -> Result<BTreeSet<(String, String)>, Error> {
        let (matches, parameters) = self.condition(&Selection { job, ..Selection::default() }, 0);
        let sql = format!(
            "SELECT DISTINCT tags FROM results WHERE {matches} AND tags IS NOT NULL LIMIT {TAG_SETS}"
        );
        let sets: Vec<String> = self.pool.read(&sql, parameters, Row::only).await?;
        Ok(sets.iter().filter_map(|tags| parse_tags(tags).ok()).flatten().collect())
    }

    /// A page of the selection, and the `after` of the next.
    #[doc(hidden)]
    pub async fn page(
        &self,
        selection: &Selection,
        after: i64,
    ) -> Result<(Vec<FullResult>, Option<i64>), Error> {
        let of_body = |what: &str, otherwise: &str| match selection.bodies {
            true => format!("(SELECT {what} FROM bodies WHERE bodies.seq = results.seq)"),
            false => otherwise.to_owned(),
        };

        let (matches, parameters) = self.condition(selection, after);
        let body_size = of_body("octet_length(body)", "0");
        let sql = format!(
            "SELECT seq, {SIZE} + COALESCE({body_size}, 0) FROM results WHERE {matches}
            ORDER BY seq LIMIT {PAGE_ROWS} + 1"
        );
        let sizes: Vec<(i64, u64)> =
            self.pool.read(&sql, parameters, |mut row| Ok((row.take()?, row.take()?))).await?;
        let count = fitting(sizes.iter().take(PAGE_ROWS).map(|&(_, size)| size), PAGE_BYTES);
        let Some(&(last, _)) = sizes[..count].last() else {
            return Ok((Vec::new(), None));
        };

        let (matches, mut parameters) = self.condition(selection, sizes[0].0 - 1);
        parameters.push(last.into());
        let (body, end) = (of_body("body", "NULL"), parameters.len());
        let sql = format!(
            "SELECT {COLUMNS}, {body}, {}, {MORE_COLUMNS} FROM results LEFT JOIN result_details ON result_seq = seq
            WHERE {matches} AND seq <= ${end} ORDER BY seq", DETAILS.columns
        );
        let results = self.pool.read(&sql, parameters, read).await?;
        Ok((results, (count < sizes.len()).then_some(last)))
    }

    fn condition(&self, selection: &Selection, after: i64) -> (String, Vec<Value>) {
        let Selection { job, statuses, tags, .. } = selection;
        let (mut sql, mut parameters) = ("seq > $1 AND superseded = 0".to_owned(), Vec::from(values![after]));
        if let Some(job) = job {
            parameters.extend(job.cells());
            sql += " AND job = $2 AND job_id = $3";
        }
        if !statuses.is_empty() {
            let names: Vec<_> = statuses.iter().map(|status| status.as_str()).collect();
            sql += &format!(" AND status IN ('{}')", names.join("', '"));
        }
        for (name, spellings) in tags {
            parameters.push(name.clone().into());
            let (tag, first) = ((self.pool.dialect().tag)(parameters.len()), parameters.len() + 1);
            parameters.extend(spellings.iter().cloned().map(Value::from));
            let places: Vec<_> = (first..=parameters.len()).map(|number| format!("${number}")).collect();
            sql += &format!(" AND {tag} IN ({})", places.join(", "));
        }
        (sql, parameters)
    }
}

fn read(mut row: Row) -> Result<FullResult, Error> {
    let mut full = FullResult::from(TaskResult {
        id: row.take()?,
        job: row.take()?,
        endpoint: row.take()?,
        priority: row.take()?,
        status: row.take()?,
        reason: row.take()?,
        detail: row.take()?,
        attempts: row.take()?,
        http_status: row.take()?,
        credits_charged: row.take()?,
        credits_total: row.take()?,
        credits_unknown: row.take()?,
        request_id: row.take()?,
        finished_at: row.take()?,
        payload: row.take()?,
        tags: row.take()?,
        replay: row.take()?,
        body: row.take()?,
    });
    row.take::<Option<i64>>()?;
    full.lineage = Lineage {
        parent: row.take()?,
        page: row.take()?,
        items_before: row.take()?,
        stopped: row.take()?,
        found_at: row.take()?,
        found: row.take()?,
        unread: row.take()?,
        ticket: row.take()?,
        chain: row.take()?,
    };
    full.content_type = row.take()?;
    (full.job_id, full.reuse) = (row.take()?, row.take()?);
    if let Some(seq) = row.take()? {
        full.reused = Some(Reused { seq, from: row.take()?, fetched_at: row.take()?, saved: row.take()? });
    }
    Ok(full)
}
