//! Holding credits for calls that are made outside the lanes, and booking them.

use std::time::Duration;

use creditfleet_core::Credits;
use creditfleet_core::reply::{Item, Outcome};
use uuid::Uuid;

use crate::scripts::{micros, or_none};
use crate::session::settlement::request_id;
use crate::{Result, Store};

/// One call of a probe.
#[derive(Clone, Debug)]
pub struct Trial {
    pub latency: Duration,
    pub http_status: Option<u16>,
    pub item: Item,
}

/// A probe's account. Its charges go to the job `probe`.
#[derive(Debug)]
pub struct Tab {
    store: Store,
    name: String,
    class: String,
    steps: u64,
}

impl Tab {
    /// `class` is the price class of the calls.
    pub fn new(store: Store, class: String) -> Self {
        Self { store, name: format!("probe-{}", &Uuid::new_v4().simple().to_string()[..8]), class, steps: 0 }
    }

    /// Books the last step's calls, and holds `next` for the coming one. False if that does not fit.
    pub async fn step(&mut self, trials: &[Trial], next: Credits) -> Result<bool> {
        let mut script =
            self.store.script("probe").with((&self.name, self.steps + 1, next.micros(), &self.class));
        let is_attempt = |item: &Item| {
            !matches!(
                item.outcome,
                Outcome::Throttled | Outcome::Unreachable | Outcome::OutOfCredits | Outcome::BadKey
            )
        };
        for Trial { latency, http_status, item } in trials.iter().filter(|trial| is_attempt(&trial.item)) {
            let http = http_status.unwrap_or_default();
            script.add((
                micros(*latency),
                http,
                item.outcome.as_str(),
                or_none(item.charge),
                request_id(item),
            ));
        }
        let held = script.tag().await? == "ok";
        self.steps += 1;
        Ok(held)
    }
}
