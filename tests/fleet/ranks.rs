//! A rank is right, or says what could not be told.

use std::sync::atomic::{AtomicU32, Ordering};

use creditfleet_sandbox::{Canned, Options};
use creditfleet_testkit::wait_for;
use serde_json::{Value, json};

use crate::support::{Fleet, having, json_lines};

/// In SerpBase's envelope.
fn reply(members: Value) -> Option<Canned> {
    let mut body = json!({"status": 0, "credits_charged": 1});
    body.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    Some(Canned { body: body.to_string().into(), ..Canned::refusal(0) })
}

fn keywords(fleet: &Fleet, count: usize) {
    fleet.write("keywords.txt", &(0..count).map(|number| format!("tea {number}\n")).collect::<String>());
}

#[track_caller]
fn ranks(fleet: &Fleet, flags: &str, code: i32) -> Vec<Value> {
    fleet.cli(&format!("run keywords.txt --rank example.com -o ranks.jsonl {flags}"), code);
    json_lines(&fleet.read("ranks.jsonl"))
}

fn column(rows: &[Value], name: &str) -> Vec<Value> {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| row["payload"]["q"].to_string());
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn wrapped_links_and_passing_empty_pages_change_no_rank() {
    let plain = Fleet::new(json!({"provider": "sandbox"}));
    keywords(&plain, 30);
    let due = ranks(&plain, "", 0);
    assert!(!having(&due, "stopped", "found").is_empty() && !having(&due, "stopped", "end").is_empty());

    for endpoint in ["google/search", "google/search/queued"] {
        let options = Options { wrap_links: true, empty_share: 0.2, ..Options::default() };
        let fleet = Fleet::against(
            options,
            json!({"provider": "sandbox", "retry": {"max_attempts": 1, "base_delay": "20ms"}}),
        );
        keywords(&fleet, 30);
        let flags =
            format!("--endpoint {endpoint} {}", if endpoint.ends_with("queued") { "--pages 2" } else { "" });
        let (rows, books) = (ranks(&fleet, &flags, 0), fleet.sandbox.books());
        let reach = if endpoint.ends_with("queued") { 20 } else { 100 };
        let within = |position: Value| position.as_u64().filter(|&position| position <= reach);
        let positions = |rows| column(rows, "position").into_iter().map(within).collect::<Vec<_>>();
        assert_eq!(positions(&rows), positions(&due));
        assert!(rows.iter().all(|row| !row["url"].to_string().contains("google") && row["unread"] == 0));
        let pages: u64 = rows.iter().map(|row| row["pages"].as_u64().unwrap()).sum();
        let ends = having(&rows, "stopped", "end").len() as u64;
        assert!(books.emptied > 0);
        assert_eq!(books.served, pages + ends + books.emptied);
        fleet.until("the books to match", |status| status["ledger"]["confirmed"] == fleet.billed());
    }
}

#[test]
fn a_job_whose_pages_cannot_be_read_stops_and_can_be_replayed() {
    let fleet = Fleet::new(json!({"limits": {"credits_per_second": 1000, "concurrency": 2}}));
    keywords(&fleet, 60);
    fleet.sandbox.intercept(|_| reply(json!({"organic": [{"link": "/goto?url=CAES1", "heading": "Tea"}]})));
    let rows = ranks(&fleet, "--job ranks", 4);
    assert_eq!(having(&rows, "reason", "unreadable").len(), 60);
    assert!((20..25).contains(&having(&rows, "status", "failed").len()), "{rows:?}");
    assert!(rows.iter().all(|row| row["pages"] == 0 && row["stopped"].is_null()));
    fleet.cli("status ranks", 0).says("/link, /heading");

    fleet.sandbox.intercept(|_| None);
    fleet.cli("replay ranks", 0);
    assert_eq!(having(&fleet.results("ranks --ranks"), "status", "succeeded").len(), 60);
}

#[test]
fn twins_share_their_two_looks_at_an_empty_page() {
    let fleet = Fleet::new(json!({"reuse": "1h", "budget": {"by_tag": {"client": {"*": {"daily": 100}}}}}));
    fleet.sandbox.intercept(|_| reply(json!({})));
    fleet.write("keywords.txt", "tea\n");
    let rows = ranks(&fleet, "--vary tag.client=a,b,c,d,e,f", 0);
    assert_eq!((having(&rows, "stopped", "end").len(), fleet.sandbox.books().calls), (6, 2));
    assert_eq!((&ranks(&fleet, "", 0)[0]["stopped"], fleet.sandbox.books().calls), (&json!("end"), 2));
}

#[test]
fn a_second_look_that_the_cap_does_not_cover_is_no_verdict() {
    let fleet = Fleet::new(json!({}));
    fleet.sandbox.intercept(|_| reply(json!({"organic": []})));
    keywords(&fleet, 1);
    let rows = ranks(&fleet, "--max-credits 1", 4);
    assert_eq!((&rows[0]["stopped"], fleet.sandbox.books().calls), (&json!("budget"), 1));
}

#[test]
fn an_empty_page_that_was_seen_once_goes_to_no_other_task() {
    let (fleet, calls) = (Fleet::new(json!({"reuse": "1h"})), AtomicU32::new(0));
    fleet.sandbox.intercept(move |_| reply(json!({})).filter(|_| calls.fetch_add(1, Ordering::SeqCst) == 0));
    fleet.write("keywords.txt", "tea\ntea\ntea\n");
    fleet.cli("run keywords.txt --endpoint google/search --job plain", 0);
    let is_empty = |result: &&Value| result["body"]["organic"].is_null();
    assert_eq!((fleet.results("plain").iter().filter(is_empty).count(), fleet.sandbox.books().calls), (1, 2));
}

#[test]
fn hits_that_cannot_be_told_are_counted_and_the_row_has_the_fleets_date() {
    let fleet = Fleet::new(json!({"budget": {"timezone": "Pacific/Kiritimati"}}));
    fleet.sandbox.intercept(|call| {
        let last = if call.payloads[0]["page"] == 2 { "https://example.com/" } else { "https://b.test/" };
        let links = ["/goto?url=x", "https://a.test/", last, "/goto?url=y"];
        reply(json!({"organic": links.map(|link| json!({"link": link}))}))
    });
    keywords(&fleet, 1);
    let row = &ranks(&fleet, "--job ranks", 0)[0];
    assert_eq!((&row["position"], &row["unread"]), (&json!(7), &json!(3)));
    let last = having(&fleet.results("ranks"), "stopped", "found")[0]["finished_at"].clone();
    let at: jiff::Timestamp = last.as_str().unwrap().parse().unwrap();
    assert_eq!(row["date"], at.in_tz("Pacific/Kiritimati").unwrap().date().to_string());
}

#[test]
fn a_later_first_page_is_refused_by_every_way_in() {
    let (fleet, redis) = Fleet::shared(json!({}));
    keywords(&fleet, 1);
    fleet.cli("run keywords.txt --rank example.com --set page=3", 2).says("`page` is 3");
    let _processes = fleet.start(1);
    for (id, page) in [("late", 3), ("first", 1)] {
        let task =
            format!(r#"id {id} endpoint google/search payload {{"q":"tea","page":{page}}} rank example.com"#);
        redis.ask::<String>(&format!("XADD cf:{{default}}:inbox * {task}"));
    }
    let ended = |status: &str| fleet.results(&format!("--ranks --status {status}"));
    wait_for("both", || ended("rejected,succeeded").len() == 2);
    assert_eq!([&ended("rejected")[0]["id"], &ended("succeeded")[0]["id"]], ["late", "first"]);
}
