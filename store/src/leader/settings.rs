//! Publishing limits, prices and the calendar.

use creditfleet_core::Credits;
use creditfleet_core::catalog::Catalog;
use creditfleet_core::config::Setup;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::Leader;
use crate::Result;
use crate::scripts::{micros, or_none};

/// An unset burst holds at least this many seconds of the rate.
const BURST_FLOOR_SECONDS: f64 = 0.05;
const ENDPOINTS_A_CALL: usize = 100;
/// Late replies reach back a day. The days ahead carry a fleet that has no coordinator.
const DAYS_BACK: i32 = 2;
const DAYS_LISTED: usize = 40;

impl Leader {
    /// `keep_bytes` stands in for `results.keep`.
    pub async fn configure(&self, setup: &Setup, keep_bytes: u64) -> Result<()> {
        let (config, limits) = (&setup.config, &setup.config.limits);
        let dearest =
            setup.catalog.iter().map(|(_, endpoint)| endpoint.price).max().unwrap_or(Credits::whole(1));
        let ceiling = limits.credits_per_second.to_f64();
        let mut script = self.script("configure").with((ceiling, "ceiling", ceiling));
        script.add(("burst", limits.burst.unwrap_or(dearest.scaled(limits.burst_seconds)).micros()));
        script.add(("burst_floor", if limits.burst.is_some() { 0.0 } else { BURST_FLOOR_SECONDS }));
        script.add((
            "request_rate",
            limits.requests_per_second.unwrap_or_default(),
            "concurrency",
            limits.concurrency,
        ));
        script.add(("lease", micros(config.lease), "keep_bytes", keep_bytes));
        script.add((
            "max_attempts",
            config.retry.max_attempts,
            "base_delay",
            micros(config.retry.base_delay),
        ));
        script.add(("daily", or_none(config.budget.daily), "monthly", or_none(config.budget.monthly)));
        script.add((
            "low_water",
            config.budget.low_water.micros(),
            "metered",
            setup.profile.balance_interval().is_some(),
        ));
        script.run().await
    }

    pub async fn publish_catalog(&self, catalog: &Catalog) -> Result<()> {
        for group in catalog.iter().collect::<Vec<_>>().chunks(ENDPOINTS_A_CALL) {
            let mut script = self.script("catalog");
            for (name, endpoint) in group {
                script.add((name, endpoint.price.micros(), &endpoint.path));
                match &endpoint.batch {
                    Some(batch) => {
                        let urgent = (batch.urgent.max_items, micros(batch.urgent.flush));
                        script.add((&batch.path, batch.max_items, micros(batch.flush), urgent));
                    }
                    None => script.add(("", 0, 0, 0, 0)),
                }
            }
            script.run::<()>().await?;
        }
        Ok(())
    }

    pub async fn publish_days(&self, now: Timestamp, zone: &TimeZone) -> Result<()> {
        let first = zone.to_datetime(now).date().saturating_sub(DAYS_BACK.days());
        let mut script = self.script("days");
        for day in first.series(1.day()).take(DAYS_LISTED) {
            // Where the clocks skip midnight, this is the first instant after it.
            if let Ok(start) = zone.to_timestamp(day.into()) {
                script.add((day.to_string(), start.as_microsecond()));
            }
        }
        script.run().await
    }
}
