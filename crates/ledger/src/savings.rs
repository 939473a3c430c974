//! What reuse has saved, and what calls cost once each is shared among the tasks that used it.

use std::collections::BTreeMap;

use creditfleet_model::Credits;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::jobs::LABEL;
use crate::report::{By, ReportRow};
use crate::sql::{Row, Value, values};
use crate::{Error, Ledger};

/// Every time zone's days begin on a quarter of an hour.
const QUARTER_MS: i64 = 15 * 60 * 1000;

/// The days `from` to `to`, both included, in a time zone.
#[derive(Clone, Debug)]
pub struct Period {
    pub from: Option<Date>,
    pub to: Option<Date>,
    pub zone: TimeZone,
}

impl Period {
    fn bounds(&self) -> [Value; 2] {
        let start = |day: Option<Date>| self.zone.to_timestamp(day?.into()).ok();
        let end = start(self.to.and_then(|day| day.tomorrow().ok()));
        values![start(self.from).unwrap_or(Timestamp::MIN), end.unwrap_or(Timestamp::MAX)]
    }
}

const IN_PERIOD: &str = "finished_at_ms >= $1 AND finished_at_ms < $2";

impl Ledger {
    /// What was spent, and what was saved. With `split`, each call's cost is shared evenly among the tasks
    /// that used it in the period. That moves nothing between endpoints or days.
    pub async fn report(&self, by: &By, period: &Period, split: bool) -> Result<Vec<ReportRow>, Error> {
        let spent = self.spending(by, period.from, period.to).await?.into_iter();
        let mut rows: BTreeMap<_, _> = spent.map(|row| (row.key.clone(), row)).collect();
        for (key, saved) in self.savings(by, period).await? {
            rows.entry(key).or_default().saved += saved;
        }
        if split && matches!(by, By::Job | By::Tag(_)) {
            for (payer, user, confirmed, unknown) in self.shares(by, period).await? {
                let paid = rows.entry(payer).or_default();
                (paid.confirmed, paid.unknown) = (paid.confirmed - confirmed, paid.unknown - unknown);
                let used = rows.entry(user).or_default();
                (used.confirmed, used.unknown) = (used.confirmed + confirmed, used.unknown + unknown);
            }
        }
        Ok(rows.into_iter().map(|(key, row)| ReportRow { key, ..row }).collect())
    }

    /// All that reuse has ever saved.
    pub async fn saved(&self) -> Result<Credits, Error> {
        let sql =
            "SELECT CAST(COALESCE(SUM(saved_micros), 0) AS BIGINT) FROM results WHERE reused_seq IS NOT NULL";
        Ok(self.pool.read(sql, [], Row::only).await?.pop().unwrap_or_default())
    }

    /// What a row of `results` is reported under, and the parameters of a query that uses it.
    fn result_key(&self, by: &By, period: &Period) -> (String, Vec<Value>) {
        let mut parameters = Vec::from(period.bounds());
        let key = match by {
            By::Endpoint => "endpoint".into(),
            By::Job => LABEL.into(),
            By::Day => format!("CAST(finished_at_ms / {QUARTER_MS} AS TEXT)"),
            By::Tag(name) => format!("COALESCE({}, '')", self.tag(name, &mut parameters)),
        };
        (key, parameters)
    }

    async fn savings(&self, by: &By, period: &Period) -> Result<Vec<(String, Credits)>, Error> {
        let (key, parameters) = self.result_key(by, period);
        let sql = format!(
            "SELECT {key} AS grouped, CAST(SUM(saved_micros) AS BIGINT) AS saved FROM results
            WHERE reused_seq IS NOT NULL AND {IN_PERIOD} GROUP BY 1"
        );
        let day_of = |quarter: &str| {
            let start = Timestamp::from_millisecond(quarter.parse::<i64>().ok()? * QUARTER_MS).ok()?;
            Some(period.zone.to_datetime(start).date().to_string())
        };
        let read = |mut row: Row| {
            let key: String = row.get("grouped")?;
            Ok((if *by == By::Day { day_of(&key).unwrap_or(key) } else { key }, row.get("saved")?))
        };
        self.pool.read(&sql, parameters, read).await
    }

    /// The confirmed and the unknown credits that pass from the key that paid to the key that reused.
    async fn shares(
        &self,
        by: &By,
        period: &Period,
    ) -> Result<Vec<(String, String, Credits, Credits)>, Error> {
        let (key, parameters) = self.result_key(by, period);
        let sql = format!(
            "WITH uses AS (
                SELECT reused_seq AS answer, {key} AS user_key,
                    saved_micros * 1.0 / (COUNT(*) OVER (PARTITION BY reused_seq) + 1) AS share
                FROM results WHERE reused_seq IS NOT NULL AND {IN_PERIOD})
            SELECT {key} AS payer, user_key,
                CAST(ROUND(SUM(CASE WHEN charged_micros IS NULL THEN 0 ELSE share END)) AS BIGINT) AS confirmed,
                CAST(ROUND(SUM(CASE WHEN charged_micros IS NULL THEN share ELSE 0 END)) AS BIGINT) AS unreported
            FROM uses JOIN results ON seq = answer WHERE {IN_PERIOD} GROUP BY 1, 2"
        );
        self.pool
            .read(&sql, parameters, |mut row| {
                Ok((row.get("payer")?, row.get("user_key")?, row.get("confirmed")?, row.get("unreported")?))
            })
            .await
    }
}
