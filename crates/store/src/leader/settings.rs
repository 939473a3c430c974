//! Publishing limits, prices and the calendar.

use creditfleet_config::Config;
use creditfleet_config::window::{Amount, Window};
use creditfleet_model::Credits;
use creditfleet_provider::catalog::Catalog;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::Leader;
use crate::Result;
use crate::binding::WINDOW;
use crate::wire::{OrFalse, credits_or_false, micros, requests, sent};

/// An unset burst holds at least this many seconds of the rate.
const BURST_FLOOR_SECONDS: f64 = 0.05;
const ENDPOINTS_A_CALL: usize = 100;
/// Late replies reach back a day. The days ahead carry a fleet that has no coordinator.
const DAYS_BACK: i32 = 2;
const DAYS_LISTED: usize = 40;

requests! {
    "configure" Configure {
        settings: Settings, windows: Vec<SentWindow>, lease: u64, daily: OrFalse<i64>, monthly: OrFalse<i64>, metered: bool,
    } -> ();
    "catalog" PublishCatalog<'a> { endpoints: &'a [Listed<'a>] } -> ();
    "days" PublishDays { days: Vec<Day> } -> ();
}

sent! {
    Settings {
        ceiling: f64, burst: i64, burst_floor: f64, request_rate: f64, concurrency: u32, keep_bytes: u64,
        max_attempts: u32, base_delay: u64, patience: u64, settle_after: u64, low_water: i64, money: String,
    }
    Listed<'a> {
        name: &'a str, price: i64, path: &'a str,
        batch_path: &'a str, batch_size: u32, batch_flush: u64, urgent_size: u32, urgent_flush: u64,
    }
    SentWindow { name: String, counts: &'static str, size: i64, per: u64 }
    Day { day: String, start: i64 }
}

impl Leader {
    /// `keep_bytes` stands in for `results.keep`.
    pub async fn configure(&self, config: &Config, keep_bytes: u64) -> Result<()> {
        let limits = &config.limits;
        let dearest =
            config.catalog.iter().map(|(_, endpoint)| endpoint.price).max().unwrap_or(Credits::whole(1));
        let settings = Settings {
            ceiling: limits.credits_per_second.to_f64(),
            burst: limits.burst.unwrap_or(dearest.scaled(limits.burst_seconds)).micros(),
            burst_floor: if limits.burst.is_some() { 0.0 } else { BURST_FLOOR_SECONDS },
            request_rate: limits.requests_per_second.unwrap_or_default(),
            concurrency: limits.concurrency,
            keep_bytes,
            max_attempts: config.retry.max_attempts,
            base_delay: micros(config.retry.base_delay),
            patience: micros(config.retry.patience),
            settle_after: micros(config.reconcile.settle_after),
            low_water: config.budget.low_water.micros(),
            money: config
                .money
                .iter()
                .map(|money| format!("{} {}", money.per_credit, money.currency))
                .collect(),
        };
        let sent = |window: &Window| {
            let (counts, size) = match window.most {
                Amount::Requests(most) => ("calls", most as i64),
                Amount::Usage(most) => ("usage", most as i64),
                Amount::Credits(most) => ("credits", most.micros()),
            };
            SentWindow { name: format!("{WINDOW}{window}"), counts, size, per: micros(window.per) }
        };
        self.publish_allowances(&config.budget.by_tag).await?;
        let request = Configure {
            settings,
            windows: config.limits.windows.iter().map(sent).collect(),
            lease: micros(config.lease),
            daily: credits_or_false(config.budget.daily),
            monthly: credits_or_false(config.budget.monthly),
            metered: config.profile.balance_interval().is_some(),
        };
        self.run(&request).await
    }

    pub async fn publish_catalog(&self, catalog: &Catalog) -> Result<()> {
        let listed = catalog.iter().map(|(name, endpoint)| {
            let batch = endpoint.batch.as_ref();
            Listed {
                name,
                price: endpoint.price.micros(),
                path: &endpoint.path,
                batch_path: batch.map_or("", |batch| &batch.path),
                batch_size: batch.map_or(0, |batch| batch.max_items),
                batch_flush: batch.map_or(0, |batch| micros(batch.flush)),
                urgent_size: batch.map_or(0, |batch| batch.urgent.max_items),
                urgent_flush: batch.map_or(0, |batch| micros(batch.urgent.flush)),
            }
        });
        for endpoints in listed.collect::<Vec<_>>().chunks(ENDPOINTS_A_CALL) {
            self.run(&PublishCatalog { endpoints }).await?;
        }
        Ok(())
    }

    pub async fn publish_days(&self, now: Timestamp, zone: &TimeZone) -> Result<()> {
        let first = zone.to_datetime(now).date().saturating_sub(DAYS_BACK.days());
        let days = first.series(1.day()).take(DAYS_LISTED).filter_map(|day| {
            // Where the clocks skip midnight, this is the first instant after it.
            Some(Day { day: day.to_string(), start: zone.to_timestamp(day.into()).ok()?.as_microsecond() })
        });
        self.run(&PublishDays { days: days.collect() }).await
    }
}
