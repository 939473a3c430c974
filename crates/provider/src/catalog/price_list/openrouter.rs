//! The reply to OpenRouter's `GET models`, which has the prices of all its models, as a price list.

use serde_json::{Map, Value};

use super::PROVIDER;
use super::listing::{
    AUDIO_INPUT, CACHE_READ, CACHE_WRITE, CACHE_WRITE_1H, INPUT, MAX_INPUT, MAX_OUTPUT, OUTPUT, REASONING,
    REQUEST_FEE,
};
use crate::catalog::when::amount;

/// Each of its prices, and the list's name for that.
const PRICES: [(&str, &str); 8] = [
    ("prompt", INPUT),
    ("completion", OUTPUT),
    ("internal_reasoning", REASONING),
    ("input_cache_read", CACHE_READ),
    ("input_cache_write", CACHE_WRITE),
    ("input_cache_write_1h", CACHE_WRITE_1H),
    ("audio", AUDIO_INPUT),
    ("request", REQUEST_FEE),
];

/// `None` if the reply is something else.
pub(super) fn models(reply: &Map<String, Value>) -> Option<Map<String, Value>> {
    let listed = |model: &Value| {
        let (pricing, context) = (model.get("pricing")?, &model["context_length"]);
        let longest = Some(&model["top_provider"]["max_completion_tokens"]).filter(|most| most.is_number());
        let mut listing = Map::from_iter([
            (PROVIDER.into(), "openrouter".into()),
            (MAX_INPUT.into(), context.clone()),
            (MAX_OUTPUT.into(), longest.unwrap_or(context).clone()),
        ]);
        let long = pricing["overrides"].as_array().into_iter().flatten();
        let long = long.filter_map(|prices| {
            Some((format!("_above_{}_tokens", prices["min_prompt_tokens"].as_u64()?), prices))
        });
        for (size, prices) in long.chain([(String::new(), pricing)]) {
            let price =
                |(own, name): (&str, &str)| Some((format!("{name}{size}"), amount(&prices[own])?.into()));
            listing.extend(PRICES.into_iter().filter_map(price));
        }
        Some((format!("openrouter/{}", model["id"].as_str()?), listing.into()))
    };
    Some(reply.get("data")?.as_array()?.iter().filter_map(listed).collect())
}
