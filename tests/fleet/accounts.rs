//! Several accounts and providers in one fleet.

mod changes;
mod choice;
mod routes;
mod statements;
mod vendor;

use serde_json::{Value, json};

use self::vendor::Vendor;
use crate::support::Fleet;

/// Gives the fleet these providers in place of its sandbox.
fn serve(fleet: &mut Fleet, providers: &[(&str, &Vendor)]) {
    let entries = providers.iter().map(|(name, vendor)| (name.to_string(), vendor.entry(fleet)));
    fleet.configure(json!({"base_url": null, "providers": Value::Object(entries.collect())}));
}

fn cost_of(results: &[Value]) -> f64 {
    (results.iter().filter_map(|result| result["cost"].as_f64()).sum::<f64>() * 1e6).round() / 1e6
}

#[test]
fn what_is_ambiguous_lists_the_choices_and_a_mistake_names_its_line() {
    let fleet = Fleet::new(json!({}));
    let two = "providers:\n  a: { profile: serpbase, key_env: A, per_credit: 1 }\n  \
               b: { profile: serpbase, key_env: B, per_credit: 2 }\n";
    for (more, words) in [
        ("budget: { daily: 20 }", ["line 4", "20 USD"]),
        ("budget: { daily: 20 EUR }", ["line 4", "USD"]),
        ("routes:\n  s:\n    - a:google/search\n    - b:google/serch", ["line 7", "google/search"]),
        ("routes:\n  s: [google/search]", ["line 5", "b:google/search"]),
        ("  c: { profile: serpbase, key_env: C }", ["line 4", "`per_credit`"]),
        ("  c: { profile: serpbase, key_env: A, per_credit: 1 }", ["line 4", "line 2"]),
        ("  serpbas: { key_env: C, per_credit: 1 }", ["line 4", "serpbase"]),
        ("  c: { profile: serpbase, key_evn: C }", ["line 4", "key_env"]),
    ] {
        fleet.write("creditfleet.yaml", &format!("{two}{more}"));
        fleet.cli("check", 2).says(words[0]).says(words[1]);
    }
    fleet.write("creditfleet.yaml", two);
    fleet.tasks("k", 1);
    fleet.cli("run k.jsonl --dry-run", 2).says("a:google/search").says("b:google/search");
}
