//! The charge for a call, from the usage in its reply. A task carries all this as JSON, so it is part of the
//! storage format.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use creditfleet_model::chain::is_unset;
use creditfleet_model::json::Pointer;
use creditfleet_model::{Credits, json};
use serde::{Deserialize, Serialize};

use crate::catalog::additions::{Addition, added};
use crate::catalog::when::When;

/// Rates are counted in whole units of this part of a credit, so that sums are exact.
const RATE_SCALE: f64 = 1e12;
const RATE_UNITS_A_MILLIONTH: u128 = 1_000_000;
/// Under a lower limit than this, an answer would seldom be whole.
const LOWEST_LIMIT: u64 = 256;

/// The meters of one task, with the rates of its model.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Metering {
    per: NonZeroU64,
    fee: Credits,
    pub(super) dials: Vec<Dial>,
    /// The bounds that the payload lacks, and that are added to it when it is sent.
    pub(super) sent: Vec<Addition>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(super) open: Option<Open>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(super) served: Vec<Served>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(super) variants: Vec<Variant>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(super) fees: Vec<Fee>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(super) parts: Option<Pointer>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(super) cut_off: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Dial {
    pub at: Pointer,
    pub rate: f64,
    /// The position of the dial that includes this one.
    pub within: Option<usize>,
    pub is_optional: bool,
    /// It counts towards the input by which a tier is chosen.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub is_input: bool,
    /// Its rate where the input is above each of these sizes.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tiers: Vec<(u64, f64)>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub rest_of: Option<Pointer>,
}

/// An output limit that the payload does not set, and that may be lowered to fit a budget.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Open {
    pub field: String,
    pub most: u64,
    /// Even `most` is sent.
    pub is_sent: bool,
    pub is_the_models: bool,
    /// One more of the limit allows this many units, at `rate`.
    pub times: u64,
    pub rate: f64,
    /// The call's bound under `most`.
    pub bound: Credits,
}

/// How to tell the name of a tier that a call was served under.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Served {
    #[serde(skip_serializing_if = "is_unset")]
    pub at: Option<Pointer>,
    /// It holds where the reply names none.
    #[serde(skip_serializing_if = "is_unset")]
    pub asked: Option<String>,
    #[serde(skip_serializing_if = "is_unset")]
    pub same: BTreeMap<String, String>,
}

/// A named tier, with a rate for each dial unless it has `times`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Variant {
    pub name: String,
    #[serde(skip_serializing_if = "is_unset")]
    pub above: u64,
    #[serde(skip_serializing_if = "is_unset")]
    pub times: Option<f64>,
    #[serde(skip_serializing_if = "is_unset")]
    pub rates: Vec<f64>,
}

/// The price of each use of a tool.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Fee {
    pub at: Pointer,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub only: Option<When>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub unless: Vec<When>,
    pub price: Credits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metered {
    pub credits: Credits,
    pub units: u64,
}

/// The limit at which an answer was cut off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The task's own.
    AsAsked,
    /// Another, with a sentence on it.
    Short(String),
}

impl Dial {
    fn rate_at(&self, input: u64) -> f64 {
        let passed = self.tiers.iter().filter(|(above, _)| input > *above);
        passed.max_by_key(|(above, _)| *above).map_or(self.rate, |(_, rate)| *rate)
    }
}

impl Fee {
    fn uses(&self, body: &str) -> u64 {
        let Some(only) = &self.only else { return self.at.find(body).and_then(figure).unwrap_or(0) };
        let items = self.at.items(body).into_iter().filter_map(|item| serde_json::from_str(item).ok());
        items.filter(|item| only.holds(item) && !self.unless.iter().any(|free| free.holds(item))).count()
            as u64
    }
}

impl Served {
    fn name(&self, body: &str) -> Option<String> {
        let Some(said) = self.at.as_ref().and_then(|at| at.find(body)).map(json::unquote) else {
            return self.asked.clone();
        };
        Some(self.same.get(&*said).cloned().unwrap_or_else(|| said.into()))
    }
}

impl Metering {
    pub(super) fn new(per: NonZeroU64, fee: Credits) -> Self {
        let (dials, sent, open, served, variants, fees, parts, cut_off) = Default::default();
        Self { per, fee, dials, sent, open, served, variants, fees, parts, cut_off }
    }

    /// The payload as it is sent when `reserved` is held for the call, if that differs.
    pub fn bounded(&self, payload: &str, reserved: Credits) -> Option<String> {
        let limit = self.open.as_ref().and_then(|open| {
            let limit = self.limit_for(open, reserved);
            (open.is_sent || limit < open.most).then(|| Addition(open.field.clone(), limit.into()))
        });
        added(payload, self.sent.iter().chain(&limit))
    }

    /// Notes the call's bound, and returns that under the lowest limit if the limit is open.
    pub(super) fn leave_open(&mut self, bound: Credits) -> Option<Credits> {
        let scale = self.scale();
        let open = self.open.as_mut()?;
        open.bound = bound;
        let spared =
            u128::from(open.most.saturating_sub(LOWEST_LIMIT) * open.times) * scaled(open.rate) / scale;
        // A bound that is too large to be told cannot be lowered by a known amount.
        (bound < Credits::MAX).then(|| bound - Credits::from_micros(spared as i64))
    }

    /// The highest limit under which the call costs no more than `reserved`.
    fn limit_for(&self, open: &Open, reserved: Credits) -> u64 {
        let lacking = (open.bound - reserved).micros().max(0) as u128 * self.scale();
        let less = lacking.div_ceil((u128::from(open.times) * scaled(open.rate)).max(1));
        open.most.saturating_sub(less.try_into().unwrap_or(u64::MAX)).max(1)
    }

    /// Whether the answer was cut off. `reserved` is as it was for `bounded`.
    pub fn cut(&self, body: &str, reserved: Credits) -> Option<Cut> {
        self.cut_off.iter().find(|(place, value)| shows(body, place, value))?;
        let Some(open) = &self.open else { return Some(Cut::AsAsked) };
        let (limit, field) = (self.limit_for(open, reserved), &open.field);
        Some(Cut::Short(match open.is_the_models {
            _ if limit < open.most => {
                format!("The answer was cut off at {limit} tokens, which was all that the budget could hold.")
            }
            true => format!("The answer was cut off at the model's own limit, of {limit} tokens or fewer."),
            false => format!(
                "The answer was cut off at {limit} tokens, the catalog's default for a model whose own limit is not \
                 known. Give the task a `{field}`, or run `creditfleet catalog sync` again."
            ),
        }))
    }

    /// `None` unless the reply has its usage.
    pub fn read(&self, body: &str) -> Option<Metered> {
        let of_all = |dial: &Dial| dial.at.find(body).map_or(dial.is_optional.then_some(0), figure);
        let mut figures: Vec<u64> = self.dials.iter().map(of_all).collect::<Option<_>>()?;
        let parts = self.figures_of_parts(body);
        for (index, figure) in figures.iter_mut().enumerate() {
            *figure = parts.iter().map(|part| part[index]).sum::<u64>().max(*figure);
        }
        let mut counts = self.apart(&figures);
        // A long call is one model call that is long.
        let input = parts.iter().map(|part| self.input_in(&self.apart(part))).max();
        let input = input.unwrap_or_else(|| self.input_in(&counts));
        for (index, dial) in self.dials.iter().enumerate() {
            let total = dial.rest_of.as_ref().and_then(|at| figure(at.find(body)?)).unwrap_or(0);
            counts[index] += total.saturating_sub(counts.iter().sum());
        }
        let names: Vec<_> = self.served.iter().filter_map(|served| served.name(body)).collect();
        let rate = |index: usize| {
            let factor: f64 = names.iter().map(|name| self.factor(name, index, input)).product();
            self.dials[index].rate_at(input) * factor
        };
        let fees: Credits = self.fees.iter().map(|fee| fee.price * fee.uses(body)).sum();
        let credits = self.cost(counts.iter().enumerate().map(|(index, count)| (*count, rate(index))));
        Some(Metered { units: counts.iter().sum(), credits: (credits + fees).min(Credits::MAX) })
    }

    /// Each part has its figures where the object that holds the list has them.
    fn figures_of_parts(&self, body: &str) -> Vec<Vec<u64>> {
        let Some(list) = &self.parts else { return Vec::new() };
        let place = list.to_string();
        let holder = &place[..place.len() - list.last_step().to_string().len()];
        let of_part =
            |part: &str, dial: &Dial| figure(json::pointed(part, dial.at.to_string().strip_prefix(holder)?)?);
        let figures = |part| self.dials.iter().map(|dial| of_part(part, dial).unwrap_or(0)).collect();
        list.items(body).into_iter().map(figures).collect()
    }

    /// Takes each figure out of the one that includes it.
    fn apart(&self, figures: &[u64]) -> Vec<u64> {
        let mut counts = figures.to_vec();
        for (dial, figure) in self.dials.iter().zip(figures) {
            // A figure that is larger than its host's cannot have been part of it, so then both count in full.
            if let Some(host) = dial.within.and_then(|host| counts.get_mut(host)) {
                *host = host.checked_sub(*figure).unwrap_or(*host);
            }
        }
        counts
    }

    fn input_in(&self, counts: &[u64]) -> u64 {
        self.dials.iter().zip(counts).filter(|(dial, _)| dial.is_input).map(|(_, count)| count).sum()
    }

    /// What the tier of that name multiplies a dial's rate by.
    fn factor(&self, name: &str, index: usize, input: u64) -> f64 {
        let holds =
            |variant: &&Variant| variant.name == name && (variant.above == 0 || input > variant.above);
        let Some(variant) = self.variants.iter().filter(holds).max_by_key(|variant| variant.above) else {
            return 1.0;
        };
        let plain = self.dials[index].rate_at(variant.above + 1);
        let by_rates = || variant.rates.get(index).filter(|_| plain > 0.0).map_or(1.0, |rate| rate / plain);
        variant.times.unwrap_or_else(by_rates)
    }

    /// A dial's highest rate for any input up to `most`, under one or none of each list of names.
    pub(super) fn dearest_rate(&self, index: usize, most: u64, possible: &[Vec<String>]) -> f64 {
        let dial = &self.dials[index];
        let steps =
            dial.tiers.iter().map(|(above, _)| *above).chain(self.variants.iter().map(|tier| tier.above));
        let rate = |input: u64| {
            let dearest = |names: &Vec<String>| {
                names.iter().map(|name| self.factor(name, index, input)).fold(1.0, f64::max)
            };
            dial.rate_at(input) * possible.iter().map(dearest).product::<f64>()
        };
        steps.filter(|above| most > *above).map(|above| above + 1).chain([0]).map(rate).fold(0.0, f64::max)
    }

    /// What these counts cost at their rates, rounded up to a millionth.
    pub(super) fn cost(&self, counts: impl IntoIterator<Item = (u64, f64)>) -> Credits {
        let sum = counts.into_iter().map(|(count, rate)| u128::from(count).saturating_mul(scaled(rate)));
        let micros = sum.fold(0, u128::saturating_add).div_ceil(self.scale());
        (Credits::from_micros(micros.min(Credits::MAX.micros() as u128) as i64) + self.fee).min(Credits::MAX)
    }

    /// A count times a scaled rate, over this, is millionths of a credit.
    fn scale(&self) -> u128 {
        u128::from(self.per.get()) * RATE_UNITS_A_MILLIONTH
    }
}

fn scaled(rate: f64) -> u128 {
    (rate * RATE_SCALE).round() as u128
}

fn figure(json: &str) -> Option<u64> {
    json.parse::<u32>().ok().map(u64::from)
}

/// Whether that value is at the pointer, in which `*` stands for any item of a list.
fn shows(json: &str, pointer: &str, value: &str) -> bool {
    match pointer.split_once("/*") {
        Some((list, rest)) => (json::pointed(json, list).and_then(json::elements))
            .is_some_and(|items| items.iter().any(|item| shows(item.get(), rest, value))),
        None => json::pointed(json, pointer).is_some_and(|found| json::unquote(found) == value),
    }
}
