//! Prices that depend on the payload.

use creditfleet_model::Credits;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::per::Multiplier;
use super::when::When;

/// The first case that holds replaces the price, every extra that holds adds to it,
/// and `per` multiplies the sum.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Pricing {
    pub cases: Vec<Case>,
    pub extras: Vec<Case>,
    pub per: Multiplier,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    when: When,
    price: Credits,
}

impl Pricing {
    pub fn is_flat(&self) -> bool {
        self.cases.is_empty() && self.extras.is_empty() && self.per.is_empty()
    }

    pub fn apply(&self, base: Credits, payload: &str) -> Credits {
        let payload: Value = serde_json::from_str(payload).unwrap_or_default();
        let holds = |case: &&Case| case.when.holds(&payload);
        let price = self.cases.iter().find(holds).map_or(base, |case| case.price);
        let extras: Credits = self.extras.iter().filter(holds).map(|extra| extra.price).sum();
        ((price + extras) * self.per.of(&payload)).min(Credits::MAX)
    }

    /// The most that a payload can cost whose fields may become anything where `is_open` says so of their JSON.
    pub fn dearest(&self, base: Credits, template: &str, is_open: impl Fn(&str) -> bool) -> Option<Credits> {
        let payload: Value = serde_json::from_str(template).unwrap_or_default();
        let is_open = |name: &String| {
            let top =
                name.strip_prefix('/').map_or(&name[..], |steps| steps.split('/').next().unwrap_or(steps));
            payload.get(top).is_some_and(|value| is_open(&value.to_string()))
        };
        let all = || self.cases.iter().chain(&self.extras);
        if self.per.fields().any(is_open) {
            None
        } else if all().any(|case| case.when.fields().any(is_open)) {
            let price = self.cases.iter().map(|case| case.price).fold(base, Credits::max);
            let extras: Credits = self.extras.iter().map(|extra| extra.price).sum();
            Some(((price + extras) * self.per.of(&payload)).min(Credits::MAX))
        } else {
            Some(self.apply(base, template))
        }
    }
}
