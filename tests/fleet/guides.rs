//! The manual's guides do what they say.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use creditfleet_model::Credits;
use creditfleet_sandbox::Options;
use creditfleet_testkit::{Postgres, free_port};
use serde_json::{Value, json};

use crate::support::{Done, Fleet, KEY, having, in_project, json_lines};

/// Starts what a reader leaves running, and waits as the reader does for the line that says that it is up.
const PRELUDE: &str = r#"
trap 'kill $started 2> /dev/null || :; wait' EXIT
start() {
    awaited=$1; shift; log=$(mktemp ./log.XXXXXX)
    creditfleet "$@" > $log 2>&1 &
    started="$started $!"
    until grep -q "$awaited" $log; do kill -0 $! || { cat $log; exit 1; }; sleep 0.05; done
}
"#;

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

fn page(name: &str) -> String {
    fs::read_to_string(in_project(&format!("docs/{name}.md"))).unwrap()
}

#[track_caller]
fn run(fleet: &Fleet, script: &str) -> Done {
    let programs = Path::new(env!("CARGO_BIN_EXE_creditfleet")).parent().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("{PRELUDE}{script}")]).current_dir(fleet.path("")).env_clear();
    shell.env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap()));
    fleet.launch(shell.env("CREDITFLEET_LISTEN", "127.0.0.1:0")).exits(0)
}

/// Runs the named pages' `sh` blocks as one script in an empty folder, and finds their `text` blocks in the output.
#[track_caller]
fn follow(names: &str) -> (Fleet, Done) {
    let fleet = Fleet::new(json!({}));
    let config: Value = serde_json::from_str(&fleet.read("creditfleet.yaml")).unwrap();
    fs::remove_file(fleet.path("creditfleet.yaml")).unwrap();
    let page: String = names.split(' ').map(page).collect();
    let commands = blocks(&page, "sh").concat();
    let last_to_start = if commands.contains("gateway:") { "gateway" } else { "dashboard" };
    let script = [8081, 8901, 8902]
        .iter()
        .fold(commands, |script, port| script.replace(&format!(".1:{port}"), &format!(".1:{}", free_port())))
        .replace("http://127.0.0.1:8900", config["base_url"].as_str().unwrap())
        .replace("rehearsal", KEY)
        .replace("creditfleet serve &", &format!("start '{last_to_start} at' serve"))
        .replace("creditfleet sandbox", "start http:// sandbox");
    let done = run(&fleet, &script);
    for shown in blocks(&page, "text") {
        assert!(done.out.replace('\r', "").contains(shown), "no\n{shown}in:\n{}", done.out);
    }
    (fleet, done)
}

#[test]
fn accounts() {
    let (fleet, done) = follow("accounts");
    done.says("0.035 USD");
    let results = json_lines(&fleet.read("results.jsonl"));
    assert_eq!(["cheap", "spare"].map(|account| having(&results, "account", account).len()), [30, 20]);
}

#[test]
fn agency_and_statements() {
    let (fleet, done) = follow("agency statements");
    assert!(fleet.path("statement.xlsx").exists());
    done.says("oolong").says("\nacme ").says("the schedules need");
    assert_eq!(fleet.read("acme-now.csv").lines().count(), 3);
}

#[test]
fn budgets() {
    let (fleet, done) = follow("budgets");
    done.says("exit code 3").says("3 of 5 tasks succeeded, 2 skipped").says("exit code 4");
    assert_eq!((having(&fleet.results("monday"), "status", "succeeded").len(), fleet.billed()), (5, 5.0));
}

#[test]
fn backups_of_sqlite_and_postgres_hold_the_results() {
    let (original, restored) = (Postgres::start(), Postgres::start());
    let ledgers = [
        ("sqlite://.creditfleet/ledger.db".into(), "sqlite://backup.db".into()),
        (original.url(), restored.url()),
    ];
    let commands =
        blocks(&page("database"), "sh").concat().replace("postgres://user@host/name", &original.url());
    for (command, (ledger, backup)) in commands.lines().zip(ledgers) {
        let mut fleet = Fleet::new(json!({"database": ledger}));
        fleet.tasks("k", 3);
        let serve = fleet.spawn("serve");
        serve.until_logged("leading");
        fleet.cli("submit k.jsonl --job k --wait", 0);
        let results = fleet.results("k");
        run(&fleet, &format!("{command}\n[ ! -f backup.dump ] || pg_restore --dbname {backup} backup.dump"));
        fleet.configure(json!({"database": backup}));
        assert_eq!((results.len(), fleet.results("k")), (3, results));
    }
}

#[test]
fn files() {
    let (fleet, _) = follow("files");
    assert_eq!((fleet.billed(), fleet.read("links.csv").lines().count()), (4.0, 1 + 40));
}

#[test]
fn gateway() {
    follow("gateway").1.says("creditfleet-credits: 1").says(":99").says(r#""verdict":"admitted""#);
}

#[test]
fn models() {
    let (fleet, done) = follow("models");
    done.says("r2,Stopped working after a week,A made-up answer to: Is this buyer of a Toaster happy?");
    let answers = fleet.read("answers.csv");
    let charges =
        answers.lines().skip(1).map(|row| row.rsplit(',').next().unwrap().parse::<Credits>().unwrap());
    let books = fleet.sandbox.books();
    assert_eq!((books.calls, books.billed), (3, charges.sum()));
}

#[test]
fn pacing() {
    let fleet = Fleet::against(Options { request_limit: Some(8), ..Options::default() }, json!({}));
    run(&fleet, &format!("export CREDITFLEET_API_KEY={KEY}\n{}", blocks(&page("pacing"), "sh").concat()))
        .says("requests_per_second: ");
    assert!((1.0..=500.0).contains(&fleet.billed()));
}

#[test]
fn pages() {
    let (fleet, done) = follow("pages");
    done.says("2 of 2 tasks succeeded").says("6 of 6 tasks succeeded").says("0.333333 credits confirmed");
    assert!(fleet.read("later.csv").contains("organic"));
}

#[test]
fn ranks() {
    let (fleet, done) = follow("ranks");
    done.says("22 credits confirmed");
    assert!(fleet.read("competitors.csv").contains("position,title,link,snippet"));
    assert!(fleet.read("report.html").contains("oolong"));
}

#[test]
fn reuse() {
    let (fleet, done) = follow("reuse");
    done.says("4 of 4 tasks succeeded; 0 credits confirmed; 4 tasks reused");
    assert_eq!(fleet.billed(), 3.0);
}

#[test]
fn sandbox() {
    follow("sandbox").1.says(r#""served":2"#);
}

#[test]
fn steps() {
    let (fleet, done) = follow("steps");
    done.says("Step `detail`, 0 to 300 calls").says("all 3 rows would cost about");
    let sheet = fleet.read("leads.csv");
    assert!(
        sheet.starts_with("\u{feff}Town,Name,Phone,Sells tea,status,stopped_at,why,cost\r\nLeeds,"),
        "{sheet}"
    );
    let sites = sheet.matches(",succeeded,").count() as u64;
    assert_eq!(sites + sheet.matches(",stopped,site,").count() as u64, 28);
    let books = fleet.sandbox.books();
    assert_eq!((books.served, books.repeats), (3 + 28 + 3 * sites, 0));
}
