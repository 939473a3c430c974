use creditfleet_model::Credits;

use super::*;
use crate::catalog::Catalog;

const CHAT: &str = "
chat:
  usage:
    per: 1000000
    by: model
    meters:
      input: { at: /usage/in, most: bytes }
      output: { at: /usage/out, most: [max_completion_tokens, max_tokens], default: 300 }
      cached: { at: /usage/cached, within: input }
      written: { at: /usage/written, beside: input }
    rates:
      small: { input: 0.15, output: 0.6, cached: 0.075, written: 0.2 }
";

fn bound_by(catalog: &str, fields: &str) -> Result<Bound, String> {
    let catalog = Catalog::parse(catalog).unwrap();
    assert_eq!(Catalog::parse(&catalog.to_yaml()).unwrap(), catalog);
    let payload = format!("{:100}", format!(r#"{{"model":"small"{fields}}}"#));
    catalog.get("chat").unwrap().usage.as_ref().unwrap().bound(&payload, Credits::ZERO)
}

#[test]
fn the_bound_takes_each_meter_at_its_dearest_rate() {
    let bound = bound_by(CHAT, r#","max_tokens":1000,"n":3"#).unwrap();
    assert_eq!((bound.credits.micros(), bound.units), (20 + 1800, 3100));
    assert_eq!(bound.metering.bounded("{}", bound.credits), None);
}

#[test]
fn a_default_is_sent_under_the_first_name() {
    let bound = bound_by(CHAT, r#","max_tokens":null"#).unwrap();
    assert_eq!(
        bound.metering.bounded(r#"{"a":1}"#, bound.credits).unwrap(),
        r#"{"a":1,"max_completion_tokens":300}"#
    );
}

#[test]
fn the_charge_takes_a_meter_out_of_the_one_that_it_is_within_and_rounds_up() {
    let metering = bound_by(CHAT, "").unwrap().metering;
    let metered = metering.read(r#"{"usage":{"in":21,"cached":8,"written":5,"out":10}}"#).unwrap();
    // 13 × 0.15 + 8 × 0.075 + 5 × 0.2 + 10 × 0.6 is 9.55.
    assert_eq!((metered.credits.micros(), metered.units), (10, 36));
    for body in ["{}", r#"{"usage":{"in":20}}"#, r#"{"usage":{"in":20,"out":-1}}"#, "<html>"] {
        assert_eq!(metering.read(body), None, "{body}");
    }
}

#[test]
fn what_cannot_be_bounded_is_refused() {
    for (fields, named) in [
        (r#","model":"smal""#, "nearest that has is `small`"),
        (r#","stream":true"#, "`stream: true`"),
        (r#","stream":1"#, "`stream: true`"),
        (r#","service_tier":"priority""#, "leave `service_tier` out"),
        (r#","models":["large"]"#, "leave `models` out"),
        (r#","messages":[{"audio":{"id":"a"}}]"#, "`audio`"),
        (r#","max_tokens":-5"#, "positive whole number"),
        (r#","max_tokens":"5""#, "positive whole number"),
        (r#","n":1.5"#, "positive whole number"),
        (r#","max_tokens":1000000000,"n":2"#, "lower it"),
        (r#","messages":[{"content":[{"image_url":{"url":"x"}}]}]"#, "`image`"),
        (r#","messages":[{"content":[{"type":"document"}]}]"#, "`document`"),
        (r#","tools":[{"type":"web_search"}]"#, "`web_search`"),
        (r#","previous_response_id":"r""#, "`previous_response_id` cannot be used"),
    ] {
        let said = bound_by(CHAT, fields).unwrap_err();
        assert!(said.contains(named), "{said}");
    }
    assert!(bound_by(CHAT, r#","tools":[{"type":"function","parameters":{"file_id":{}}}]"#).is_ok());
    assert!(bound_by(CHAT, r#","service_tier":"flex","stream":false"#).is_ok());
    assert!(bound_by(&format!("{CHAT}    covers: service_tier"), r#","service_tier":"priority""#).is_ok());
    assert!(
        bound_by(CHAT, r#","messages":[{"content":[{"type":"tool_use","input":{"file_id":"a"}}]}]"#).is_ok()
    );
    assert!(
        bound_by(CHAT, r#","messages":[{"content":[{"type":"document","source":{"type":"text"}}]}]"#).is_ok()
    );
    let bounded = CHAT.replace("most: bytes", "most: bytes, otherwise: 5000");
    assert_eq!(bound_by(&bounded, r#","previous_response_id":"r""#).unwrap().credits.micros(), 1000 + 180);
}

#[test]
fn a_catalog_that_could_price_too_low_is_refused() {
    for (right, wrong, named) in [
        ("output: 0.6, ", "", "`output` has no rate"),
        ("cached: 0.075", "cachd: 0.075", "did you mean `cached`"),
        (", within: input", "", "exactly one of"),
        ("beside: input", "beside: cached", "a meter that has `most`"),
        ("beside: input", "within: written", "a meter that has `most`"),
        (
            "    rates:",
            "    tiers: { small: [{ above: 5, rates: { input: 1 } }] }\n    rates:",
            "`output` has no rate",
        ),
    ] {
        let said = Catalog::parse(&CHAT.replace(right, wrong)).unwrap_err().to_string();
        assert!(said.contains(named), "{said}");
    }
}

#[test]
fn each_of_several_prompts_may_use_the_bound() {
    assert_eq!(bound_by(CHAT, r#","prompt":["a","b"],"n":2"#).unwrap().units, 100 + 4 * 300);
    assert_eq!(bound_by(CHAT, r#","prompt":[7,8,9]"#).unwrap().units, 100 + 300);
}

#[test]
fn a_figure_too_large_to_be_within_another_counts_beside_it() {
    let metering = bound_by(CHAT, "").unwrap().metering;
    assert_eq!(metering.read(r#"{"usage":{"in":5,"cached":40,"out":0}}"#).unwrap().units, 45);
}

#[test]
fn a_tier_is_reserved_for_if_it_can_be_reached_and_charged_if_it_was() {
    let tiered = |above| {
        let rates = "{ input: 10, output: 20, cached: 1, written: 10 }";
        bound_by(&format!("{CHAT}    tiers: {{ small: [{{ above: {above}, rates: {rates} }}] }}"), "")
            .unwrap()
    };
    assert_eq!(tiered(100).credits, bound_by(CHAT, "").unwrap().credits);
    let Bound { credits, metering, .. } = tiered(50);
    assert_eq!(credits.micros(), 100 * 10 + 300 * 20);
    let charge = |written: u32| {
        let body = format!(r#"{{"usage":{{"in":40,"cached":20,"written":{written},"out":10}}}}"#);
        metering.read(&body).unwrap().credits.micros()
    };
    assert_eq!((charge(10), charge(11)), (13, 200 + 20 + 110 + 200));
}

#[test]
fn an_open_limit_is_the_models_own_and_is_lowered_to_what_is_reserved() {
    let known =
        format!("{CHAT}    limits: {{ small: {{ output: 9000 }} }}\n    cut_off: {{ /all/*/why: long }}");
    let Bound { credits, least, units, may_use_more, metering, .. } = bound_by(&known, r#","n":2"#).unwrap();
    assert_eq!((credits.micros(), units, may_use_more), (20 + 10_800, 100, true));
    assert_eq!(metering.bounded("{}", credits), None);
    let sent = |reserved| metering.bounded("{}", reserved).unwrap();
    assert_eq!(sent(Credits::from_micros(1221)), r#"{"max_completion_tokens":1000}"#);
    assert_eq!(sent(least.unwrap()), r#"{"max_completion_tokens":256}"#);

    let cut = r#"{"all":[{"why":"done"},{"why":"long"}]}"#;
    assert!(matches!(metering.cut(cut, credits), Some(Cut::Short(_))));
    assert_eq!(metering.cut(r#"{"all":[{"why":"done","text":"long"}]}"#, credits), None);
    assert_eq!(
        bound_by(&known, r#","max_tokens":5"#).unwrap().metering.cut(cut, credits),
        Some(Cut::AsAsked)
    );
}

#[test]
fn the_meters_that_an_older_task_carries_are_still_read() {
    let stored = r#"{"per":1000000,"fee":0,"sent":[["max_tokens",4096]],"dials":[
        {"at":"/in","rate":2.0,"within":null,"is_optional":false,"is_input":true,"tiers":[[50,4.0]]}]}"#;
    let metering: Metering = serde_json::from_str(stored).unwrap();
    assert_eq!(metering.bounded("{}", Credits::ZERO).unwrap(), r#"{"max_tokens":4096}"#);
    assert_eq!(metering.read(r#"{"in":60}"#).unwrap().credits.micros(), 240);
}
