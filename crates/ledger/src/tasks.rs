//! One task's result and attempts, and short lists of a job's tasks.

use creditfleet_model::Credits;
use creditfleet_model::result::{Status, TaskResult};
use jiff::Timestamp;

use crate::sql::{Row, from_row, values};
use crate::{Error, Filter, JobKey, Ledger};

/// `request_log` has no index by task, so attempts are sought in ever wider spans of rows before their result.
const SPANS: [i64; 3] = [50_000, 1_000_000, i64::MAX / 2];
const ATTEMPTS_READ: u32 = 1000;
const PAYLOAD_START: u32 = 200;

from_row! {
    /// A result without its long parts.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct ListedTask {
        pub seq: i64,
        pub id: String,
        pub endpoint: String,
        pub status: Status,
        pub detail: Option<String>,
        pub cost: Credits,
        pub is_reused: bool,
        pub payload_start: String,
    }
}

from_row! {
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct LoggedAttempt {
        pub number: u32 = "attempt",
        pub sent_at: Timestamp = "sent_at_ms",
        pub outcome: String,
        pub http_status: Option<u16>,
        /// `None` is an unknown charge, which counts as `price`.
        pub charged: Option<Credits> = "charged_micros",
        pub price: Credits = "price_micros",
        pub latency_ms: u32,
        pub request_id: Option<String>,
    }
}

impl Ledger {
    /// The `seq` of a task's current result. The empty name stands for the tasks with no job.
    pub async fn find_task(&self, job: &str, id: &str) -> Result<Option<i64>, Error> {
        let found = if job.is_empty() {
            let sql = "SELECT seq FROM results WHERE job = '' AND substr(id, 1, 256) = $1 AND superseded = 0";
            self.pool.read(sql, values![id.to_owned()], Row::only).await?
        } else {
            let sql = "SELECT seq FROM results WHERE job = $1 AND job_id = $2 AND id = $3 AND superseded = 0
                ORDER BY seq LIMIT 1";
            let JobKey { name, id: job_id } = self.find_job(job).await?;
            self.pool.read(sql, values![name, job_id, id.to_owned()], Row::only).await?
        };
        Ok(found.into_iter().max())
    }

    /// The result with that `seq` and its body, unless a replay has superseded it.
    pub async fn result_at(&self, seq: i64) -> Result<Option<TaskResult>, Error> {
        let sql = "SELECT seq FROM results WHERE seq = $1 AND superseded = 0";
        if self.pool.read(sql, values![seq], Row::only::<i64>).await?.is_empty() {
            return Ok(None);
        }
        let (page, _) = self.results(&Filter { bodies: true, ..Filter::default() }, seq - 1).await?;
        Ok(page.into_iter().next())
    }

    /// The attempts that led to the result at `seq`, oldest first.
    pub async fn attempts_of(&self, seq: i64, result: &TaskResult) -> Result<Vec<LoggedAttempt>, Error> {
        let sql = format!(
            "SELECT attempt, sent_at_ms, outcome, http_status, charged_micros, price_micros, latency_ms, request_id
            FROM request_log WHERE seq BETWEEN $1 AND $2 AND task_id = $3 AND job = $4 AND job_id = $5
            ORDER BY seq LIMIT {ATTEMPTS_READ}"
        );
        let mut attempts = Vec::new();
        for span in SPANS {
            let task =
                values![seq - span, seq + SPANS[0], result.id.clone(), result.job.clone(), result.job_id];
            attempts = self.pool.read(&sql, task, LoggedAttempt::read).await?;
            if attempts.len() >= result.attempts as usize {
                break;
            }
        }
        Ok(attempts)
    }

    /// Up to `count` of a job's current results before the `seq` `before`, the latest first.
    pub async fn list_tasks(
        &self,
        job: &JobKey,
        status: Option<Status>,
        before: i64,
        count: usize,
    ) -> Result<Vec<ListedTask>, Error> {
        let of_status =
            status.map(|status| format!("AND status = '{}'", status.as_str())).unwrap_or_default();
        let sql = format!(
            "SELECT seq, id, endpoint, status, detail, total_micros + unknown_micros AS cost,
                COALESCE(reused_seq, 0) AS is_reused, substr(payload, 1, {PAYLOAD_START}) AS payload_start
            FROM results WHERE job = $1 AND job_id = $2 AND seq < $3 AND superseded = 0 {of_status}
            ORDER BY seq DESC LIMIT {count}"
        );
        self.pool.read(&sql, values![job.name.clone(), job.id, before], ListedTask::read).await
    }

    /// What the answers that a job reused had cost.
    pub async fn saved_by(&self, job: &JobKey) -> Result<Credits, Error> {
        let sql = "SELECT CAST(COALESCE(SUM(saved_micros), 0) AS BIGINT) FROM results
            WHERE reused_seq IS NOT NULL AND job = $1 AND job_id = $2";
        Ok(self.pool.read(sql, job.cells(), Row::only).await?.pop().unwrap_or_default())
    }
}
