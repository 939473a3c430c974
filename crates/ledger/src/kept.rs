//! The cells of a task's row that come back with its results. They are stored once for all of those.

use std::collections::BTreeMap;

use creditfleet_model::result::TaskResult;

use crate::sql::{Session, Table, key, values};
use crate::{Error, JobKey, Ledger};

const FIRST: Table = Table {
    name: "kept_cells",
    columns: "job, job_id, task_order, cells",
    on_conflict: "ON CONFLICT DO NOTHING",
};
const NEWER: Table = Table {
    on_conflict: "ON CONFLICT (job, job_id, task_order) DO UPDATE SET cells = excluded.cells",
    ..FIRST
};

/// Follows an expression of `cells`, and gives it for a row of `results`.
pub const OF_RESULT: &str = "FROM kept_cells AS kept
    WHERE kept.job = results.job AND kept.job_id = results.job_id AND kept.task_order = results.task_order";

/// Takes the cells out of the results that have them.
pub async fn store(session: &Session, results: &mut [TaskResult]) -> Result<(), Error> {
    let row = |result: &mut TaskResult| {
        let (cells, order) = (result.row.kept.take()?, result.row.order.as_ref()?);
        Some(values![key(&result.job), result.job_id, order.task, cells])
    };
    session.insert(&FIRST, results.iter_mut().filter_map(row).flatten().collect()).await
}

impl Ledger {
    /// Gives tasks, by their `task_order`, other cells than they were sent with.
    pub async fn keep_cells(&self, job: &JobKey, cells: BTreeMap<i64, String>) -> Result<(), Error> {
        let rows = cells.into_iter().flat_map(|(task, cells)| values![key(&job.name), job.id, task, cells]);
        let transaction = self.pool.begin().await?;
        transaction.session.insert(&NEWER, rows.collect()).await?;
        transaction.commit().await
    }
}
