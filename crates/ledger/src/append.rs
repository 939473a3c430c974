//! Storing a batch exactly once.

use creditfleet_model::record::{Attempt, Event, JobRecord, Reconciliation};
use creditfleet_model::result::TaskResult;

use crate::schema::Identity;
use crate::sql::{Session, Table, from_row, key, values};
use crate::{Error, Ledger, answers, attempts, history, jobs, results};

const READ_CURSOR: &str = "SELECT journal, results FROM cursors WHERE epoch = $1";

const CURSORS: Table = Table {
    name: "cursors",
    columns: "epoch, journal, results, first_seq, last_seq",
    on_conflict: "ON CONFLICT (epoch) DO UPDATE SET journal = excluded.journal, results = excluded.results,
        first_seq = COALESCE(cursors.first_seq, excluded.first_seq), last_seq = excluded.last_seq",
};

from_row! {
    /// The last stored entries of the two Redis streams.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Cursor {
        pub journal: String,
        pub results: String,
    }
}

impl Default for Cursor {
    fn default() -> Self {
        Self { journal: "0-0".into(), results: "0-0".into() }
    }
}

/// What the streams hold between two cursors.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub epoch: String,
    pub from: Cursor,
    pub to: Cursor,
    pub attempts: Vec<Attempt>,
    pub results: Vec<TaskResult>,
    pub reconciliations: Vec<Reconciliation>,
    pub events: Vec<Event>,
    pub jobs: Vec<JobRecord>,
    /// Whether to take its answers into their index at once.
    pub is_indexed: bool,
}

impl Ledger {
    /// How far the streams are stored. `epoch` names one life of the Redis data.
    pub async fn cursor(&self, epoch: &str) -> Result<Cursor, Error> {
        Ok(self.pool.read(READ_CURSOR, values![key(epoch)], Cursor::read).await?.pop().unwrap_or_default())
    }

    /// Stores the batch and moves the cursor, in one durable transaction. Unless the stored cursor is
    /// `batch.from` it writes nothing and returns false. After an error the batch may have been stored:
    /// the cursor tells.
    pub async fn append(&self, batch: Batch) -> Result<bool, Error> {
        let Batch { epoch, from, to, attempts, results, reconciliations, events, jobs, is_indexed } = batch;
        let transaction = self.pool.begin().await?;
        let session = &transaction.session;
        let rows = attempts.len().max(results.len()).max(reconciliations.len()).max(events.len());
        let first_seq = self.reserve(session, rows as i64).await?;

        let stored = session.query(READ_CURSOR, values![key(&epoch)]).await?.pop();
        if stored.map(Cursor::read).transpose()?.unwrap_or_default() != from {
            transaction.roll_back().await?;
            return Ok(false);
        }
        let reconciliations = history::place(reconciliations, &attempts);
        jobs::store(session, jobs).await?;
        attempts::store(session, first_seq, attempts).await?;
        if is_indexed {
            answers::index(session, first_seq..first_seq + rows as i64, &results).await?;
        }
        results::store(session, first_seq, results).await?;
        history::store(session, first_seq, reconciliations, events).await?;
        session
            .insert(
                &CURSORS,
                values![key(epoch), to.journal, to.results, first_seq, first_seq + rows as i64 - 1].into(),
            )
            .await?;
        transaction.commit().await?;
        Ok(true)
    }

    /// Gives the first of `rows` new numbers. This also locks out other writers, so rows become visible
    /// in the order of their numbers and a reader who pages by them misses none.
    async fn reserve(&self, session: &Session, rows: i64) -> Result<i64, Error> {
        let sql = "UPDATE ledger SET last_seq = last_seq + $1 RETURNING format, id, last_seq";
        let replaced = || Error::fatal("the database holds another ledger than the one that was opened");
        let mut row = session.query(sql, values![rows]).await?.pop().ok_or_else(replaced)?;
        if Identity::read(&mut row)?.id != self.id() {
            return Err(replaced());
        }
        Ok(row.get::<i64>("last_seq")? - rows + 1)
    }
}
