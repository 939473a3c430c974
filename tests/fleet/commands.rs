//! The smaller commands.

use std::io::{Read, Write};
use std::process::Stdio;
use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_sandbox::Options;
use creditfleet_testkit::{free_port, wait_for};
use serde_json::{Value, json};

use crate::support::Fleet;

#[test]
fn init_writes_a_config_and_keeps_one_that_is_there() {
    let fleet = Fleet::new(json!({}));
    fleet.cli("init", 2).says("--force");
    fleet.cli("init --force --provider serpr", 2).says("serper");
    fleet.cli("init --force --provider serper --rps 20", 0);
    assert!(fleet.read("creditfleet.yaml").contains("requests_per_second: 19 "));
    fleet.cli("catalog show", 0).says("search");
}

#[test]
fn check_names_each_fault_and_spends_nothing() {
    let (mut fleet, redis) = Fleet::shared(json!({}));
    redis.ask::<()>("CONFIG SET maxmemory-policy allkeys-lru maxmemory 100mb");
    fleet.cli("check", 0).says("key: accepted").says("allkeys-lru").says("appendonly");
    fleet.launch(fleet.command("check").env("CREDITFLEET_API_KEY", "old")).exits(1).says("FAILED   key");
    fleet.configure(json!({"redis": format!("redis://:hunter2@127.0.0.1:{}", free_port())}));
    assert!(!fleet.cli("check", 1).says("FAILED   Redis").out.contains("hunter2"));
    assert_eq!(fleet.sandbox.books().calls, 0);
}

#[test]
fn pause_holds_every_call_until_resume() {
    let (fleet, _redis) = Fleet::shared(json!({}));
    let _processes = fleet.start(1);
    fleet.tasks("ranks", 10);
    fleet.cli("pause --reason lunch", 0);
    fleet.cli("submit ranks.jsonl --job ranks", 0);
    fleet.tasks("other", 25);
    fleet.cli("submit other.jsonl --job ranks", 0).says("None were added");
    fleet.cli("status", 0).says("paused: lunch").says("10 waiting");
    fleet.cli("health worker", 0);
    assert_eq!(fleet.sandbox.books().calls, 0);
    fleet.cli("resume", 0);
    fleet.audit("ranks", 10);
    fleet.cli("status ranks", 0).says("Job ranks is finished");
    fleet.cli("status rank", 2).says("ranks");
    assert_eq!(fleet.results("ranks --tag client=c1").len(), 3);
}

#[test]
fn submit_sends_nothing_without_a_coordinator() {
    let (fleet, redis) = Fleet::shared(json!({}));
    fleet.tasks("ranks", 3);
    fleet.cli("submit ranks.jsonl", 1).says("nothing was sent");
    assert_eq!(redis.ask::<u64>("XLEN cf:{default}:inbox"), 0);
}

#[test]
fn output_into_a_closed_pipe_is_quiet() {
    let fleet = Fleet::new(json!({}));
    fleet.tasks("ranks", 5);
    fleet.cli("run ranks.jsonl --job ranks", 0);
    let commands = [
        "results ranks",
        "results --csv",
        "report",
        "report --csv",
        "status",
        "status --json",
        "completions zsh",
        "--help",
    ];
    for arguments in commands {
        let (_, closed) = std::io::pipe().unwrap();
        let done = fleet.command(arguments).stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert!(done.status.success() && done.stderr.is_empty(), "{arguments}: {done:?}");
    }
}

#[test]
fn a_synced_catalog_reaches_a_running_fleet() {
    let (mut fleet, redis) = Fleet::shared(json!({"catalog": "prices.yaml"}));
    fleet.write("prices.yaml", "google/search: 1\ngoogle/images: 2\n");
    let _processes = fleet.start(1);
    fleet.write("hostile.yaml", "google/search: {price: 1, path: '//example.com/x'}\n");
    fleet.cli("catalog sync hostile.yaml", 2).says("line 1");

    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sync = fleet.spawn(&format!("catalog sync http://{}/prices.json", server.local_addr().unwrap()));
    let (mut asked, body) = (server.accept().unwrap().0, r#"{"google/search": 2, "google/news": 1}"#);
    assert!(asked.read(&mut [0; 4096]).unwrap() > 0);
    write!(asked, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    sync.exits(0).says("price 1 -> 2").says("added, at 1").says("removed");

    wait_for("the new endpoint", || redis.ask("EXISTS cf:{default}:endpoint:google/news"));
    fleet.configure(json!({"limits": {"credits_per_second": 77}}));
    fleet.until("the new ceiling", |status| status["rate"]["ceiling"] == 77.0);
    fleet.write("words.txt", "coffee\n");
    fleet.cli("submit words.txt --endpoint google/news --wait", 0);
}

#[test]
fn sync_gives_a_config_its_first_catalog() {
    let fleet = Fleet::new(json!({}));
    fleet.cli("init --force", 0);
    fleet.write("new.yaml", "google/search: 7\n");
    fleet.cli("catalog sync new.yaml --dry-run", 0).says("price 1 -> 7");
    assert!(!fleet.path("catalog.yaml").exists());
    fleet.cli("catalog sync new.yaml", 0);
    let listed: Value = serde_json::from_str(&fleet.cli("catalog show --json", 0).out).unwrap();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["price"]), (1, &json!(7)));
}

#[test]
fn a_probe_finds_a_limit_and_its_spending_is_booked() {
    let options =
        Options { concurrency_limit: Some(5), latency: Duration::from_millis(800), ..Options::default() };
    let fleet = Fleet::against(options, json!({}));
    let done = fleet.cli(r#"probe --endpoint google/search --payload {"q":"x"} --max-credits 50 --json"#, 0);
    let (found, billed): (Value, _) =
        (serde_json::from_str(&done.out).unwrap(), fleet.sandbox.books().billed);
    assert_eq!((&found["suggested"]["concurrency"], &found["credits_spent"]), (&json!(4), &json!(billed)));
    assert!(billed <= Credits::whole(50));
    fleet.cli("report --by job --csv", 0).says(&format!("probe,{billed},{billed},"));
}

#[test]
fn a_probe_stays_within_its_credits_when_calls_cost_more_than_listed() {
    let fleet = Fleet::new(json!({}));
    fleet.sandbox.set_price("google/search", Credits::whole(5));
    fleet
        .cli(r#"probe --endpoint google/search --payload {"q":"x"} --max-credits 32"#, 0)
        .says("--max-credits");
    assert!(fleet.sandbox.books().billed <= Credits::whole(32));
}
