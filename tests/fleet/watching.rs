//! Alerts, metrics, logs and schedules.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use creditfleet_testkit::{free_port, wait_for};
use serde_json::{Value, json};

use crate::support::{Fleet, in_project, json_lines, runs_that_ended};

fn next_post(hook: &TcpListener) -> String {
    let mut asked = None;
    wait_for("a post", || {
        asked = hook.accept().ok();
        asked.is_some()
    });
    let mut stream = BufReader::new(asked.unwrap().0);
    stream.get_ref().set_nonblocking(false).unwrap();
    let head: Vec<_> =
        (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let body: Value = serde_json::from_reader((&mut stream).take(length.parse().unwrap())).unwrap();
    write!(stream.get_mut(), "HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n").unwrap();
    body["text"].as_str().unwrap().into()
}

#[test]
fn an_alert_is_posted_when_it_begins_and_when_it_clears() {
    let hook = TcpListener::bind("127.0.0.1:0").unwrap();
    hook.set_nonblocking(true).unwrap();
    let alerts = json!({"webhook": format!("http://{}/", hook.local_addr().unwrap())});
    let (fleet, _redis) = Fleet::shared(json!({"alerts": alerts, "log": "json"}));
    let processes = fleet.start(0);
    fleet.cli("pause --reason lunch", 0);
    let began = next_post(&hook);
    fleet.cli("pause --reason tea", 0);
    fleet.until("the alert to be reworded", |status| status["alerts"].to_string().contains("paused: tea"));
    fleet.cli("resume", 0);
    assert!(began.contains("lunch") && next_post(&hook).contains("Cleared: "), "{began}");
    processes[0].until_logged("Cleared: ");
    let log = json_lines(&processes[0].log());
    assert!(
        log.iter().any(|line| line["level"] == "WARN" && line["message"].as_str().unwrap().contains("lunch"))
    );
}

#[test]
fn metrics_pass_promtool_and_feed_the_example_rules() {
    let (mut fleet, mut redis) = Fleet::shared(json!({"budget": {"daily": 1000}}));
    let site = fleet.listen();
    let _processes = fleet.start(1);
    fleet.tasks("ranks", 12);
    fleet.cli("submit ranks.jsonl --wait", 0);
    let mut metrics = String::new();
    wait_for("a runway", || {
        metrics = fleet.get(&format!("{site}/metrics"), None).unwrap().1;
        metrics.contains("\ncreditfleet_budget_runway_seconds ")
    });
    assert!(metrics.contains(r#"creditfleet_requests_total{endpoint="google/search",outcome="success"} 12"#));
    assert!(metrics.contains("creditfleet_credits_confirmed_total 12"), "{metrics}");

    let rules = std::fs::read_to_string(in_project("deploy/prometheus-rules.yml")).unwrap();
    let words = rules.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    for name in words.filter(|word| word.starts_with("creditfleet_")) {
        assert!(metrics.contains(&format!("\n{name}")), "the rules use {name}");
    }
    for arguments in
        ["check rules deploy/prometheus-rules.yml", "test rules tests/fleet/prometheus-rules.yml"]
    {
        let done = Command::new("promtool")
            .args(arguments.split(' '))
            .current_dir(in_project(""))
            .stdin(Stdio::null())
            .output();
        assert!(done.as_ref().unwrap().status.success(), "{done:?}");
    }

    fleet.cli("health coordinator", 0);
    redis.kill();
    fleet.cli("health coordinator", 1);
    assert!(fleet.get(&site, None).unwrap().1.contains("Redis cannot be read"));
}

#[test]
fn a_token_guards_all_but_the_health_check() {
    let port = free_port();
    let (fleet, _redis) =
        Fleet::shared(json!({"listen": format!("127.0.0.1:{port}"), "dashboard_token": "sesame"}));
    let _processes = fleet.start(0);
    let code = |path: &str, token| fleet.get(&format!("http://127.0.0.1:{port}{path}"), token).unwrap().0;
    for path in ["/", "/metrics", "/dashboard.js"] {
        assert_eq!([None, Some("wrong"), Some("sesame")].map(|token| code(path, token)), [401, 401, 200]);
    }
    assert_eq!(code("/healthz", None), 200);
}

#[test]
fn a_schedule_fires_once_whichever_coordinator_leads() {
    let schedule = json!({"ranks": {"cron": "*/2 * * * * *", "file": "ranks.jsonl"}});
    let (fleet, _redis) = Fleet::shared(json!({"schedules": schedule}));
    fleet.tasks("ranks", 3);
    let mut processes = fleet.start(1);
    let standby = fleet.spawn("coordinator");
    fleet.until_served(6);
    processes.remove(0);
    standby.until_logged("leading");
    fleet.until_served(fleet.sandbox.books().served + 6);
    let status = fleet.status();
    // A run that the standby catches up may still be going when the next is due, which is then missed.
    let (missed, sent): (Vec<_>, Vec<_>) = (status["jobs"].as_array().unwrap().iter())
        .filter(|job| job["state"] == "finished")
        .partition(|job| job["ending"] == "missed");
    assert!(sent.len() >= 3, "{status}");
    assert!(
        sent.iter().all(|job| job["series"] == "ranks" && job["succeeded"] == 3 && job["confirmed"] == 3),
        "{status}"
    );
    assert!(missed.iter().all(|job| job["succeeded"] == 0 && job["confirmed"] == 0), "{status}");

    fleet.cli("pause", 0);
    let missed_before = runs_that_ended(&fleet.status(), "missed");
    fleet.until("a run to be missed behind an open one", |status| {
        runs_that_ended(status, "missed") > missed_before && status["queue"]["open_jobs"] != 0
    });
    standby.until_logged("is still going");
    assert_eq!(fleet.status()["queue"]["open_jobs"], 1, "missed runs do not pile up");
}
