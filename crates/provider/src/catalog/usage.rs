//! Prices by what a call turns out to use. `bound` works out the most beforehand, and `metering` the charge after.

mod bound;
mod metering;
mod payload;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use creditfleet_model::json::Pointer;
use creditfleet_model::suggest;
use creditfleet_model::suggest::excerpt;
use creditfleet_model::yaml::one_or_many;
use serde::{Deserialize, Serialize};

pub use self::bound::Bound;
pub use self::metering::{Metered, Metering};

/// The name in `rates` that stands for every other.
pub const ANY_MODEL: &str = "*";
const BY_SIZE: &str = "bytes";
const MAX_RATE: f64 = 1e9;

/// A model's rate for each meter.
pub type Rates = BTreeMap<String, f64>;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Usage {
    /// A rate is the price of this many units.
    pub per: NonZeroU64,
    /// The payload's field that chooses the rates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    pub meters: BTreeMap<String, Meter>,
    #[serde(default)]
    pub rates: BTreeMap<String, Rates>,
    /// For the models whose long calls cost more.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tiers: BTreeMap<String, Vec<Tier>>,
    /// Payload fields that change a call's price, and that these rates allow for.
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    covers: Vec<String>,
}

/// The rates of a whole call whose input is more than `above`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Tier {
    pub above: u64,
    pub rates: Rates,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Meter {
    at: Pointer,
    /// `bytes`, or the payload's fields that bound it.
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    most: Vec<String>,
    /// Stands in for those fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<NonZeroU64>,
    /// What the provider may add to the payload's bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    plus: Option<u32>,
    /// The bound of a payload whose size says nothing of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    otherwise: Option<NonZeroU64>,
    /// Another meter, whose figure includes this one's.
    #[serde(skip_serializing_if = "Option::is_none")]
    within: Option<String>,
    /// Another meter, whose bound holds for the two figures together.
    #[serde(skip_serializing_if = "Option::is_none")]
    beside: Option<String>,
}

impl Meter {
    /// Whether a model needs a rate for it. One within another costs the same as that unless it has its own.
    pub fn needs_a_rate(&self) -> bool {
        self.within.is_none()
    }

    fn is_by_size(&self) -> bool {
        self.most == [BY_SIZE]
    }

    /// The meter whose bound it shares.
    fn host(&self) -> Option<&String> {
        self.within.as_ref().or(self.beside.as_ref())
    }
}

impl Usage {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.meters.is_empty() {
            return Err("`usage` needs at least one meter".into());
        }
        for (name, meter) in &self.meters {
            self.check_meter(meter).map_err(|cause| format!("the meter `{}` {cause}", excerpt(name)))?;
        }
        if self.by.is_none() && self.rates.len() > 1 {
            return Err(
                "`usage` has several sets of rates, so it needs `by`: the field that chooses one".into()
            );
        }
        if let Some(model) = self.tiers.keys().find(|model| !self.rates.contains_key(*model)) {
            return Err(format!("`{}` has `tiers`, so it needs `rates` too", excerpt(model)));
        }
        if !self.tiers.is_empty() && !self.meters.values().any(Meter::is_by_size) {
            return Err("`tiers` go by the input, so they need a meter with `most: bytes`".into());
        }
        let tiers =
            self.tiers.iter().flat_map(|(model, all)| all.iter().map(move |tier| (model, &tier.rates)));
        self.rates.iter().chain(tiers).try_for_each(|(model, rates)| {
            self.check_rates(rates).map_err(|cause| format!("the rates of `{}`: {cause}", excerpt(model)))
        })
    }

    /// The meter whose bound holds for this one.
    fn root<'a>(&'a self, meter: &'a Meter) -> &'a Meter {
        meter.host().map_or(meter, |host| self.root(&self.meters[host]))
    }

    fn check_meter(&self, meter: &Meter) -> Result<(), &'static str> {
        let ways = [!meter.most.is_empty(), meter.within.is_some(), meter.beside.is_some()];
        let can_host = |host: &String| {
            let is_fit =
                |host: &Meter| !host.most.is_empty() || (meter.within.is_some() && host.beside.is_some());
            self.meters.get(host).is_some_and(is_fit)
        };
        if ways.into_iter().filter(|&is_given| is_given).count() != 1 {
            Err("needs exactly one of `most`, `within` and `beside`, so that it has a bound")
        } else if !meter.host().is_none_or(can_host) {
            Err("must be within or beside a meter that has `most`, or within one that is beside such a meter")
        } else if meter.default.is_some() && (meter.most.is_empty() || meter.is_by_size()) {
            Err("has a `default`, so its `most` must name the payload's fields")
        } else if (meter.plus.is_some() || meter.otherwise.is_some()) && !meter.is_by_size() {
            Err("has `plus` or `otherwise`, which go only with `most: bytes`")
        } else {
            Ok(())
        }
    }

    pub fn check_rates(&self, rates: &Rates) -> Result<(), String> {
        if let Some(name) = rates.keys().find(|name| !self.meters.contains_key(*name)) {
            return Err(suggest::unknown("meter", name, self.meters.keys().map(String::as_str)));
        }
        self.meters.iter().try_for_each(|(name, meter)| match rates.get(name) {
            None if meter.needs_a_rate() => Err(format!("`{name}` has no rate")),
            Some(rate) if !(0.0..=MAX_RATE).contains(rate) => {
                Err(format!("`{name}` must be 0 to {MAX_RATE}"))
            }
            _ => Ok(()),
        })
    }
}
