//! A month's statement over several accounts.

use creditfleet_sandbox::Options;
use creditfleet_testkit::{Postgres, wait_for};
use serde_json::{Value, json};

use super::{Vendor, cost_of, serve};
use crate::support::{Fleet, balance, having};

#[test]
fn each_accounts_rows_add_up_to_its_invoice_on_postgres() {
    let postgres = Postgres::start();
    let (mut fleet, _redis) = Fleet::shared(json!({"database": postgres.url()}));
    let silent = |credits| Options { null_share: 0.3, ..balance(credits) };
    let search = Vendor::new(&fleet, [("cheap", 0.001, silent(20)), ("dear", 0.002, silent(1000))]);
    let models = Vendor::new(&fleet, [("ai", 1.0, balance(1000))]);
    serve(&mut fleet, &[("search", &search), ("models", &models)]);
    let _processes = fleet.start(1);
    fleet.write_tasks("k", 60, |number| {
        let (text, model) = (format!("tea {number}"), ["small-1", "large-1"][number / 3 % 2]);
        let question =
            json!({"model": model, "max_tokens": 20, "messages": [{"role": "user", "content": text}]});
        let tags = json!({"client": format!("c{}", number % 2)});
        match number % 3 {
            0 => json!({"endpoint": "models:chat/completions", "payload": question, "tags": tags}),
            _ => json!({"endpoint": "search:google/search", "payload": {"q": text}, "tags": tags}),
        }
    });
    fleet.cli("submit k.jsonl --job k --wait", 0);
    search.audit(&fleet);

    let statement = |by: &str| -> Vec<Value> {
        let command = format!("report --month {} --json {by}", jiff::Timestamp::now().strftime("%Y-%m"));
        serde_json::from_str(&fleet.cli(&command, 0).out).unwrap()
    };
    let billed =
        [("cheap", search.billed("cheap")), ("dear", search.billed("dear")), ("ai", models.billed("ai"))];
    wait_for("the invoices", || {
        let rows = statement("--by account");
        billed.iter().all(|(account, credits)| having(&rows, "account", account)[0]["credits"] == *credits)
    });
    let money = billed[0].1 * 0.001 + billed[1].1 * 0.002 + billed[2].1;
    for by in
        ["", "--by provider", "--by month", "--by model", "--by tag:client --by account", "--by job --by day"]
    {
        assert!((cost_of(&statement(by)) - money).abs() < 1e-6, "{by}: {:?}", statement(by));
    }
    assert_eq!(statement("--by month")[0]["credits"], Value::Null);
    let by_model = statement("--by model");
    assert_eq!(["small-1", "large-1"].map(|model| &having(&by_model, "model", model)[0]["calls"]), [10, 10]);
}
