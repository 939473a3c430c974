//! The tools that a payload offers a model. The caller runs some, and those cost only their text. The provider runs
//! the others, and each use then has a fee and leads to another model call.

use creditfleet_model::Credits;
use creditfleet_model::chain::is_unset;
use creditfleet_model::json::Pointer;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::bound::largest;
use super::metering::Fee;
use super::payload::Offered;
use super::{Rates, Usage};
use crate::catalog::additions::Addition;
use crate::catalog::when::When;

/// What is sent where the payload sets no most.
const USUAL_USES: u64 = 10;
/// Every caller runs these.
const FUNCTIONS: [&str; 2] = ["function", "custom"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    /// The field that bounds its uses: the tool's own, or with a slash before it the payload's. Unset, the caller runs it.
    #[serde(skip_serializing_if = "is_unset")]
    most: Option<String>,
    /// The input that offering it adds.
    #[serde(skip_serializing_if = "is_unset")]
    plus: u32,
    /// Of one use, for a model whose rates have none.
    #[serde(skip_serializing_if = "is_unset")]
    price: Credits,
    /// The number of its uses in the reply, or a list in which each item that `only` matches is one.
    #[serde(skip_serializing_if = "is_unset")]
    at: Option<Pointer>,
    #[serde(skip_serializing_if = "is_unset")]
    only: Option<When>,
    #[serde(skip_serializing_if = "is_unset")]
    unless: Vec<When>,
}

/// What a payload's tools can come to.
#[derive(Default)]
pub(super) struct Uses<'a> {
    pub count: u64,
    pub cost: Credits,
    pub plus: u64,
    pub sent: Vec<Addition>,
    /// A tool of which nothing is known.
    pub unknown: Option<&'a str>,
}

impl Tool {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        match self.price > Credits::ZERO && (self.most.is_none() || self.at.is_none()) {
            true => Err("has a `price`, so it needs `most` to bound its uses and `at` to count them"),
            false => Ok(()),
        }
    }

    fn price_in(&self, rates: &Rates, name: &str) -> Credits {
        rates.get(name).map_or(self.price, |price| as_credits(*price))
    }
}

/// A fee among a model's rates, rounded up to a millionth.
pub(super) fn as_credits(price: f64) -> Credits {
    Credits::from_micros((price * 1e6 - 1e-6).ceil() as i64)
}

impl Usage {
    /// How to book each tool's fee, whether or not the payload is seen to offer it.
    pub(super) fn fees(&self, rates: &Rates) -> Vec<Fee> {
        let fee = |(name, tool): (&String, &Tool)| {
            let price = Some(tool.price_in(rates, name)).filter(|price| *price > Credits::ZERO)?;
            Some(Fee { at: tool.at.clone()?, only: tool.only.clone(), unless: tool.unless.clone(), price })
        };
        self.tools.iter().filter_map(fee).collect()
    }

    pub(super) fn uses<'a>(
        &self,
        offered: &[Offered<'a>],
        fields: &Value,
        rates: &Rates,
    ) -> Result<Uses<'a>, String> {
        let mut uses = Uses::default();
        // Each bound's place, its number and the dearest use that it allows. Several tools may share one.
        let mut bounds: Vec<(String, u64, Credits)> = Vec::new();
        for Offered { kind, place, tool: written } in
            offered.iter().filter(|tool| !FUNCTIONS.contains(&tool.kind))
        {
            let Some((name, tool)) = self.tools.iter().rfind(|(name, _)| kind.starts_with(name.as_str()))
            else {
                uses.unknown = Some(*kind);
                continue;
            };
            uses.plus += u64::from(tool.plus);
            let Some(field) = &tool.most else { continue };
            let (place, given) = match field.strip_prefix('/') {
                Some(top) => (field.clone(), largest(fields, &[top])?),
                None => (format!("{place}/{field}"), largest(written, &[field])?),
            };
            let price = tool.price_in(rates, name);
            match bounds.iter_mut().find(|(known, ..)| *known == place) {
                Some((.., dearest)) => *dearest = price.max(*dearest),
                None => {
                    uses.sent.extend(given.is_none().then(|| Addition(place.clone(), USUAL_USES.into())));
                    bounds.push((place, given.unwrap_or(USUAL_USES).min(u32::MAX.into()), price));
                }
            }
        }
        for (_, count, price) in bounds {
            (uses.count, uses.cost) = (uses.count + count, (uses.cost + price * count).min(Credits::MAX));
        }
        Ok(uses)
    }
}
