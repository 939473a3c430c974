//! A sheet comes back as it went in.

use creditfleet_sandbox::Canned;
use creditfleet_testkit::{Cluster, Postgres, wait_for};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Fleet, slow};

const SEARCH: &str = "--endpoint google/search --map Keyword=q";

/// Writes `in.csv`. Its priorities have the tasks end far out of order.
fn keywords(fleet: &Fleet, count: usize) {
    let row = |number: usize| format!("note {number},tea {},{}\n", number % 20, 3 - number % 4);
    fleet.write("in.csv", &format!("Note,Keyword,priority\n{}", (0..count).map(row).collect::<String>()));
}

fn lines(fleet: &Fleet, name: &str) -> Vec<String> {
    fleet.read(name).trim_start_matches('\u{feff}').lines().map(String::from).collect()
}

fn notes(results: &[Value]) -> Vec<&str> {
    results.iter().map(|result| result["kept"]["Note"].as_str().unwrap()).collect()
}

fn numbered(count: usize, times: usize) -> Vec<String> {
    (0..count * times).map(|number| format!("note {}", number / times)).collect()
}

#[test]
fn rows_keep_their_order_and_cells_through_variants_twins_and_reuse() {
    let fleet = Fleet::new(json!({"reuse": "1h"}));
    keywords(&fleet, 30);
    let row = |number: usize| ["us", "gb"].map(|gl| format!("note {number},tea {},{gl}", number % 20));
    let expected: Vec<_> = (0..30).flat_map(row).collect();
    for job in ["first", "second"] {
        fleet.cli(
            &format!("run in.csv {SEARCH} --vary gl=us,gb --keep --job {job} --columns Note,q,gl -o out.csv"),
            0,
        );
        assert_eq!(lines(&fleet, "out.csv")[1..], expected);
    }
    assert_eq!(fleet.billed(), 40.0);
    let all = fleet.results("");
    assert_eq!(notes(&all), [numbered(30, 2), numbered(30, 2)].concat());
    assert!(all.iter().all(|result| result["payload"].as_object().unwrap().len() == 2));

    fleet.cli("results first --rows /organic -o hits.csv", 0);
    let hits = lines(&fleet, "hits.csv");
    assert!(hits[0].starts_with("Note,id,job,"));
    assert!(hits[1..].iter().map(|line| line.split(',').next().unwrap()).eq(&numbered(30, 20)));
}

#[test]
fn pages_and_children_follow_their_task_also_after_a_replay() {
    let (cluster, postgres) = (Cluster::start(), Postgres::start());
    for config in [json!({}), json!({"redis": cluster.url(), "database": postgres.url()})] {
        let fleet = Fleet::new(config);
        keywords(&fleet, 4);
        fleet.sandbox.intercept(|call| {
            let (q, page) = (&call.payloads[0]["q"], &call.payloads[0]["page"]);
            (q == "tea 0" || q == "tea 2" && page == 2).then(|| Canned::refusal(1000))
        });
        let then = "--then google/maps/detail --with feature_id={/feature_id} --limit 10";
        fleet.cli(
            &format!(
                "run in.csv --job j --endpoint google/maps/search --map Keyword=q --keep --pages 2 {then}"
            ),
            4,
        );
        fleet.sandbox.intercept(|_| None);
        let _processes = fleet.read("creditfleet.yaml").contains("postgres").then(|| fleet.start(1));
        fleet.cli("replay j --wait", 0);

        let results = fleet.results("j");
        let groups = Vec::from_iter(results.chunk_by(|_, next| next["page"].is_null()));
        assert_eq!(groups.len(), 8);
        for (number, group) in groups.into_iter().enumerate() {
            let (page, children) = group.split_first().unwrap();
            assert_eq!(notes(group), vec![format!("note {}", number / 2); group.len()]);
            assert_eq!(children.len(), page["body"]["places"].as_array().unwrap().len());
            assert_eq!((&page["page"], &page["status"]), (&json!(number % 2 + 1), &json!("succeeded")));
            for (child, place) in children.iter().zip(page["body"]["places"].as_array().unwrap()) {
                assert_eq!(
                    (&child["parent"], &child["payload"]["feature_id"]),
                    (&page["id"], &place["feature_id"])
                );
            }
        }
    }
}

#[test]
fn a_run_that_is_resumed_with_keep_pays_nothing_again_and_has_its_columns() {
    let fleet = Fleet::new(slow());
    keywords(&fleet, 60);
    let first = fleet.spawn(&format!("run in.csv {SEARCH} --job j"));
    fleet.until_served(5);
    first.signal(Signal::INT);
    first.exits(1);
    fleet.cli(&format!("run in.csv {SEARCH} --job j --keep"), 0).says("Resuming");
    assert_eq!(notes(&fleet.results("j")), numbered(60, 1));
    assert_eq!(fleet.billed(), 60.0);
}

#[test]
fn a_schedule_writes_its_ranks_in_order_with_the_kept_columns() {
    let fleet = Fleet::new(json!({"schedules": {"daily": {
        "cron": "*/2 * * * * *", "file": "in.csv", "endpoint": "google/search", "map": {"Keyword": "q"}, "keep": true,
        "set": {"tag.Domain": "example.com"}, "pages": 3, "until": "/link host {tag.domain}", "ranks": true,
        "output": "out.csv",
    }}}));
    keywords(&fleet, 12);
    let _serve = fleet.spawn("serve");
    wait_for("the report", || fleet.path("out.csv").exists());
    let report = lines(&fleet, "out.csv");
    assert!(report[0].starts_with("Note,id,job,"));
    assert!(report[1..].iter().map(|line| line.split(',').next().unwrap()).eq(&numbered(12, 1)));
}

#[test]
fn a_job_from_any_redis_client_comes_back_in_the_order_of_its_entries() {
    let (fleet, redis) = Fleet::shared(json!({}));
    let _processes = fleet.start(1);
    let send = |fields: &str| redis.ask::<String>(&format!("XADD cf:{{default}}:inbox * {fields}"));
    let task = r#"endpoint google/search payload {"q":"tea"}"#;
    for number in 0..20 {
        send(&format!(r#"job j {task} priority {} kept {{"n":{number}}}"#, 3 - number % 4));
    }
    send("job j start 20");
    send(&format!("{task} id stray task_order 3"));
    fleet.audit("j", 20);
    assert!(fleet.results("j").iter().map(|result| result["kept"]["n"].as_u64().unwrap()).eq(0..20));
    assert_eq!(fleet.results("--status rejected")[0]["detail"], "`task_order` and `kept` need a `job`");
}

#[test]
fn a_sheet_of_results_makes_the_same_requests_again() {
    let fleet = Fleet::new(json!({"reuse": "1h"}));
    fleet.write("in.csv", "Keyword,My note\n+44 dialling code,-\n=sum,a\n''@home,b\n");
    fleet.cli(&format!("run in.csv {SEARCH} --set gl=gb --keep --job monday -o monday.csv"), 0);
    let payloads =
        |job: &str| Vec::from_iter(fleet.results(job).iter().map(|result| result["payload"].clone()));
    assert_eq!(
        payloads("monday"),
        ["+44 dialling code", "=sum", "'@home"].map(|q| json!({"q": q, "gl": "gb"}))
    );
    fleet.cli("results monday --rows /organic -o hits.tsv", 0);
    for (job, sheet) in [("again", "monday.csv"), ("hits", "hits.tsv")] {
        fleet.cli(&format!("run {sheet} --keep --job {job}"), 0).says("a sheet of results");
        assert_eq!(payloads(job), payloads("monday"));
        assert_eq!(fleet.results(job)[0]["kept"]["My note"], "-");
    }
    fleet.cli("run monday.csv --endpoint google/news", 2).says("every row names its own endpoint");
    assert_eq!(fleet.billed(), 3.0);
}

#[test]
fn a_tag_is_the_same_in_any_case() {
    for name in ["клиент", "КлиенТ"] {
        let fleet = Fleet::new(json!({"budget": {"by_tag": {name: {"acme": {"daily": 3}}}}}));
        let task =
            |tag: &str| json!({"endpoint": "google/search", "payload": {"q": tag}, "tags": {tag: "acme"}});
        fleet.write_tasks("in", 4, |number| task(["Клиент", "клиент", "КЛИЕНТ", "кЛиент"][number]));
        fleet.cli("run in.jsonl", 3).says("that allowance has 3 credits left");
        fleet.cli("run in.jsonl --job j --policy degrade", 4);
        assert_eq!(
            (fleet.billed(), &fleet.status()["budget"]["by_tag"][name]["acme"]["available"]),
            (3.0, &json!(0))
        );
        assert_eq!(fleet.results("j --tag клиЕнт=acme").len(), 4);
        fleet.cli("report --by tag:КЛиент --csv", 0).says("\nacme,3,3,");
        assert_eq!(fleet.cli("results j --csv", 0).out.to_lowercase().matches("tag.клиент").count(), 1);
        assert_eq!(fleet.cli("results j --csv --columns tag.КЛИент", 0).out.matches("acme").count(), 4);
    }
}

/// Checks that a dry run and then the run both say these words and exit so.
#[track_caller]
fn foretells(fleet: &Fleet, command: &str, code: i32, words: &str) {
    for flag in ["--dry-run", ""] {
        fleet.cli(&format!("{command} {flag}"), code).says(words);
    }
}

#[test]
fn a_dry_run_reserves_for_twins_of_different_clients_as_the_run_does() {
    let budget =
        |daily: u32| json!({"budget": {"daily": daily, "by_tag": {"client": {"*": {"monthly": 100}}}}});
    let mut fleet = Fleet::new(json!({"reuse": "6h"}));
    fleet.write("in.csv", "q,tag.client\ntea,acme\ntea,beta\ntea,acme\n");
    fleet.configure(budget(1));
    foretells(&fleet, "run in.csv --endpoint google/search", 3, "it costs 2 credits, and 1 are available");
    fleet.configure(budget(2));
    fleet.cli("run in.csv --endpoint google/search --dry-run", 0).says("at least 1 credit, and at most 2");
    foretells(&fleet, "run in.csv --endpoint google/search", 0, "3 tasks, 2 credits reserved");
    assert_eq!(fleet.billed(), 1.0);
}

#[test]
fn a_dry_run_goes_by_the_config_of_the_coordinator_that_leads() {
    let (fleet, redis) = Fleet::shared(json!({
        "reuse": "1h", "retry": {"reserve": 0.5}, "catalog": "prices.yaml",
        "budget": {"by_tag": {"client": {"acme": {"daily": 5}}}},
    }));
    fleet.write("prices.yaml", "google/search: 2\n");
    let config: Value = serde_json::from_str(&fleet.read("creditfleet.yaml")).unwrap();
    fleet.write("producer.yaml", &json!({"redis": redis.url(), "base_url": config["base_url"]}).to_string());
    fleet.write("in.csv", "q\ntea\ncoffee\ntea\nmate\n");
    let _processes = fleet.start(0);
    let submit = "--config producer.yaml submit in.csv --endpoint google/search";
    foretells(
        &fleet,
        &format!("{submit} --set tag.client=acme"),
        3,
        "cost 6 credits, and that allowance has 5",
    );
    foretells(&fleet, submit, 0, "4 tasks, 9 credits reserved");
}

#[test]
fn a_dry_run_knows_that_a_job_would_be_resumed_or_has_finished() {
    let mut fleet = Fleet::new(slow());
    fleet.configure(json!({"budget": {"daily": 70}}));
    keywords(&fleet, 60);
    let run = format!("run in.csv {SEARCH} --job j");
    let first = fleet.spawn(&run);
    fleet.until_served(5);
    first.signal(Signal::INT);
    first.exits(1);
    foretells(&fleet, &run, 0, &format!("{} of 60 tasks are done", fleet.billed()));
    foretells(&fleet, &run, 2, "job j has finished");
}

#[test]
fn a_schedules_dry_run_gives_the_verdict() {
    let schedule =
        json!({"cron": "* * * * * *", "file": "in.txt", "endpoint": "google/search", "dry_run": true});
    let fleet = Fleet::new(json!({"budget": {"daily": 1}, "schedules": {"daily": schedule}}));
    fleet.write("in.txt", "tea\ncoffee\n");
    fleet.spawn("serve").until_logged("would be refused: it costs 2 credits, and 1 are available");
    assert_eq!(fleet.billed(), 0.0);
}
