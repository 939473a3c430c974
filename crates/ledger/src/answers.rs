//! Stored answers: the latest success of each request, for as long as its body is kept. The latest that each
//! limited fleet key has paid for has a row of its own.
//!
//! Keeping the index costs a write at a random place for every call. So a busy fleet that looks nothing up leaves it
//! behind, and whoever needs it brings it up to date first.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use creditfleet_model::Credits;
use creditfleet_model::base_url::Source;
use creditfleet_model::result::TaskResult;
use creditfleet_model::reuse::{Fingerprint, Freshness, Reuse, is_young};
use jiff::Timestamp;

use crate::sql::{Row, Session, Table, Value, fitting, from_row, values};
use crate::{Error, JobKey, Ledger};

/// Appends wait for a write, so one takes only this many rows.
const ROWS_A_WRITE: u64 = 5000;
/// Payloads of the largest size would fill memory in more.
const ROWS_APART: i64 = 250;
const BYTES_A_READ: u64 = 4 << 20;

const ANSWERS: Table = Table {
    name: "answers",
    columns: "request, request_rest, seq, fetched_at_ms",
    on_conflict: "ON CONFLICT (request) DO UPDATE SET
        request_rest = excluded.request_rest, seq = excluded.seq, fetched_at_ms = excluded.fetched_at_ms",
};

const ADVANCE: &str = "UPDATE ledger SET indexed_seq = $2 WHERE indexed_seq = $1 RETURNING indexed_seq";

from_row! {
    /// Where the answer to a request is.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Found {
        pub seq: i64,
        pub fetched_at: Timestamp = "fetched_at_ms",
        pub bytes: u64,
    }
}

from_row! {
    #[derive(Clone, Debug)]
    pub struct StoredAnswer {
        /// The id of the task that paid for it.
        pub paid_by: String = "id",
        pub fetched_at: Timestamp = "finished_at_ms",
        pub charge: Option<Credits> = "charged_micros",
        pub http_status: u16,
        pub request_id: Option<String>,
        pub content_type: Option<String>,
        pub headers: Option<String>,
        pub provider: Option<String>,
        pub account: Option<String>,
        pub source: Option<i64>,
        pub body: Bytes,
        /// Unless it is of an earlier format, it is known to be fit for reuse.
        pub is_judged: bool,
    }
}

/// Which answers to forget. All its conditions must hold.
#[derive(Clone, Debug, Default)]
pub struct Forgetting {
    /// A bare name, and the provider that has it, unless it is a route's.
    pub endpoint: Option<String>,
    pub provider: Option<String>,
    /// The job that paid for them.
    pub job: Option<String>,
    pub since: Option<Timestamp>,
    pub before: Option<Timestamp>,
}

/// The key of a request's row, and the rest of its fingerprint.
fn key_of(request: Fingerprint, source: Source) -> (i64, i64) {
    let (first, rest) = request.halves();
    (first ^ source.0, rest)
}

fn request_in(row: &mut Row) -> Result<Fingerprint, Error> {
    let provider = row.get::<Option<String>>("provider")?.unwrap_or_default();
    Ok(Fingerprint::at(&provider, &row.get::<String>("endpoint")?, &row.get::<String>("payload")?))
}

/// Rows by their key, in whose order they are quickest to write. A later answer replaces an earlier one.
#[derive(Default)]
struct Rows(BTreeMap<i64, [Value; 4]>);

impl Rows {
    fn add(
        &mut self,
        request: Fingerprint,
        source: Source,
        reuse: Option<Reuse>,
        seq: i64,
        fetched_at: Timestamp,
    ) {
        let own = reuse.and_then(Reuse::payer).map(|payer| request.paid_by(payer));
        for request in own.into_iter().chain([request]) {
            let (key, rest) = key_of(request, source);
            self.0.insert(key, values![key, rest, seq, fetched_at]);
        }
    }

    /// Writes them if the index stands at `from`, and moves it on to `to`.
    async fn write(self, session: &Session, from: i64, to: i64) -> Result<(), Error> {
        match session.query(ADVANCE, values![from, to]).await?.is_empty() {
            true => Ok(()),
            false => session.insert(&ANSWERS, self.0.into_values().flatten().collect()).await,
        }
    }
}

/// Indexes the results of an append that has the numbers `seqs`, unless the index is behind.
pub async fn index(
    session: &Session,
    seqs: std::ops::Range<i64>,
    results: &[TaskResult],
) -> Result<(), Error> {
    let mut rows = Rows::default();
    for (seq, result) in seqs.clone().zip(results) {
        if let Some((request, source)) = result.answer() {
            rows.add(request, source, result.reuse, seq, result.finished_at);
        }
    }
    rows.write(session, seqs.start - 1, seqs.end - 1).await
}

pub fn list(numbers: impl Iterator<Item = i64>) -> String {
    serde_json::Value::from_iter(numbers).to_string()
}

impl Ledger {
    /// Takes some more results into the index. Returns whether it was up to date already.
    pub async fn index_some(&self) -> Result<bool, Error> {
        let places = self.pool.read("SELECT indexed_seq, last_seq FROM ledger", [], |mut row| {
            Ok((row.get("indexed_seq")?, row.get("last_seq")?))
        });
        let Some((from, last)): Option<(i64, i64)> = places.await?.pop().filter(|(from, last)| from < last)
        else {
            return Ok(true);
        };
        let of_calls = "FROM results WHERE seq > $1 AND seq <= $2 AND source IS NOT NULL ORDER BY seq";
        let mut to = last.min(from + ROWS_A_WRITE as i64);
        let sizes = format!("SELECT seq, octet_length(payload) AS bytes {of_calls}");
        let sizes: Vec<(i64, u64)> = self
            .pool
            .read(&sizes, values![from, to], |mut row| Ok((row.get("seq")?, row.get("bytes")?)))
            .await?;
        if let Some((left_out, _)) = sizes.get(fitting(sizes.iter().map(|&(_, size)| size), BYTES_A_READ)) {
            to = left_out - 1;
        }

        let mut rows = Rows::default();
        let add = |mut row: Row| {
            rows.add(
                request_in(&mut row)?,
                Source(row.get("source")?),
                row.get("reuse")?,
                row.get("seq")?,
                row.get("finished_at_ms")?,
            );
            Ok(())
        };
        self.pool
            .read(
                &format!("SELECT provider, endpoint, payload, source, reuse, seq, finished_at_ms {of_calls}"),
                values![from, to],
                add,
            )
            .await?;
        let transaction = self.pool.begin().await?;
        rows.write(&transaction.session, from, to).await?;
        transaction.commit().await?;
        Ok(false)
    }

    /// Takes every result that is stored by now into the index.
    pub async fn index_all(&self) -> Result<(), Error> {
        let behind = "SELECT last_seq FROM ledger WHERE indexed_seq < last_seq";
        let Some(last) = self.pool.read(behind, [], Row::only::<i64>).await?.pop() else { return Ok(()) };
        // A busy fleet goes on adding results, so the index may never be quite up to date.
        let reached = "SELECT 1 FROM ledger WHERE indexed_seq >= $1";
        while !self.index_some().await? && self.pool.read(reached, values![last], Ok).await?.is_empty() {}
        Ok(())
    }

    /// Indexes a job's own answers with `scope` mixed into their sources, so that no later answer replaces them.
    /// It goes on after the result whose number is `after`, and returns how far it has come.
    pub async fn index_apart(&self, job: &JobKey, scope: i64, after: i64) -> Result<i64, Error> {
        let first = "SELECT MIN(seq) - 1 FROM results WHERE job = $1 AND job_id = $2 AND job <> ''";
        let last = self.pool.read("SELECT last_seq FROM ledger", [], Row::only).await?.pop().unwrap_or(0);
        let mut after = match after {
            0 => self
                .pool
                .read(first, job.cells(), Row::only::<Option<i64>>)
                .await?
                .pop()
                .flatten()
                .unwrap_or(last),
            after => after,
        };
        let sql = "SELECT provider, endpoint, payload, source, seq, finished_at_ms FROM results
            WHERE seq > $1 AND seq <= $2 AND job || '' = $3 AND job_id = $4 AND source IS NOT NULL ORDER BY seq";
        while after < last {
            let (to, mut rows) = (last.min(after + ROWS_APART), Rows::default());
            let add = |mut row: Row| {
                rows.add(
                    request_in(&mut row)?,
                    Source(row.get::<i64>("source")? ^ scope),
                    None,
                    row.get("seq")?,
                    row.get("finished_at_ms")?,
                );
                Ok(())
            };
            self.pool.read(sql, values![after, to, job.name.clone(), job.id], add).await?;
            if !rows.0.is_empty() {
                let transaction = self.pool.begin().await?;
                transaction.session.insert(&ANSWERS, rows.0.into_values().flatten().collect()).await?;
                transaction.commit().await?;
            }
            after = to;
        }
        Ok(after)
    }

    /// For each request, the latest answer in the index that came from its source and still has its body.
    pub async fn find_answers(
        &self,
        requests: &[(Fingerprint, Source)],
    ) -> Result<Vec<Option<Found>>, Error> {
        let keys = || requests.iter().map(|&(request, source)| key_of(request, source));
        let sql = format!(
            "SELECT request, request_rest, answers.seq AS seq, fetched_at_ms, COALESCE(octet_length(body), bytes) AS bytes
            FROM answers LEFT JOIN bodies ON bodies.seq = answers.seq LEFT JOIN packed_bodies AS packed ON packed.seq = answers.seq
            WHERE request {} AND COALESCE(bodies.seq, packed.seq) IS NOT NULL",
            self.pool.dialect().is_in_list
        );
        let read = |mut row: Row| Ok(((row.get("request")?, row.get("request_rest")?), Found::read(row)?));
        let found = self.pool.read(&sql, values![list(keys().map(|(key, _)| key))], read).await?;
        let found: HashMap<(i64, i64), Found> = found.into_iter().collect();
        Ok(keys().map(|key| found.get(&key).copied()).collect())
    }

    /// For each request, the latest answer that its task may take at `now`, from the first of its sources that has one.
    pub async fn find_fresh(
        &self,
        asked: &[(Fingerprint, &[Source], Freshness)],
        now: Timestamp,
    ) -> Result<Vec<Option<Found>>, Error> {
        let (mut places, mut whose) = (Vec::new(), Vec::new());
        for (index, &(request, sources, fresh)) in asked.iter().enumerate() {
            let own = fresh.own.map(|(payer, age)| (request.paid_by(payer), age));
            for (&source, (request, age)) in sources
                .iter()
                .flat_map(|at| [(request, fresh.anyones)].into_iter().chain(own).map(move |it| (at, it)))
            {
                places.push((request, source));
                whose.push((index, age));
            }
        }
        let mut chosen = vec![None; asked.len()];
        for ((index, age), found) in whose.into_iter().zip(self.find_answers(&places).await?) {
            chosen[index] = chosen[index].or(found.filter(|found| is_young(found.fetched_at, age, now)));
        }
        Ok(chosen)
    }

    /// The answers at these places, by their `seq`.
    pub async fn read_answers(&self, found: &[Found]) -> Result<HashMap<i64, StoredAnswer>, Error> {
        let sql = format!(
            "SELECT results.seq AS seq, id, results.finished_at_ms AS finished_at_ms, charged_micros, http_status,
                request_id, COALESCE(body, $2) AS body, COALESCE(bodies.seq, 0) AS is_plain, content_type, headers,
                provider, account, source,
                CAST(CASE WHEN results.seq > (SELECT unjudged_seq FROM ledger) THEN 1 ELSE 0 END AS BIGINT) AS is_judged
            FROM results LEFT JOIN bodies ON bodies.seq = results.seq LEFT JOIN result_details ON result_seq = results.seq
            WHERE results.seq {}",
            self.pool.dialect().is_in_list
        );
        let seqs = list(found.iter().map(|found| found.seq));
        let read = |mut row: Row| Ok((row.get("seq")?, row.get("is_plain")?, StoredAnswer::read(row)?));
        let answers: Vec<(i64, bool, StoredAnswer)> =
            self.pool.read(&sql, values![seqs, Bytes::new()], read).await?;
        let packed = Vec::from_iter(answers.iter().filter(|answer| !answer.1).map(|answer| answer.0));
        let mut bodies = self.unpack(&packed).await?;
        let whole = |(seq, is_plain, answer): (i64, bool, StoredAnswer)| {
            Some((seq, if is_plain { answer } else { StoredAnswer { body: bodies.remove(&seq)?, ..answer } }))
        };
        Ok(answers.into_iter().filter_map(whole).collect())
    }

    /// Stops answers from being reused, and says how many. Their results and bodies stay.
    pub async fn forget_answers(&self, which: &Forgetting) -> Result<u64, Error> {
        self.index_all().await?;
        let job = match &which.job {
            Some(label) => Some(self.find_job(label).await?),
            None => None,
        };
        let sql = format!(
            "DELETE FROM answers WHERE request IN (
                SELECT request FROM answers JOIN results ON results.seq = answers.seq
                WHERE request >= $1 AND answers.fetched_at_ms >= $2 AND answers.fetched_at_ms < $3
                    AND ($4 = '' OR endpoint IN ($4, $7) AND ($8 = '' OR provider = $8)) AND ($6 < 0 OR job = $5 AND job_id = $6)
                ORDER BY request LIMIT {ROWS_A_WRITE})
            RETURNING request, seq"
        );
        let (provider, endpoint) =
            (which.provider.clone().unwrap_or_default(), which.endpoint.clone().unwrap_or_default());
        let (mut from, mut forgotten) = (i64::MIN, HashSet::new());
        loop {
            let (since, before) =
                (which.since.unwrap_or(Timestamp::UNIX_EPOCH), which.before.unwrap_or(Timestamp::MAX));
            let (name, id) =
                job.as_ref().map_or((String::new(), -1), |job| (job.name.clone(), job.id as i64));
            let transaction = self.pool.begin().await?;
            let parameters = values![
                from,
                since,
                before,
                endpoint.clone(),
                name,
                id,
                format!("{provider}:{endpoint}"),
                provider.clone()
            ];
            let gone = transaction.session.query(&sql, parameters).await?;
            transaction.commit().await?;
            if gone.is_empty() {
                return Ok(forgotten.len() as u64);
            }
            for mut row in gone {
                from = from.max(row.get("request")?);
                forgotten.insert(row.get::<i64>("seq")?);
            }
        }
    }
}
