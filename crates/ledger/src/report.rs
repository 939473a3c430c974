//! What was spent.

use creditfleet_model::Credits;
use jiff::civil::Date;

use crate::attempts::SUCCESS;
use crate::jobs::LABEL;
use crate::sql::{from_row, values};
use crate::{Error, Ledger};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum By {
    Endpoint,
    Job,
    Day,
    /// The only report that reads all of `request_log`.
    Tag(String),
}

from_row! {
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct ReportRow {
        /// Empty for the attempts with no job, or without the tag.
        pub key: String = "grouped",
        pub calls: u64 = "all_calls",
        pub confirmed: Credits = "all_confirmed_micros",
        pub unknown_calls: u64 = "all_unknown_calls",
        /// At catalog price.
        pub unknown: Credits = "all_unknown_micros",
        /// What the answers that its tasks reused had cost. Only [`Ledger::report`] works it out.
        pub saved: Credits,
        /// There are successes with a reported charge, and each was under its price.
        pub always_below_catalog: bool,
    }
}

impl Ledger {
    /// The attempts sent on the days `from` to `to`, both included, in the order of the key.
    pub async fn spending(
        &self,
        by: &By,
        from: Option<Date>,
        to: Option<Date>,
    ) -> Result<Vec<ReportRow>, Error> {
        let mut parameters = Vec::from(values![from.unwrap_or(Date::MIN), to.unwrap_or(Date::MAX)]);
        let (key, source) = match by {
            By::Endpoint => ("endpoint".into(), "spending_by_day".into()),
            By::Day => ("day".into(), "spending_by_day".into()),
            By::Job => (LABEL.into(), "spending_by_job".into()),
            By::Tag(name) => {
                (format!("COALESCE({}, '')", self.tag(name, &mut parameters)), attempts_as_totals())
            }
        };
        let sums = ["calls", "confirmed_micros", "unknown_calls", "unknown_micros"]
            .map(|column| format!("CAST(SUM({column}) AS BIGINT) AS all_{column}"))
            .join(", ");
        let sql = format!(
            "SELECT {key} AS grouped, {sums}, CAST(0 AS BIGINT) AS saved,
                CAST(CASE WHEN SUM(below_price) > 0 AND SUM(full_price) = 0 THEN 1 ELSE 0 END AS BIGINT)
                    AS always_below_catalog
            FROM {source} WHERE day BETWEEN $1 AND $2 AND calls > 0 GROUP BY 1 ORDER BY 1"
        );
        self.pool.read(&sql, parameters, ReportRow::read).await
    }

    /// What each day since `from` cost, with unknown charges at catalog price.
    pub async fn spent_by_day(&self, from: Date) -> Result<Vec<(Date, Credits)>, Error> {
        let sql =
            "SELECT day, CAST(SUM(confirmed_micros + unknown_micros) AS BIGINT) AS spent FROM spending_by_day
            WHERE day >= $1 AND calls > 0 GROUP BY day ORDER BY day";
        self.pool.read(sql, values![from], |mut row| Ok((row.get("day")?, row.get("spent")?))).await
    }
}

/// `request_log` with the columns of the tables of totals.
fn attempts_as_totals() -> String {
    format!(
        "(SELECT day, tags, 1 AS calls, COALESCE(charged_micros, 0) AS confirmed_micros,
            CASE WHEN charged_micros IS NULL THEN 1 ELSE 0 END AS unknown_calls,
            CASE WHEN charged_micros IS NULL THEN price_micros ELSE 0 END AS unknown_micros,
            CASE WHEN outcome = '{SUCCESS}' AND charged_micros < price_micros THEN 1 ELSE 0 END AS below_price,
            CASE WHEN outcome = '{SUCCESS}' AND charged_micros >= price_micros THEN 1 ELSE 0 END AS full_price
        FROM request_log) AS attempts"
    )
}
