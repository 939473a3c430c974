//! The charge for a call, from the usage in its reply.

use std::num::NonZeroU64;

use creditfleet_model::json::Pointer;
use creditfleet_model::{Credits, json};
use serde::{Deserialize, Serialize};

/// Rates are counted in whole units of this part of a credit, so that sums are exact.
const RATE_SCALE: f64 = 1e12;
const RATE_UNITS_A_MILLIONTH: u128 = 1_000_000;

/// The meters of one task, with the rates of its model.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Metering {
    per: NonZeroU64,
    fee: Credits,
    pub(super) dials: Vec<Dial>,
    /// The bounds that the payload lacks, and that are added to it when it is sent.
    pub(super) sent: Vec<(String, u64)>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Dial {
    pub at: Pointer,
    pub rate: f64,
    /// The position of the dial that includes this one.
    pub within: Option<usize>,
    pub is_optional: bool,
    /// It counts towards the input by which a tier is chosen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_input: bool,
    /// Its rate where the input is above each of the sizes that this task could pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<(u64, f64)>,
}

impl Dial {
    pub fn dearest_rate(&self) -> f64 {
        self.tiers.iter().map(|(_, rate)| *rate).fold(self.rate, f64::max)
    }

    fn rate_at(&self, input: u64) -> f64 {
        let passed = self.tiers.iter().filter(|(above, _)| input > *above);
        passed.max_by_key(|(above, _)| *above).map_or(self.rate, |(_, rate)| *rate)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metered {
    pub credits: Credits,
    pub units: u64,
}

impl Metering {
    pub(super) fn new(per: NonZeroU64, fee: Credits) -> Self {
        Self { per, fee, dials: Vec::new(), sent: Vec::new() }
    }

    /// The payload as it is sent, if that differs.
    pub fn bounded(&self, payload: &str) -> Option<String> {
        self.sent.iter().fold(None, |bounded: Option<String>, (name, most)| {
            Some(json::with_member(bounded.as_deref().unwrap_or(payload), name, Some(&most.to_string())))
        })
    }

    /// `None` unless the reply has its usage.
    pub fn read(&self, body: &str) -> Option<Metered> {
        let figure = |dial: &Dial| match dial.at.find(body) {
            Some(figure) => figure.parse::<u32>().ok().map(u64::from),
            None => dial.is_optional.then_some(0),
        };
        let mut counts: Vec<u64> = self.dials.iter().map(figure).collect::<Option<_>>()?;
        for (index, dial) in self.dials.iter().enumerate() {
            // A figure that is larger than its host's cannot have been part of it, so then both count in full.
            if let Some(host) = dial.within {
                counts[host] = counts.get(host)?.checked_sub(counts[index]).unwrap_or(counts[host]);
            }
        }
        let input =
            self.dials.iter().zip(&counts).filter(|(dial, _)| dial.is_input).map(|(_, count)| count).sum();
        let rates = self.dials.iter().map(|dial| dial.rate_at(input));
        Some(Metered { units: counts.iter().sum(), credits: self.cost(counts.into_iter().zip(rates)) })
    }

    /// What these counts cost at their rates, rounded up to a millionth.
    pub(super) fn cost(&self, counts: impl IntoIterator<Item = (u64, f64)>) -> Credits {
        let scaled =
            counts.into_iter().map(|(count, rate)| u128::from(count) * (rate * RATE_SCALE).round() as u128);
        let micros = scaled.sum::<u128>().div_ceil(u128::from(self.per.get()) * RATE_UNITS_A_MILLIONTH);
        (Credits::from_micros(micros.try_into().unwrap_or(i64::MAX)) + self.fee).min(Credits::MAX)
    }
}
