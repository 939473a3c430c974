//! From an export to a scheduled report, with `serve` alone.

use std::fs;

use creditfleet_testkit::wait_for;
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Fleet, slow};

fn reports(fleet: &Fleet) -> Vec<String> {
    let files = fs::read_dir(fleet.path("out")).into_iter().flatten().map(|file| file.unwrap().path());
    let whole = files.filter(|path| path.extension().is_some_and(|ending| ending == "csv"));
    whole.map(|path| fs::read_to_string(path).unwrap()).collect()
}

#[test]
fn serve_writes_a_rank_report_and_other_commands_find_it() {
    let fleet = Fleet::new(json!({
        "money": {"per_credit": 0.5, "currency": "EUR"},
        "budget": {"by_tag": {"client": {"*": {"monthly": 1000}}}},
        "schedules": {"acme": {
            "cron": "*/2 * * * * *", "file": "acme.csv", "endpoint": "google/search", "map": {"Top queries": "q"},
            "set": {"tag.client": "Acme"}, "pages": 2, "until": "/link host nowhere.test", "ranks": true,
            "columns": ["q", "position", "stopped", "pages"], "output": "out/{job}.csv",
        }},
    }));
    fleet.write("acme.csv", "Top queries,Clicks\ntea,10\n,10\n");
    let serve = fleet.spawn("serve");
    wait_for("a report", || !reports(&fleet).is_empty());
    assert_eq!(reports(&fleet)[0], "\u{feff}q,position,stopped,pages\r\ntea,,pages,2\r\n");
    assert!(
        fleet.results("--series acme --ranks --tag client=ACME")[0]["job"]
            .as_str()
            .unwrap()
            .starts_with("acme-")
    );

    fleet.write("more.csv", "q,tag.client\na,Beta\nb,BETA\n");
    fleet.cli("submit more.csv --endpoint google/search --wait", 0);
    fleet.cli("run more.csv --endpoint google/search", 0);
    fleet.cli("serve", 1).says("already");
    fleet.cli("report --by tag:client --csv", 0).says("client,calls,credits,EUR,").says("\nbeta,4,4,2.00,");
    serve.signal(Signal::TERM);
    serve.exits(0);
}

#[test]
fn the_next_leader_writes_the_report_of_a_run_that_outlived_its_coordinator() {
    let (mut fleet, _redis) = Fleet::shared(slow());
    let schedule =
        json!({"cron": "* * * * * *", "file": "k.jsonl", "output": "out/{job}.csv", "columns": "id"});
    fleet.tasks("k", 40);
    fleet.configure(json!({"schedules": {"k": schedule}}));
    let first = fleet.start(0);
    fleet.until("a run", |status| status["budget"]["reserved"] == 40);
    drop(first);
    let yearly = json!({"cron": "@yearly", "file": "k.jsonl", "output": "out/{job}.csv", "columns": "id"});
    fleet.configure(json!({"schedules": {"k": yearly}}));
    let _second = fleet.start(1);
    wait_for("the report", || !reports(&fleet).is_empty());
    assert_eq!(reports(&fleet)[0].lines().count(), 41);
}

#[test]
fn what_matches_nothing_says_so_with_the_nearest() {
    let fleet = Fleet::new(json!({}));
    fleet.tasks("k", 3);
    fleet.cli("run k.jsonl -o out.parquet", 2).says(".xlsx");
    fleet.cli("run k.jsonl --ranks -o out.csv", 2).says("--rank example.com");
    assert_eq!(fleet.sandbox.books().served, 0);
    fleet.cli("run k.jsonl --rows /organik -o out.csv", 0).says("did you mean `/organic`?");
    fleet.cli("results --rows /organik -o none.csv", 2).says("did you mean `/organic`?");
    fleet.cli("results --rows /organic -o out.csv", 0).says("Wrote 30 rows from 3 results");
    fleet.cli("results --tag clint=c1", 2).says("did you mean `client=c1`?");
    fleet.cli("report --by tag:clint", 2).says("`--by tag:client`");
    assert!(!fleet.path("none.csv").exists());
}

#[test]
fn a_killed_run_leaves_no_draft() {
    let fleet = Fleet::new(slow());
    fleet.tasks("k", 400);
    fs::create_dir(fleet.path("out")).unwrap();
    let run = fleet.spawn("run k.jsonl -o out/k.csv");
    fleet.until_served(1);
    drop(run);
    assert_eq!(fs::read_dir(fleet.path("out")).unwrap().count(), 0);
}
