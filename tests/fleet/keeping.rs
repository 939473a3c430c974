//! What is kept, for how long, and erasing it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use creditfleet_sandbox::Options;
use creditfleet_testkit::wait_for;
use serde_json::json;

use crate::steps::write_leads;
use crate::support::{Fleet, having};

fn files_that_hold(folder: &Path, text: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let holds = |path: &PathBuf| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(text);
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_that_hold(&path, text)
            } else {
                Vec::from_iter(Some(path).filter(holds))
            }
        })
        .collect()
}

#[test]
fn a_purged_client_is_in_none_of_a_running_fleets_files() {
    let fleet = Fleet::new(json!({"budget": {"by_tag": {"client": {"acme": {"daily": 12}}}}}));
    let serve = fleet.spawn("serve");
    serve.until_logged("leading");
    fleet.write_tasks("mixed", 20, |number| {
        let client = ["acme", "beta"][number % 2];
        let secret = format!("{client}-secret-{number}");
        json!({"id": secret, "endpoint": "google/search", "payload": {"q": secret}, "tags": {"client": client, "note": secret}, "kept": {"Note": secret}})
    });
    fleet.cli("submit mixed.jsonl --job mixed --wait", 0);
    fleet.write(".creditfleet/ledger.db.format-2", "acme-secret");

    fleet.cli("purge", 2);
    fleet
        .cli("purge --tag client=acme", 0)
        .says("would erase")
        .says("10 results and 10 attempts")
        .says("format-2");
    assert_eq!(having(&fleet.results("mixed"), "reason", "purged").len(), 0);
    fleet.cli("purge --tag client=ACME --yes", 0);
    assert_eq!(files_that_hold(&fleet.path(".creditfleet"), "acme-secret"), [] as [PathBuf; 0]);
    let results = fleet.results("mixed");
    assert_eq!(
        (
            having(&results, "reason", "purged").len(),
            results.iter().filter(|row| row["body"].is_object()).count()
        ),
        (10, 10)
    );
    fleet.cli("submit mixed.jsonl --job again", 3).says("10 of its daily allowance of 12 are spent");

    fleet.cli("cancel again", 0);
    fleet.until("the job to end", |status| status["queue"]["open_jobs"] == 0);
    fleet.cli("purge --older-than 1h --yes", 0).says("No task matches");
    fleet.cli("purge --job again --yes", 0);
    fleet.cli("purge --older-than 0s --yes", 0);
    assert_eq!(files_that_hold(&fleet.path(".creditfleet"), "-secret"), [] as [PathBuf; 0]);
    fleet.until("the books to stay", |status| status["ledger"]["confirmed"] == 20);
}

#[test]
fn a_purge_leaves_nothing_of_steps_or_of_their_batches() {
    let fleet = Fleet::against(
        Options { ticket_wait: Duration::ZERO, ..Options::default() },
        json!({"provider": "sandbox"}),
    );
    write_leads(&fleet);
    fleet.write("towns.csv", "Town,Owner\nSecretham,Secretson\n,Secretson\n");
    fleet.cli(
        "run towns.csv --steps leads.yaml --queued --keep --reuse 1h --set tag.client=acme --job leads",
        0,
    );
    assert!(
        fleet.sandbox.books().batches > 0
            && !files_that_hold(&fleet.path(".creditfleet"), "Secret").is_empty()
    );
    fleet.cli("purge --tag client=acme --yes", 0);
    for text in ["Secret", "secret", "acme"] {
        assert_eq!(files_that_hold(&fleet.path(".creditfleet"), text), [] as [PathBuf; 0], "{text}");
    }
    fleet.cli("report --by month --csv", 0).says(&format!(",{},", fleet.sandbox.books().billed));
}

#[test]
fn old_replies_are_packed_and_only_retain_drops_them() {
    let (mut fleet, redis) = Fleet::shared(json!({}));
    fleet.tasks("k", 5);
    fleet.cli("run k.jsonl --job k", 0);
    let (due, ledger) =
        (fleet.results("k"), rusqlite::Connection::open(fleet.path(".creditfleet/ledger.db")).unwrap());
    ledger.execute("UPDATE bodies SET finished_at_ms = finished_at_ms - 400 * 86400000", []).unwrap();
    let _coordinator = fleet.start(0);
    wait_for("the packs", || ledger.query_row("SELECT COUNT(*) FROM bodies", [], |row| row.get(0)) == Ok(0));
    assert_eq!(fleet.results("k"), due);

    fleet.configure(json!({"results": {"retain": "1s"}}));
    let mut connection = redis::Client::open(redis.url()).unwrap().get_connection().unwrap();
    wait_for("Redis to drop them", || {
        redis::cmd("XLEN").arg("cf:{default}:results").query(&mut connection) == Ok(0)
    });
    wait_for("SQL to drop them", || having(&fleet.results("k"), "reason", "gone").len() == 5);
    fleet.cli("results k --rows /organic --csv", 0).says("succeeded,gone,").says("no longer kept");
}
