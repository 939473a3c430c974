use creditfleet_model::Credits;
use serde_json::json;

use super::*;
use crate::catalog::usage::{Bound, Usage};
use crate::profile::Profile;

fn list() -> PriceList {
    let model = |provider: &str, input: f64, more: Value| {
        let mut model = json!({PROVIDER: provider, "mode": "chat", INPUT: input, OUTPUT: input * 4.0});
        model.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        model
    };
    let long = json!({
        "cache_read_input_token_cost": 3e-7,
        "input_cost_per_token_above_200k_tokens": 6e-6,
        "output_cost_per_token_above_200k_tokens": 2.25e-5,
        "input_cost_per_token_above_200k_tokens_priority": 1e-3,
    });
    let ranges = json!({PROVIDER: "other", "tiered_pricing": [
        {"range": [0, 32000.0], INPUT: 1e-6, OUTPUT: 5e-6},
        {"range": [32000.0, 128000.0], INPUT: 2e-6, OUTPUT: 9e-6},
    ]});
    let models = json!({
        "sample_spec": {PROVIDER: "one of the providers", INPUT: 0.0, "mode": "one of the modes"},
        "small": model("openai", 1.5e-7, json!({"cache_read_input_token_cost": 7.5e-8})),
        "openai/small": model("openai", 1e-7, json!({})),
        "vectors": model("openai", 2e-8, json!({"mode": "embedding"})),
        "painter": model("openai", 5e-6, json!({"mode": "image_generation"})),
        "unknown": model("openai", 0.0, json!({})),
        "by-the-call": model("openai", 1e-6, json!({"input_cost_per_query": 0.005})),
        "negative": model("openai", 1e-6, json!({OUTPUT: -1})),
        "long": model("anthropic", 3e-6, long),
        "other/ranged": ranges,
    });
    PriceList::parse(&models.to_string()).unwrap()
}

fn filled(profile: &str, provider: Option<&str>, endpoint: &str) -> (Usage, BTreeSet<String>) {
    let mut catalog = Profile::builtin(profile).unwrap().catalog.clone();
    let left_out = list().fill(&mut catalog, provider).unwrap().left_out;
    assert_eq!(Catalog::parse(&catalog.to_yaml()).unwrap(), catalog);
    (catalog.get(endpoint).unwrap().usage.as_ref().unwrap().clone(), left_out)
}

#[test]
fn each_endpoint_gets_the_models_of_its_kind_whose_rates_cover_their_cost() {
    let (chat, left_out) = filled("openai", Some("openai"), "chat/completions");
    assert_eq!(json!(chat.rates), json!({"small": {"cached": 0.075, "input": 0.15, "output": 0.6}}));
    assert_eq!(json!(left_out), json!(["by-the-call", "negative", "unknown"]));
    let (embeddings, _) = filled("openai", Some("openai"), "embeddings");
    assert_eq!(json!(embeddings.rates), json!({"vectors": {"input": 0.02}}));
    assert!(filled("openai", None, "chat/completions").0.rates.contains_key("other/ranged"));
}

#[test]
fn both_forms_of_tier_are_kept() {
    let (messages, _) = filled("anthropic", Some("anthropic"), "messages");
    let rates =
        json!({"input": 6.0, "output": 22.5, "cached": 0.3, "cache_write": 7.5, "cache_write_1h": 12.0});
    assert_eq!(json!(messages.tiers), json!({"long": [{"above": 200_000, "rates": rates}]}));
    assert_eq!(messages.rates["long"]["cache_write"], 3.75);

    let (chat, _) = filled("openai", Some("other"), "chat/completions");
    assert_eq!(json!(chat.rates), json!({"ranged": {"input": 1.0, "output": 5.0}}));
    assert_eq!(
        json!(chat.tiers["ranged"]),
        json!([{"above": 32_000, "rates": {"input": 2.0, "output": 9.0}}])
    );
}

#[test]
fn a_list_that_does_not_fit_is_refused() {
    assert!(PriceList::parse(r#"{"search": {"price": 1}}"#).is_none());
    let mut catalog = Profile::builtin("serper").unwrap().catalog.clone();
    assert!(list().fill(&mut catalog, None).unwrap_err().contains("needs an endpoint with `usage`"));
    assert!(list().fill(&mut catalog, Some("opnai")).unwrap_err().contains("did you mean `openai`"));
}

/// A token of input costs a millionth, and one of output ten.
fn listing(more: Value) -> Value {
    let mut model = json!({INPUT: 1e-6, OUTPUT: 1e-5, "max_input_tokens": 10_000, "max_output_tokens": 1000});
    model.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    model
}

fn sync(catalog: &mut Catalog, list: &Value) -> Exceptions {
    let exceptions = PriceList::parse(&list.to_string()).unwrap().fill(catalog, None).unwrap();
    *catalog = Catalog::parse(&catalog.to_yaml()).unwrap();
    exceptions
}

fn synced(profile: &str, list: Value) -> Catalog {
    let mut catalog = Profile::builtin(profile).unwrap().catalog;
    sync(&mut catalog, &list);
    catalog
}

fn bound(catalog: &Catalog, endpoint: &str, payload: &Value) -> Result<Bound, String> {
    catalog.get(endpoint).unwrap().usage.as_ref().unwrap().bound(&payload.to_string(), Credits::ZERO)
}

fn charge(bound: &Bound, reply: Value) -> i64 {
    bound.metering.read(&reply.to_string()).unwrap().credits.micros()
}

#[test]
fn a_sync_replaces_only_what_a_sync_wrote() {
    let list = |input: f64| json!({"edited": listing(json!({INPUT: input})), "left": listing(json!({INPUT: input}))});
    let mut catalog = synced("openai", list(1e-6));
    let (_, usage) = catalog.usages_mut().next().unwrap();
    usage.rates.get_mut("edited").unwrap().insert("input".into(), 0.5);
    usage.limits.get_mut("left").unwrap().insert("output".into(), 7.try_into().unwrap());
    for input in [2.0, 3.0] {
        assert_eq!(json!(sync(&mut catalog, &list(input / 1e6)).kept), json!(["edited", "left"]));
        let (_, usage) = catalog.usages().next().unwrap();
        assert_eq!((usage.rates["edited"]["input"], usage.rates["left"]["input"]), (0.5, input));
        assert_eq!(usage.limits["left"]["output"].get(), 7);
    }
}

#[test]
fn an_older_catalog_gains_what_its_profile_has_learned_and_then_the_lists_tiers() {
    let older =
        "responses: { usage: { per: 1000000, by: model, rates: { m: { input: 1, output: 10 } }, meters: {
        input: { at: /usage/input_tokens, most: bytes, otherwise: 5000 },
        output: { at: /usage/output_tokens, most: max_output_tokens, default: 4096 } } } }";
    let mut catalog = Catalog::parse(older).unwrap();
    catalog.inherit(&Profile::builtin("openai").unwrap().catalog);
    let payload = json!({"model": "m", "tools": [{"type": "web_search"}]});
    let searches =
        json!([{"type": "web_search_call"}, {"type": "web_search_call", "action": {"type": "open_page"}}]);
    let usage = json!({"input_tokens": 10, "output_tokens": 1, "total_tokens": 20});
    let reply = json!({"service_tier": "priority", "output": searches, "usage": usage});
    let before = bound(&catalog, "responses", &payload).unwrap();
    let sent = before.metering.bounded("{}", before.credits).unwrap();
    assert_eq!(sent, r#"{"max_tool_calls":10,"max_output_tokens":4096}"#);
    assert_eq!(charge(&before, reply.clone()), 110 + 10_000);
    assert!(
        bound(&catalog, "responses", &json!({"model": "m", "tools": [{"type": "image_generation"}]}))
            .is_err()
    );

    let priority = json!({"input_cost_per_token_priority": 2e-6, "output_cost_per_token_priority": 3e-5});
    assert!(sync(&mut catalog, &json!({"m": listing(priority)})).kept.is_empty());
    assert_eq!(charge(&bound(&catalog, "responses", &payload).unwrap(), reply), 320 + 10_000);
}

#[test]
fn aliases_fine_tunes_regions_and_models_that_always_search_are_priced() {
    let searching = json!({"search_context_cost_per_query": {"search_context_size_low": 0.025}});
    let mut catalog = synced(
        "openai",
        json!({
            "m": listing(json!({"regional_processing_uplift_multiplier_eu": 1.1})), "latest": {"alias_of": "m"},
            "ft:m": listing(json!({INPUT: 3e-6})), "m-search": listing(searching),
        }),
    );
    let cost = |catalog: &Catalog, model: &str| {
        let bound = bound(catalog, "chat/completions", &json!({"model": model})).unwrap();
        charge(&bound, json!({"usage": {"prompt_tokens": 100, "completion_tokens": 0}}))
    };
    assert_eq!(
        ["latest", "ft:m:acme::7f", "m-search"].map(|model| cost(&catalog, model)),
        [100, 300, 25_100]
    );
    catalog.call_at("https://eu.api.openai.com/v1");
    assert_eq!(cost(&catalog, "m"), 110);
}

#[test]
fn anthropic_is_sent_its_bounds_and_booked_for_every_model_call() {
    let catalog = synced("anthropic", json!({"m": listing(json!({"provider_specific_entry": {"fast": 2}}))}));
    let payload = json!({"model": "m", "tools": [{"name": "own"}, {"type": "web_fetch_20250910"}]});
    let fetching = bound(&catalog, "messages", &payload).unwrap();
    let sent: Value =
        fetching.metering.bounded(&payload.to_string(), fetching.credits).unwrap().parse().unwrap();
    assert_eq!((&sent["tools"][1]["max_uses"], &sent["max_tokens"]), (&json!(10), &json!(1000)));
    let parts = json!([{"type": "compaction", "input_tokens": 900, "output_tokens": 50}, {"input_tokens": 100, "output_tokens": 10}]);
    let usage = json!({"input_tokens": 100, "output_tokens": 10, "iterations": parts, "speed": "fast"});
    assert_eq!(charge(&fetching, json!({"usage": usage})), 2 * 1600);

    let image = json!({"type": "image", "source": {"type": "base64", "data": "A".repeat(500_000)}});
    let pictured = bound(
        &catalog,
        "messages",
        &json!({"model": "m", "max_tokens": 1, "messages": [{"content": [image]}]}),
    );
    assert!((6000..6200).contains(&pictured.unwrap().credits.micros()));
    let refused =
        bound(&catalog, "messages", &json!({"model": "m", "tools": [{"type": "code_execution_20250825"}]}));
    assert!(refused.unwrap_err().contains("nothing bounds what `code_execution_20250825` can cost"));
}

#[test]
fn openrouter_is_synced_from_its_own_list_and_told_the_highest_price() {
    let model = json!({
        "id": "lab/m", "context_length": 8000, "top_provider": {"max_completion_tokens": 100},
        "pricing": {"prompt": "0.000001", "completion": "0.00001", "request": "0"},
    });
    let catalog = synced("openrouter", json!({"data": [model]}));
    let plain = bound(&catalog, "chat/completions", &json!({"model": "openrouter/lab/m"})).unwrap();
    let sent = plain.metering.bounded(r#"{"provider":{"sort":"latency"}}"#, plain.credits).unwrap();
    assert_eq!(sent, r#"{"provider":{"sort":"latency","max_price":{"prompt":1.0,"completion":10.0}}}"#);
    let dearer = json!({"model": "openrouter/lab/m", "provider": {"max_price": {"completion": 30}}});
    let more = bound(&catalog, "chat/completions", &dearer).unwrap().credits - plain.credits;
    assert!((2000..2100).contains(&more.micros()));
}
