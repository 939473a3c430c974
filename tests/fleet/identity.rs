//! Only the fleet's own processes answer, and yesterday's run is not today's.

use std::process::Command;
use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_sandbox::{Canned, Options, Sandbox};
use creditfleet_testkit::{Postgres, Redis, wait_for};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::support::{Fleet, KEY, Process, having, json_lines, runs_that_ended, slow};

fn base_url(fleet: &Fleet) -> String {
    let config: Value = serde_json::from_str(&fleet.read("creditfleet.yaml")).unwrap();
    config["base_url"].as_str().unwrap().into()
}

/// A command in `fleet`'s folder that calls `other`'s sandbox.
pub fn rehearsing(fleet: &Fleet, other: &Fleet, arguments: &str) -> Command {
    let mut command = fleet.command(arguments);
    command.env("CREDITFLEET_BASE_URL", base_url(other));
    command
}

#[track_caller]
fn stop(process: Process, code: i32) {
    process.signal(Signal::TERM);
    process.exits(code);
}

/// Stops a `run` after a few more answers.
#[track_caller]
fn interrupt(fleet: &Fleet, command: &mut Command) {
    let (served, run) = (fleet.sandbox.books().served, fleet.launch(command));
    fleet.until_served(served + 4);
    stop(run, 1);
}

#[test]
fn no_process_with_another_base_url_joins_a_running_fleet() {
    let (fleet, other) = (Fleet::new(json!({})), Fleet::new(json!({})));
    let serve = fleet.spawn("serve");
    serve.until_logged("leading");
    fleet.tasks("real", 5);
    fleet.cli("submit real.jsonl --job real --wait", 0);
    for command in [
        "worker",
        "coordinator",
        "run real.jsonl",
        "run real.jsonl --dry-run",
        "submit real.jsonl",
        "replay real",
        r#"probe --endpoint google/search --payload {"q":"a"} --max-credits 5"#,
    ] {
        let refused = fleet.launch(&mut rehearsing(&fleet, &other, command)).exits(2);
        refused.says(&format!("calls serpbase at {}", base_url(&other)));
        refused.says(&format!("its fleet calls serpbase at {}", base_url(&fleet)));
    }
    let mut of_another_provider = fleet.command("worker");
    fleet.launch(of_another_provider.env("CREDITFLEET_PROVIDER", "serper")).exits(2).says("calls serper at");
    assert_eq!((fleet.billed(), other.sandbox.books().calls), (5.0, 0));
}

#[test]
fn a_worker_that_starts_first_is_refused_once_a_coordinator_leads() {
    let ((fleet, _redis), other) = (Fleet::shared(json!({})), Fleet::new(json!({})));
    let early = fleet.launch(&mut rehearsing(&fleet, &other, "worker"));
    early.until_logged("started");
    let _processes = fleet.start(1);
    fleet.tasks("real", 20);
    fleet.cli("submit real.jsonl --job real --wait", 0);
    early.exits(2);
    assert_eq!(other.sandbox.books().calls, 0);
}

#[test]
fn neither_the_key_nor_the_path_of_a_base_url_is_stored() {
    let (mut fleet, redis) = Fleet::shared(json!({}));
    let origin = base_url(&fleet);
    fleet.configure(json!({"base_url": format!("{origin}/s3cret")}));
    let coordinator = fleet.start(0).remove(0);
    let mut worker = fleet.command("worker");
    let refused = fleet.launch(worker.env("CREDITFLEET_BASE_URL", format!("{origin}/other"))).exits(2);
    assert!(!refused.says("with another path").err.contains("s3cret"));
    stop(coordinator, 0);
    let state = redis.ask::<Vec<String>>("HGETALL cf:{default}:state").concat();
    let ledger = std::fs::read(fleet.path(".creditfleet/ledger.db")).unwrap();
    for stored in [state, String::from_utf8_lossy(&ledger).into()] {
        assert!(!stored.contains("s3cret") && !stored.contains(KEY));
    }
}

#[test]
fn only_a_coordinator_moves_a_fleet_and_its_jobs_wait_for_their_own_base_url() {
    let ((fleet, _redis), other) = (Fleet::shared(slow()), Fleet::new(json!({})));
    let mut processes = fleet.start(1);
    fleet.tasks("real", 100);
    fleet.tasks("trial", 10);
    fleet.cli("submit real.jsonl --job real", 0);
    fleet.until_served(2);
    fleet.cli("pause", 0);
    processes[0].signal(Signal::KILL);
    fleet.launch(&mut rehearsing(&fleet, &other, "run trial.jsonl")).exits(2).says("To move the fleet");

    let moved = ["worker", "coordinator"].map(|role| fleet.launch(&mut rehearsing(&fleet, &other, role)));
    processes.pop().unwrap().exits(2);
    fleet.cli("resume", 0);
    fleet.launch(&mut rehearsing(&fleet, &other, "submit trial.jsonl --wait")).exits(0);
    fleet
        .launch(&mut rehearsing(&fleet, &other, "submit real.jsonl --job real"))
        .exits(2)
        .says("began against");
    fleet.cli("status", 0).says("Job real began against");
    moved.into_iter().for_each(|process| stop(process, 0));

    let _processes = fleet.start(1);
    fleet.cli("submit real.jsonl --job real --wait", 0);
    assert_eq!((fleet.billed(), other.billed()), (100.0, 10.0));
    assert!(!fleet.cli("status", 0).out.contains("began against"));
}

#[test]
fn a_run_is_resumed_only_against_its_own_base_url() {
    let (fleet, other) = (Fleet::new(slow()), Fleet::new(json!({})));
    fleet.tasks("a", 60);
    interrupt(&fleet, &mut fleet.command("run a.jsonl --job real"));
    fleet.launch(&mut rehearsing(&fleet, &other, "run a.jsonl --job real")).exits(2).says("began against");
    fleet.launch(&mut rehearsing(&fleet, &other, "run a.jsonl")).exits(0).says("60 of 60");
    fleet.cli("run a.jsonl", 0).says("Resuming job real");
    assert_eq!((fleet.billed(), other.billed()), (60.0, 60.0));
    fleet.launch(&mut rehearsing(&fleet, &other, "replay real")).exits(2).says("began against");
}

#[test]
fn a_ledger_refuses_another_fleet() {
    let postgres = Postgres::start();
    let sqlite = Fleet::new(json!({}));
    for database in [postgres.url(), format!("sqlite://{}", sqlite.path("shared.db").display())] {
        let config = || json!({"database": database});
        let ((mut owner, _redis), (mut second, _its_redis)) =
            (Fleet::shared(config()), Fleet::shared(config()));
        stop(owner.start(0).remove(0), 0);
        second.cli("coordinator", 2).says("the ledger of another fleet, `default` (Redis at");
        let private = Fleet::new(config());
        private.tasks("a", 1);
        private.cli("run a.jsonl", 2).says("another fleet");
        owner.configure(json!({"fleet": "renamed"}));
        owner.cli("coordinator", 2).says("another fleet");

        // The refusal has not tied the second fleet to that ledger.
        second.configure(json!({"database": "sqlite://own.db"}));
        drop(second.start(0));
        let adopting = private.spawn("serve --adopt-ledger");
        adopting.until_logged("worker");
        stop(adopting, 0);
        private.cli("run a.jsonl", 0);
        owner.configure(json!({"fleet": "default"}));
        owner.cli("coordinator", 2).says("another fleet");
    }
}

#[test]
fn a_folder_keeps_its_ledger_when_its_redis_is_deleted_or_replaced() {
    let (mut fleet, redis) = (Fleet::new(json!({"database": "sqlite://books/ledger.db"})), Redis::start());
    fleet.tasks("a", 3);
    fleet.cli("run a.jsonl", 0);
    std::fs::remove_dir_all(fleet.path(".creditfleet")).unwrap();
    fleet.cli("run a.jsonl --job deleted", 0);
    fleet.configure(json!({"redis": redis.url()}));
    fleet.cli("run a.jsonl --job replaced", 0);
    redis.ask::<()>("FLUSHALL");
    fleet.cli("run a.jsonl --job wiped", 0);
    assert_eq!(fleet.status()["ledger"]["confirmed"], 12);
}

#[test]
fn another_keys_balance_is_neither_spending_nor_a_top_up() {
    let (mut fleet, redis) = Fleet::shared(json!({}));
    // Unlike the fleet's own, this sandbox takes any key.
    let (sandbox, listener) =
        (Sandbox::new(Options::default()), fleet.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap());
    fleet.configure(json!({"base_url": format!("http://{}", listener.local_addr().unwrap())}));
    fleet.runtime.spawn(sandbox.clone().run(listener, Default::default()));
    for (key, balance) in [("first", 5000), ("poorer", 140), ("richer", 9000)] {
        sandbox.set_balance(Credits::whole(balance));
        let coordinator = fleet.launch(fleet.command("coordinator").env("CREDITFLEET_API_KEY", key));
        wait_for("a window at the new balance", || {
            redis.ask::<Option<i64>>("HGET cf:{default}:window base_balance")
                == Some(Credits::whole(balance).micros())
        });
        stop(coordinator, 0);
    }
    assert_eq!(fleet.status()["ledger"]["unexplained"], 0);
    let ledger = rusqlite::Connection::open(fleet.path(".creditfleet/ledger.db")).unwrap();
    let sql = "SELECT group_concat(note) FROM windows";
    let notes: String = ledger.query_row(sql, [], |row| row.get(0)).unwrap();
    assert_eq!(notes, ["first reading"; 3].join(","));
}

/// Has `ranks.jsonl`, whose tasks look for a site, and `plain.jsonl`.
fn tracking() -> (Fleet, Redis) {
    let (fleet, redis) = Fleet::shared(slow());
    fleet.write_tasks("ranks", 40, |number| {
        let payload = json!({"q": format!("tea {number}")});
        json!({"endpoint": "google/search", "payload": payload, "pages": 1, "until": "/link host example.com"})
    });
    fleet.tasks("plain", 40);
    (fleet, redis)
}

/// Moves every job's times back.
fn let_pass(redis: &Redis, hours: i64) {
    for job in redis.ask::<Vec<String>>("KEYS cf:{default}:job:?*") {
        for field in ["admitted_at", "answered_at"] {
            if redis.ask(&format!("HEXISTS {job} {field}")) {
                redis.ask::<()>(&format!("HINCRBY {job} {field} {}", -hours * 3_600_000_000));
            }
        }
    }
}

#[test]
fn yesterdays_ranks_and_runs_of_a_series_are_superseded() {
    for command in ["run ranks.jsonl -o out.jsonl", "run plain.jsonl --series daily -o out.jsonl"] {
        let (fleet, redis) = tracking();
        interrupt(&fleet, &mut fleet.command(command));
        let_pass(&redis, 13);
        let yesterday = fleet.billed();
        fleet.cli(&format!("{command} --dry-run"), 0).says("would be admitted");
        fleet.cli(command, 0).says("starts afresh");
        assert_eq!((fleet.billed() - yesterday, fleet.read("out.jsonl").lines().count()), (40.0, 40));
        let status = fleet.status();
        assert_eq!((runs_that_ended(&status, "superseded"), &status["budget"]["reserved"]), (1, &json!(0)));
    }
}

#[test]
fn a_run_goes_on_if_it_is_recent_or_named_or_not_of_its_day() {
    for (first, hours, again) in [
        ("run ranks.jsonl", 11, "run ranks.jsonl"),
        ("run ranks.jsonl --job mine", 48, "run ranks.jsonl --job mine"),
        ("run plain.jsonl", 48, "run plain.jsonl"),
    ] {
        let (fleet, redis) = tracking();
        interrupt(&fleet, &mut fleet.command(first));
        let_pass(&redis, hours);
        if hours < 12 {
            // The hours count from its last answer, however long ago it began.
            interrupt(&fleet, &mut fleet.command(again));
            let_pass(&redis, hours);
        }
        fleet.cli(&format!("{again} --dry-run"), 0).says("would be resumed");
        fleet.cli(again, 0).says("Resuming job");
        assert_eq!(fleet.billed(), 40.0);
    }
}

#[test]
fn ranks_that_were_finished_yesterday_but_never_handed_over_are_bought_again() {
    let (fleet, redis) = tracking();
    interrupt(&fleet, &mut fleet.command("run ranks.jsonl"));
    let _processes = fleet.start(1);
    fleet.until("the fleet to finish it", |status| status["jobs"][0]["state"] == "finished");
    let_pass(&redis, 13);
    fleet.cli("run ranks.jsonl", 0).says("starts afresh");
    assert_eq!(fleet.billed(), 80.0);
}

#[test]
fn yesterdays_tickets_are_collected() {
    let (options, redis) = (Options { ticket_wait: Duration::ZERO, ..Options::default() }, Redis::start());
    let fleet = Fleet::against(options, json!({"provider": "sandbox", "redis": redis.url()}));
    fleet.write_tasks(
        "queued",
        4,
        |number| json!({"endpoint": "google/search/queued", "payload": {"q": number.to_string()}}),
    );
    fleet.sandbox.intercept(|call| call.endpoint.starts_with("tickets/").then(|| Canned::refusal(1202)));
    interrupt(&fleet, &mut fleet.command("run queued.jsonl --series daily"));
    let_pass(&redis, 13);
    fleet.sandbox.intercept(|_| None);
    fleet.cli("run queued.jsonl --series daily -o out.jsonl", 0).says("Resuming job");
    let results = json_lines(&fleet.read("out.jsonl"));
    assert_eq!((having(&results, "status", "succeeded").len(), fleet.sandbox.books().served), (4, 4));
}

#[test]
fn a_host_that_names_no_base_url_can_submit() {
    let (fleet, redis) = Fleet::shared(json!({}));
    let _processes = fleet.start(1);
    fleet.tasks("job", 3);
    fleet.write("producer.yaml", &format!("redis: {}", redis.url()));
    fleet.cli("--config producer.yaml submit job.jsonl --dry-run", 0).says("would be admitted");
    fleet.cli("--config producer.yaml submit job.jsonl --wait", 0).says("3 of 3 tasks succeeded");
}
