//! Models' rates from a price list in the form of LiteLLM's `model_prices_and_context_window.json`.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use creditfleet_model::suggest;
use serde_json::{Map, Value};

use super::Catalog;
use super::usage::{Rates, Tier, Usage};

const PROVIDER: &str = "litellm_provider";
const INPUT: &str = "input_cost_per_token";
const OUTPUT: &str = "output_cost_per_token";
const CACHE_WRITE: &str = "cache_creation_input_token_cost";
const CACHE_WRITE_1H: &str = "cache_creation_input_token_cost_above_1hr";
/// A model with one of these has costs that no meter counts.
const FEES: [&str; 3] = ["input_cost_per_request", "input_cost_per_query", "output_cost_per_query"];

pub struct PriceList(Map<String, Value>);

/// One model in the list.
struct Listing<'a>(&'a Map<String, Value>);

impl PriceList {
    /// `None` if the text is something else.
    pub fn parse(text: &str) -> Option<Self> {
        let models: Map<String, Value> = serde_json::from_str(text).ok()?;
        let is_listing = |model: &Value| model.get(PROVIDER).or(model.get(INPUT)).is_some();
        models.values().any(is_listing).then_some(Self(models))
    }

    pub fn providers(&self) -> BTreeSet<&str> {
        self.0.values().filter_map(|model| model[PROVIDER].as_str()).collect()
    }

    /// Gives the entries that are priced by usage the rates of `provider`'s models, or else of all. Models that the
    /// list lacks keep theirs. It returns the models that it left out because their rates do not cover their cost.
    pub fn fill(&self, catalog: &mut Catalog, provider: Option<&str>) -> Result<BTreeSet<String>, String> {
        if let Some(name) = provider.filter(|name| !self.providers().contains(name)) {
            return Err(suggest::unknown("provider", name, self.providers()));
        }
        let (mut filled, mut left_out) = (0, BTreeSet::new());
        for (_, usage) in catalog.usages_mut().filter(|(_, usage)| usage.by.is_some()) {
            for (model, listing) in self.models(provider, usage.meters.contains_key("output")) {
                let Some((rates, tiers)) = listing.priced(model, usage) else {
                    left_out.insert(model.to_owned());
                    continue;
                };
                usage.rates.insert(model.into(), rates);
                match tiers.is_empty() {
                    true => usage.tiers.remove(model),
                    false => usage.tiers.insert(model.into(), tiers),
                };
                filled += 1;
            }
            usage.check()?;
        }
        match filled {
            0 => Err("this is a list of models' rates, and none of them fits the catalog: it needs an endpoint with \
                      `usage`, `by` and the meters `input` and `output`, as the provider `openai` has"
                .into()),
            _ => Ok(left_out),
        }
    }

    /// By the names that a call to `provider` uses. Of a model that is listed twice, the dearer listing counts.
    fn models(&self, provider: Option<&str>, has_output: bool) -> BTreeMap<&str, Listing<'_>> {
        let mut models = BTreeMap::new();
        for (key, listing) in
            self.0.iter().filter_map(|(key, model)| Some((key, Listing(model.as_object()?))))
        {
            let word = |name| listing.0.get(name).and_then(Value::as_str);
            let fits = match word("mode") {
                None | Some("chat" | "responses" | "completion") => has_output,
                Some(mode) => mode == "embedding" && !has_output,
            };
            let name = provider.and_then(|name| key.strip_prefix(name)?.strip_prefix('/')).unwrap_or(key);
            let cost = |listing: &Listing<'_>| [INPUT, OUTPUT].map(|key| listing.cost(key, 0).unwrap_or(0.0));
            if fits
                && provider.is_none_or(|name| word(PROVIDER) == Some(name))
                && models.get(name).is_none_or(|other| cost(other) < cost(&listing))
            {
                models.insert(name, listing);
            }
        }
        models
    }
}

impl Listing<'_> {
    fn priced(&self, model: &str, usage: &Usage) -> Option<(Rates, Vec<Tier>)> {
        let has_fee = |key: &&str| self.0.get(*key).and_then(Value::as_f64).is_some_and(|fee| fee > 0.0);
        let always_searches = self.0.contains_key("search_context_cost_per_query")
            && ["search", "sonar"].iter().any(|word| model.contains(word));
        if FEES.iter().any(has_fee) || always_searches {
            return None;
        }
        let tiers =
            self.thresholds().into_iter().map(|above| Some(Tier { above, rates: self.rates(usage, above)? }));
        Some((self.rates(usage, 0)?, tiers.collect::<Option<_>>()?))
    }

    /// Where the input is more than `above`. A price of nothing is how the list says that it does not know.
    fn rates(&self, usage: &Usage, above: u64) -> Option<Rates> {
        let cost = |key| self.cost(key, above);
        let dearer = |one: Option<f64>, other: Option<f64>| one.into_iter().chain(other).reduce(f64::max);
        let input = cost(INPUT).filter(|cost| *cost > 0.0)?;
        let counts_hours = usage.meters.contains_key("cache_write_1h");
        let rates = usage.meters.iter().filter_map(|(name, meter)| {
            let or_times =
                |cost: Option<f64>, factor: f64| cost.or(meter.needs_a_rate().then_some(input * factor));
            // Where the list is silent on the cache, the factors are those that Anthropic documents.
            let cost = match name.as_str() {
                "input" => Some(input),
                "output" => cost(OUTPUT).and(dearer(cost(OUTPUT), cost("output_cost_per_reasoning_token"))),
                "cached" => or_times(cost("cache_read_input_token_cost"), 1.0),
                "cache_write" if counts_hours => or_times(cost(CACHE_WRITE), 1.25),
                "cache_write" => or_times(dearer(cost(CACHE_WRITE), cost(CACHE_WRITE_1H)), 2.0),
                "cache_write_1h" => dearer(cost(CACHE_WRITE_1H), Some(input * 2.0)),
                "audio_input" => cost("input_cost_per_audio_token"),
                "audio_output" => cost("output_cost_per_audio_token"),
                _ => None,
            };
            // Rounded to 12 digits, or the product would show the error of binary fractions.
            Some((name.clone(), format!("{:.11e}", cost? * usage.per.get() as f64).parse().ok()?))
        });
        Some(rates.collect()).filter(|rates| usage.check_rates(rates).is_ok())
    }

    /// The most that one token costs where the input is more than `above`.
    fn cost(&self, key: &str, above: u64) -> Option<f64> {
        let has_begun =
            |name: &str| name == key || threshold(name).is_some_and(|(of, at)| of == key && at <= above);
        let named = self.0.iter().filter(|(name, _)| has_begun(name)).map(|(_, cost)| cost);
        let ranged = self.ranges().filter(|(from, _)| *from <= above).map(|(_, range)| &range[key]);
        named.chain(ranged).filter_map(Value::as_f64).reduce(f64::max)
    }

    fn thresholds(&self) -> BTreeSet<u64> {
        let named = self.0.keys().filter_map(|name| Some(threshold(name)?.1));
        named.chain(self.ranges().map(|(from, _)| from)).filter(|&above| above > 0).collect()
    }

    /// The other way in which the list gives tiers. A range with no start counts from the first token.
    fn ranges(&self) -> impl Iterator<Item = (u64, &Value)> {
        let ranges = self.0.get("tiered_pricing").and_then(Value::as_array).into_iter().flatten();
        ranges.map(|range| (range["range"][0].as_f64().unwrap_or(0.0) as u64, range))
    }
}

/// Takes apart a name such as `input_cost_per_token_above_200k_tokens`.
fn threshold(name: &str) -> Option<(&str, u64)> {
    let (key, size) = name.strip_suffix("_tokens")?.rsplit_once("_above_")?;
    let (digits, unit) = size.strip_suffix('k').map_or((size, 1), |digits| (digits, 1000));
    Some((key, digits.parse::<u64>().ok()?.checked_mul(unit)?))
}
