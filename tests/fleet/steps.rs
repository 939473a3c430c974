//! Several calls for each row, joined into one sheet.

use std::collections::HashSet;

use creditfleet_model::Credits;
use creditfleet_sandbox::Canned;
use creditfleet_testkit::{Cluster, Postgres, wait_for};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::gateway::{Gateway, new_key};
use crate::support::{Fleet, having, json_lines};

pub fn leads() -> Value {
    let question =
        json!([{"role": "user", "content": "{Town}: is {place/title:40} open? {site/data/markdown:50}"}]);
    json!({
        "steps": [
            {"name": "place", "endpoint": "google/maps/search", "payload": {"q": "cafes in {Town}"},
             "each": "/places", "unique": "/feature_id"},
            {"name": "detail", "endpoint": "google/maps/detail", "payload": {"feature_id": "{place/feature_id}"}},
            {"name": "site", "endpoint": "web/scrape", "payload": {"url": "{detail/place/website}"}},
            {"name": "label", "endpoint": "chat/completions",
             "payload": {"model": "small-1", "max_tokens": 20, "messages": question}},
        ],
        "columns": {"Town": "{Town}", "Id": "{place/feature_id}", "Name": "{place/title}", "Rank": "{place/rank}",
                    "Site": "{detail/place/website}", "Answer": "{label/choices/0/message/content}"},
    })
}

pub fn write_leads(fleet: &Fleet) {
    fleet.write("leads.yaml", &format!("{:#}", leads()));
    fleet.write("towns.csv", "Town,Owner\nLeeds,Ann\n,Bo\nYork,Cy\n");
}

fn leads_fleet() -> Fleet {
    let fleet = Fleet::new(json!({"provider": "sandbox"}));
    write_leads(&fleet);
    fleet
}

fn credits_of(rows: &[Value]) -> Credits {
    rows.iter().map(|row| Credits::from_f64(row["cost"].as_f64().unwrap()).unwrap()).sum()
}

/// Each town has ten places, of which they share one.
#[track_caller]
pub fn check_leads(rows: &[Value]) {
    let places: Vec<_> = rows.iter().filter(|row| row["Id"].is_string()).collect();
    assert_eq!(
        (places.len(), HashSet::<&Value>::from_iter(places.iter().map(|row| &row["Id"])).len()),
        (19, 19)
    );
    assert!(places.is_sorted_by_key(|row| (row["Town"].as_str(), row["Rank"].as_u64())));
    for row in &places {
        let asked =
            format!("{}: is {} open? # ", row["Town"].as_str().unwrap(), row["Name"].as_str().unwrap());
        match row["Site"].is_string() {
            true => assert!(
                row["status"] == "succeeded" && row["Answer"].as_str().unwrap().contains(&asked),
                "{row}"
            ),
            false => assert!(
                row["status"] == "stopped" && row["stopped_at"] == "site" && row["Answer"].is_null(),
                "{row}"
            ),
        }
    }
    assert!(places.iter().any(|row| row["status"] == "stopped"));
}

#[test]
fn a_sheet_comes_back_in_its_order_and_its_costs_add_up() {
    let fleet = leads_fleet();
    fleet.cli("run towns.csv --steps leads.yaml --job leads --keep -o out.jsonl", 0).says("1 stopped");
    let rows = json_lines(&fleet.read("out.jsonl"));
    check_leads(&rows);
    let blank = having(&rows, "Owner", "Bo");
    assert_eq!(
        (blank.len(), &blank[0]["status"], &blank[0]["stopped_at"]),
        (1, &json!("stopped"), &json!("place"))
    );
    assert!(rows.is_sorted_by_key(|row| row["Owner"].as_str()));
    assert_eq!((credits_of(&rows), fleet.sandbox.books().repeats), (fleet.sandbox.books().billed, 0));
    assert_eq!(fleet.results("leads"), rows);
    let calls = fleet.results("leads --status succeeded");
    assert!(
        calls[0]["body"]["places"].is_array() && calls[0]["kept"] == json!({"Town": "Leeds", "Owner": "Ann"})
    );
    fleet.cli("results leads --csv --columns Name,statsu", 0).says("Name,statsu\r\nPlace ").says("`status`");
}

#[test]
fn a_replay_goes_on_from_the_step_that_failed_and_drops_what_the_job_has_had() {
    let fleet = leads_fleet();
    fleet.sandbox.intercept(|call| {
        (call.endpoint == "web/scrape" || call.query().contains("York")).then(|| Canned::refusal(1000))
    });
    fleet.cli("run towns.csv --steps leads.yaml --job leads", 4);
    let rows = fleet.results("leads");
    let failed = having(&rows, "status", "failed");
    assert!(
        failed[0]["stopped_at"] == "site" && failed[0]["Name"].is_string() && failed[0]["why"].is_string()
    );
    assert_eq!(failed.last().unwrap()["stopped_at"], "place");
    fleet.sandbox.intercept(|_| None);
    fleet.cli("replay leads", 0);
    let rows = fleet.results("leads");
    check_leads(&rows);
    assert_eq!((credits_of(&rows), fleet.sandbox.books().repeats), (fleet.sandbox.books().billed, 0));
}

#[test]
fn a_cap_is_kept_and_a_later_step_has_pages_and_a_reuse_of_its_own() {
    let fleet = leads_fleet();
    let steps = json!({"steps": [
        {"name": "place", "endpoint": "google/maps/search", "payload": {"q": "{Town}", "page": "{From}"}, "each": "/places", "limit": 2},
        {"name": "hit", "endpoint": "google/search", "payload": {"q": "{place/title}"}, "pages": 2, "limit": 3, "reuse": "1h"},
        {"name": "site", "endpoint": "web/scrape", "payload": {"url": "{hit/link}"}},
    ], "columns": {"Link": "{hit/link}", "Read": "{site/data/url}", "Typo": "{site/data/titel}"}});
    fleet.write("deep.yaml", &steps.to_string());
    fleet.write("one.csv", "Town,From\nLeeds,2\n");
    fleet
        .cli("run one.csv --steps deep.yaml --job first -o out.jsonl", 0)
        .says("the nearest is `site/data/title`");
    let rows = json_lines(&fleet.read("out.jsonl"));
    assert!(rows.len() == 12 && rows.iter().all(|row| row["Link"].is_string() && row["Link"] == row["Read"]));
    assert_eq!(
        (fleet.billed(), &fleet.results("first --status succeeded")[0]["payload"]["page"]),
        (18.0, &json!(2))
    );
    fleet.cli("run one.csv --steps deep.yaml --job second --max-credits 9", 4).says("4 tasks reused");
    assert_eq!((fleet.billed(), having(&fleet.results("second"), "status", "skipped").len()), (27.0, 5));
}

#[test]
fn a_mistake_spends_nothing() {
    let fleet = leads_fleet();
    let text = fleet.read("leads.yaml");
    for (right, wrong, words) in [
        ("{detail/place/website}", "{detial/place/website}", "did you mean `detail`"),
        ("in {Town}", "in {Twon}", "did you mean `Town`"),
        ("web/scrape", "web/scarpe", "did you mean `web/scrape`"),
        ("small-1", "smal-1", "`small-1`"),
        ("\"url\"", "\"uri\"", "no `url`"),
    ] {
        fleet.write("bad.yaml", &text.replacen(right, wrong, 1));
        fleet.cli("run towns.csv --steps bad.yaml", 2).says("bad.yaml: line ").says(words);
    }
    fleet.write("open.yaml", &text.replace(":50}", "}"));
    fleet.cli("run towns.csv --steps open.yaml", 2).says("max_");
    fleet.cli("run towns.csv --steps leads.yaml --pages 2", 2).says("leave out");
    assert_eq!(fleet.sandbox.books().calls, 0);
}

#[test]
fn a_schedule_writes_the_sheet_and_the_dashboard_shows_it() {
    let mut fleet = leads_fleet();
    let schedule =
        json!({"cron": "*/2 * * * * *", "file": "towns.csv", "steps": "leads.yaml", "output": "leads.jsonl"});
    fleet.configure(json!({"schedules": {"leads": schedule}, "dashboard_token": "open-sesame-1234"}));
    let url = fleet.listen();
    let _serve = fleet.spawn("serve");
    wait_for("the sheet", || fleet.path("leads.jsonl").exists());
    let rows = json_lines(&fleet.read("leads.jsonl"));
    check_leads(&rows);
    let job = fleet.results("")[0]["job"].as_str().unwrap().to_owned();
    let (_, page) = fleet.get(&format!("{url}/job?name={job}"), Some("open-sesame-1234")).unwrap();
    assert!(page.contains("<th>Answer") && page.contains(rows[0]["Name"].as_str().unwrap()), "{page}");
}

#[test]
fn a_key_sends_rows_and_gets_no_answer_of_anothers() {
    let (mut fleet, _redis) = Fleet::shared(json!({"provider": "sandbox"}));
    let gateway = Gateway::start(&mut fleet, json!({}));
    let _processes = fleet.start(1);
    let mut steps = leads();
    steps["steps"][1]["reuse"] = "1h".into();
    let order = json!({"job": "leads", "steps": steps, "tasks": [{"Town": "Leeds"}, {}, {"town": "York"}]});
    for name in ["one", "other"] {
        let key = new_key(&fleet, name);
        let url = format!("http://127.0.0.1:{}/_fleet/v1/jobs", gateway.port);
        let post = |order: String| {
            let request =
                creditfleet_client::plain_http().build().unwrap().post(&url).bearer_auth(&key).body(order);
            fleet.runtime.block_on(async { request.send().await.unwrap().text().await.unwrap() })
        };
        assert!(post(order.to_string().replace("in {Town}", "in {Twon}")).contains("steps: line 1"));
        assert!(post(order.to_string()).contains("Step `label`"));
        let rows = gateway.finish(&fleet, &key, "leads");
        check_leads(&rows);
        assert!(credits_of(&rows) > Credits::whole(19 * 3));
    }
}

#[test]
fn steps_outlive_their_coordinator_on_a_cluster_with_postgres() {
    let (cluster, postgres) = (Cluster::start(), Postgres::start());
    let mut fleet = leads_fleet();
    fleet.configure(json!({"redis": cluster.url(), "database": postgres.url()}));
    fleet.configure(json!({"limits": {"credits_per_second": 60, "burst": 3}}));
    let mut processes = fleet.start(2);
    let job = fleet.spawn("submit towns.csv --steps leads.yaml --job leads --wait");
    fleet.until_served(10);
    processes[0].signal(Signal::KILL);
    processes.push(fleet.spawn("coordinator"));
    job.exits(0);
    check_leads(&fleet.results("leads"));
    assert_eq!(fleet.sandbox.books().repeats, 0);
}
