//! The most that a payload can use and cost.

use creditfleet_model::suggest::excerpt;
use creditfleet_model::{Credits, suggest};
use serde_json::Value;

use super::metering::{Dial, Metering};
use super::payload::{may_surcharge, prompts_in, reference_in, surcharges_in};
use super::{ANY_MODEL, Meter, Rates, Tier, Usage};

/// A payload that asks for several answers may use its bound for each.
const CHOICES: [&str; 2] = ["n", "best_of"];
const MAX_BOUND: u64 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    pub credits: Credits,
    /// The sum of the meters' bounds.
    pub units: u64,
    pub metering: Metering,
}

impl Usage {
    /// `fee` is what each call costs besides. The error says why the payload cannot be priced.
    pub fn bound(&self, payload: &str, fee: Credits) -> Result<Bound, String> {
        let fields: Value = serde_json::from_str(payload)
            .map_err(|error| format!("the payload cannot be priced: {error}"))?;
        self.check_options(&fields)?;
        let model = self.model_of(&fields)?;
        let mut metering = Metering::new(self.per, fee);
        let mut bounds = Vec::new();
        for (name, meter) in self.meters.iter().filter(|(_, meter)| !meter.most.is_empty()) {
            let most = match meter.is_by_size() {
                true => meter.most_by_size(name, payload, &fields)?,
                false => meter.most_by_fields(&fields, &mut metering.sent)?,
            };
            bounds.push((meter, most));
        }
        let input = bounds.iter().filter(|(meter, _)| meter.is_by_size()).map(|(_, most)| most).sum::<u64>();
        let tiers: Vec<_> =
            self.tiers.get(model).into_iter().flatten().filter(|tier| input > tier.above).collect();
        metering.dials = self.meters.keys().map(|name| self.dial(name, &self.rates[model], &tiers)).collect();

        let dearest = |&(root, most): &(&Meter, u64)| {
            let dials = self.meters.values().zip(&metering.dials);
            let sharing = dials.filter(|(meter, _)| std::ptr::eq(self.root(meter), root));
            (most, sharing.map(|(_, dial)| dial.dearest_rate()).fold(0.0, f64::max))
        };
        let credits = metering.cost(bounds.iter().map(dearest));
        Ok(Bound { credits, units: bounds.iter().map(|(_, most)| most).sum(), metering })
    }

    fn check_options(&self, fields: &Value) -> Result<(), String> {
        let is_on =
            |name: &&str| !(fields[name].is_null() || fields[name] == false || fields[name] == "false");
        if let Some(name) = ["stream", "background"].into_iter().find(is_on) {
            return Err(format!(
                "`{name}: true` cannot be used, since a task's result is one whole reply; take it out"
            ));
        }
        match surcharges_in(fields).find(|name| !self.covers.iter().any(|covered| covered == name)) {
            Some(name) => Err(format!(
                "the payload's `{name}` can cost more than the catalog's rates; take it out, or use an endpoint \
                 whose `usage` has rates that allow for it and says `covers: {name}`"
            )),
            None => Ok(()),
        }
    }

    fn dial(&self, name: &str, rates: &Rates, tiers: &[&Tier]) -> Dial {
        let meter = &self.meters[name];
        let rate_in = |rates: &Rates| {
            *rates.get(name).or_else(|| rates.get(meter.within.as_ref()?)).expect("rates are checked")
        };
        Dial {
            at: meter.at.clone(),
            rate: rate_in(rates),
            within: meter.within.as_ref().and_then(|host| self.meters.keys().position(|name| name == host)),
            is_optional: meter.most.is_empty(),
            is_input: !tiers.is_empty() && self.root(meter).is_by_size(),
            tiers: tiers.iter().map(|tier| (tier.above, rate_in(&tier.rates))).collect(),
        }
    }

    /// Whether the value of that field chooses the rates or a bound.
    pub(crate) fn reads(&self, field: &str) -> bool {
        let bounds = self.meters.values().flat_map(|meter| &meter.most);
        CHOICES.contains(&field) || may_surcharge(field) || bounds.chain(&self.by).any(|name| name == field)
    }

    /// The name in `rates` that the payload goes by.
    fn model_of(&self, fields: &Value) -> Result<&String, String> {
        let advice = "add its rates to the catalog, or run `creditfleet catalog sync` on a price list";
        let Some(by) = &self.by else {
            return self.rates.keys().next().ok_or_else(|| format!("the endpoint has no rates; {advice}"));
        };
        let model = fields[by]
            .as_str()
            .ok_or_else(|| format!("the payload has no `{by}`, which chooses its rates"))?;
        let listed = self.rates.get_key_value(model).or(self.rates.get_key_value(ANY_MODEL));
        listed.map(|(name, _)| name).ok_or_else(|| {
            let nearest = suggest::nearest(model, self.rates.keys().map(String::as_str));
            let hint = nearest.map(|name| format!(" (the nearest that has is `{name}`)")).unwrap_or_default();
            format!("{by} `{}` has no rates{hint}; {advice}", excerpt(model))
        })
    }
}

impl Meter {
    fn most_by_size(&self, name: &str, payload: &str, fields: &Value) -> Result<u64, String> {
        let size = payload.len() as u64 + u64::from(self.plus.unwrap_or(0));
        match (reference_in(fields), self.otherwise) {
            (None, _) => Ok(size),
            (Some(_), Some(most)) => Ok(size.max(most.get().min(MAX_BOUND))),
            (Some(what), None) => Err(format!(
                "the payload has `{}`, so its size does not bound the {name}; give the meter `{name}` in the \
                 catalog a bound for such calls, as in `otherwise: 200000`",
                excerpt(what)
            )),
        }
    }

    /// Where the default stands in, it is added to `sent`.
    fn most_by_fields(&self, fields: &Value, sent: &mut Vec<(String, u64)>) -> Result<u64, String> {
        let first = &self.most[0];
        let most = match (largest(fields, &self.most)?, self.default) {
            (Some(most), _) => most,
            (None, Some(default)) => {
                sent.push((first.clone(), default.get()));
                default.get()
            }
            (None, None) => {
                return Err(format!("the payload needs `{first}`, which bounds what the call can cost"));
            }
        };
        let answers = largest(fields, &CHOICES)?.unwrap_or(1).saturating_mul(prompts_in(fields));
        let all = most.checked_mul(answers).filter(|&all| all <= MAX_BOUND);
        all.ok_or_else(|| format!("`{first}` allows more than {MAX_BOUND} in one call; lower it"))
    }
}

fn largest(fields: &Value, names: &[impl AsRef<str>]) -> Result<Option<u64>, String> {
    names.iter().map(AsRef::as_ref).try_fold(None, |most: Option<u64>, name| match &fields[name] {
        Value::Null => Ok(most),
        value => match value.as_u64().filter(|&count| count > 0) {
            Some(count) => Ok(most.max(Some(count))),
            None => Err(format!(
                "`{name}` is {}, and must be a positive whole number",
                excerpt(&value.to_string())
            )),
        },
    })
}
