use serde_json::json;

use super::*;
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
        "by-the-call": model("openai", 1e-6, json!({"input_cost_per_request": 0.005})),
        "negative": model("openai", 1e-6, json!({OUTPUT: -1})),
        "long": model("anthropic", 3e-6, long),
        "other/ranged": ranges,
    });
    PriceList::parse(&models.to_string()).unwrap()
}

fn filled(profile: &str, provider: Option<&str>, endpoint: &str) -> (Usage, BTreeSet<String>) {
    let mut catalog = Profile::builtin(profile).unwrap().catalog.clone();
    let left_out = list().fill(&mut catalog, provider).unwrap();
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
