//! A fleet that an older format left in the middle of its work, in Redis and in SQL.

use std::process::Command;

use creditfleet_model::Credits;
use creditfleet_sandbox::Canned;
use creditfleet_testkit::{Postgres, Redis, wait_for};
use rusqlite::Connection;
use serde_json::json;

use crate::support::{Fleet, having};

fn load_ledger(fleet: &Fleet, statements: &[&str]) {
    let sql =
        statements.concat().replace("{seq}", "INTEGER").replace("{text}", "TEXT").replace("{bytes}", "BLOB");
    let database = Connection::open(fleet.path("ledger.db")).unwrap();
    database.execute_batch(&format!("PRAGMA journal_mode = WAL; {sql}")).unwrap();
}

fn number(database: &Connection, sql: &str) -> u32 {
    database.query_row(sql, [], |row| row.get(0)).unwrap()
}

/// As tests/fixtures/format-2/README.md describes it.
fn of_format_2() -> (Fleet, Redis) {
    let settings = serde_json::from_str(include_str!("../fixtures/format-2/settings.json")).unwrap();
    let (fleet, redis) = Fleet::shared(settings);
    redis.load(include_str!("../fixtures/format-2/redis.txt"));
    // Its dead worker would be given the whole of its old lease.
    redis.ask::<()>("HSET cf:{default}:state lease 3000000");
    let statements = [
        include_str!("../../crates/ledger/migrations/1.sql"),
        include_str!("../../crates/ledger/migrations/2.sql"),
        include_str!("../../crates/ledger/migrations/2.sqlite.sql"),
        include_str!("../fixtures/format-2/ledger.sql"),
    ];
    load_ledger(&fleet, &statements);
    (fleet, redis)
}

/// Runs `test` while something calls in as an older coordinator does.
fn with_old_leader(redis: &Redis, test: impl FnOnce() + Send) {
    let tick = || {
        let now = jiff::Timestamp::now().as_microsecond();
        redis.ask::<()>(&format!(
            "HSET cf:{{default}}:state alive_at {now} leader_until {} lease 3000000",
            now + 3_000_000
        ));
    };
    tick();
    std::thread::scope(|scope| {
        let running = scope.spawn(test);
        while !running.is_finished() {
            tick();
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    });
}

#[test]
fn a_killed_fleet_of_format_1_finishes_its_work() {
    let redis = Redis::start();
    redis.load(include_str!("../fixtures/format-1/killed-redis.txt"));
    // The fixture's day is long past, and its jobs would have expired.
    redis.ask::<()>("DEL cf:{default}:timers");
    let fleet = Fleet::new(
        json!({"redis": redis.url(), "database": "sqlite://ledger.db", "catalog": "catalog.yaml"}),
    );
    fleet.write("catalog.yaml", "{google/search: 1, gone: 1}");
    fleet.sandbox.set_price("gone", Credits::whole(1));
    let tables = include_str!("../../crates/ledger/migrations/1.sql");
    load_ledger(&fleet, &[tables, include_str!("../fixtures/format-1/killed-ledger.sql")]);

    // A command is the first to meet both.
    fleet.cli("status done", 0).says("9 of 10 tasks succeeded").says("1 task failed (invalid)");
    let _processes = fleet.start(1);
    wait_for("the open job", || fleet.results("open").len() == 60);
    assert!(fleet.results("open").iter().all(|result| result["status"] == "succeeded"));
    fleet.cli("dead replay --all --wait", 0);
    assert_eq!(fleet.results("done --status succeeded").len(), 10);
    fleet.cli("report --by job --csv", 0).says("done,11,10,").says(",60,");
    fleet.until("nothing to be reserved", |status| {
        status["budget"]["reserved"] == 0 && status["queue"]["dead"] == 0
    });
}

#[test]
fn a_killed_fleet_of_format_2_finishes_its_work() {
    let (fleet, _redis) = of_format_2();
    // This sandbox did not issue the fixture's tickets.
    let answer =
        json!({"status": 0, "credits_charged": 0.333333, "organic": [{"link": "https://a.example/"}]})
            .to_string();
    fleet.sandbox.intercept(move |call| {
        call.endpoint
            .starts_with("tickets/")
            .then(|| Canned { body: answer.clone().into(), ..Canned::refusal(0) })
    });
    fleet.cli("status done", 0).says("5 of 5 tasks succeeded");
    let acme = |status: &serde_json::Value| status["budget"]["by_tag"]["client"]["acme"]["reserved"].clone();
    assert!(acme(&fleet.status()).as_f64().unwrap() > 0.0);
    let copy = Connection::open(fleet.path("ledger.db.format-2")).unwrap();
    assert_eq!(number(&copy, "SELECT format FROM ledger"), 2);
    assert_eq!(number(&copy, "SELECT count(*) FROM results WHERE job = 'done'"), 5);

    let _processes = fleet.start(1);
    fleet.until("every job to finish", |status| {
        status["jobs"].as_array().unwrap().iter().all(|job| job["state"] == "finished")
            && status["budget"]["reserved"] == 0
            && acme(status) == 0
    });
    let ends =
        |results: &[serde_json::Value]| results.iter().filter(|result| result["stopped"].is_string()).count();
    wait_for("the results in SQL", || {
        (ends(&fleet.results("ranks")), fleet.results("twins").len(), fleet.results("tickets").len())
            == (12, 60, 4)
    });
    let [ranks, twins, tickets] = ["ranks", "twins", "tickets"].map(|job| fleet.results(job));
    for results in [&ranks, &twins, &tickets] {
        assert_eq!(having(results, "status", "succeeded").len(), results.len());
    }
    let pages =
        |last: &serde_json::Value| last["found_at"].as_u64().map_or(5, |position| position.div_ceil(10));
    let needed: u64 = ranks.iter().filter(|result| result["stopped"].is_string()).map(pages).sum();
    assert_eq!(ranks.len() as u64, needed, "each page has one result");
    assert!(tickets.iter().all(|result| result["attempts"] == 1));
    assert_eq!(fleet.sandbox.books().repeats, 0, "twins still share a call");
    fleet.cli("report --by tag:client --csv", 0).says(&format!(",{},", ranks.len()));
}

#[test]
fn a_bad_answer_that_an_earlier_format_stored_is_not_reused() {
    let fleet = Fleet::new(json!({"provider": "sandbox", "database": "sqlite://ledger.db"}));
    let question =
        json!({"model": "small-1", "max_tokens": 50, "messages": [{"role": "user", "content": "why"}]});
    let tasks = [
        ("google/search", json!({"q": "empty"})),
        ("chat/completions", question),
        ("google/search", json!({"q": "good"})),
    ];
    fleet.write_tasks("k", 3, |at| json!({"endpoint": tasks[at].0, "payload": tasks[at].1}));
    fleet.cli("run k.jsonl --job old", 0);
    let spoil = r#"UPDATE ledger SET unjudged_seq = last_seq; UPDATE bodies SET body = CAST(CASE
        WHEN CAST(body AS TEXT) LIKE '%choices%' THEN '{"choices":[{"finish_reason":"length"}]}'
        ELSE '{"status":0,"organic":[]}' END AS BLOB) WHERE CAST(body AS TEXT) NOT LIKE '%good%'"#;
    Connection::open(fleet.path("ledger.db")).unwrap().execute_batch(spoil).unwrap();
    fleet.cli("run k.jsonl --job new --reuse 1d", 0);
    let reused = fleet.results("new").into_iter().map(|result| result["reused_from"].is_string());
    assert_eq!(Vec::from_iter(reused), [false, false, true]);
}

#[test]
fn nothing_is_migrated_under_a_fleet_that_is_running() {
    let (mut fleet, redis) = of_format_2();
    let old_connection = Connection::open(fleet.path("ledger.db")).unwrap();
    assert_eq!(number(&old_connection, "SELECT format FROM ledger"), 2);
    fleet.tasks("a", 1);
    let mut waiting = None;
    with_old_leader(&redis, || {
        for command in [
            "status",
            "pause",
            "check",
            "run a.jsonl",
            "submit a.jsonl",
            "results done",
            "report",
            "keys list",
        ] {
            fleet.cli(command, 1).says("Stop ");
        }
        waiting.insert(fleet.spawn("coordinator")).until_logged("Stop its workers and coordinators");
    });
    assert_eq!(number(&old_connection, "SELECT format FROM ledger"), 2);
    drop(old_connection);
    waiting.unwrap().until_logged("leading");
    assert_eq!(redis.ask::<u32>("HGET cf:{default}:state format"), 3);

    // Postgres does not show who has the ledger open, so Redis is asked.
    let postgres = Postgres::start();
    fleet.configure(json!({"database": postgres.url()}));
    fleet.cli("keys create app", 0);
    let psql = Command::new("psql").args([&postgres.url(), "-qc", "UPDATE ledger SET format = 2"]).status();
    assert!(psql.unwrap().success());
    redis.ask::<()>("HSET cf:{default}:state format 2");
    with_old_leader(&redis, || {
        for command in ["results done", "report", "keys list"] {
            fleet.cli(command, 1).says("Stop its workers and coordinators");
        }
    });
    fleet.configure(json!({"redis": null}));
    fleet.cli("report", 1).says("has no `redis`");
}
