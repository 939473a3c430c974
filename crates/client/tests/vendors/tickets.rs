//! Submits and polls.

use creditfleet_model::reply::{Answer, Item, Outcome};
use creditfleet_provider::catalog::Catalog;
use creditfleet_provider::catalog::collect::Collect;
use serde_json::{Value, json};

use crate::mock::{KEY, Mock, builtin, credits, reply, whole};

const SUBMIT: &str = "serp/google/organic/task_post";
const PAYLOADS: &[&str] = &["{}", r#"{"keyword":"a"}"#];

fn dataforseo(tasks: Value) -> String {
    json!({"status_code": 20000, "cost": 0.0006, "tasks": tasks}).to_string()
}

fn created() -> Value {
    json!({"id": "07-1535", "status_code": 20100, "status_message": "Task Created.", "cost": 0.0006})
}

fn collect() -> Collect {
    builtin("dataforseo").catalog.get(SUBMIT).unwrap().collect.as_ref().unwrap().clone()
}

#[track_caller]
fn check_made(item: &Item) {
    assert!(item.is_pending() && item.charge == Some(credits("0.0006")), "{item:?}");
    assert_eq!(collect().ticket_in(std::str::from_utf8(&item.body).unwrap()).unwrap(), "07-1535");
}

#[tokio::test]
async fn a_lone_submit_and_an_item_of_a_batch_have_their_tickets_in_one_place() {
    let mock = Mock::new(builtin("dataforseo")).await;
    check_made(&whole(mock.call(200, &[], &dataforseo(json!([created()]))).await));

    let refused =
        json!({"id": "07-1534", "status_code": 40501, "status_message": "Invalid Field", "cost": 0});
    let answer = mock.batch(PAYLOADS, 200, &dataforseo(json!([refused, created()]))).await.answer;
    assert_eq!(mock.last().body, r#"[{},{"keyword":"a"}]"#);
    let Answer::Items(items) = answer else { panic!("{answer:?}") };
    assert_eq!((items[0].outcome, items[0].charge), (Outcome::Invalid, Some(credits("0"))));
    check_made(&items[1]);
}

#[tokio::test]
async fn a_batch_of_submits_can_fail_as_a_whole() {
    let mock = Mock::new(builtin("dataforseo")).await;
    let throttled = whole(mock.batch(PAYLOADS, 200, r#"{"status_code":40202,"tasks":null}"#).await);
    assert_eq!(throttled.outcome, Outcome::Throttled);
    let short = whole(mock.batch(PAYLOADS, 200, &dataforseo(json!([created()]))).await);
    assert!(short.outcome == Outcome::Transient && !short.is_pending() && short.charge.is_none());
}

#[tokio::test]
async fn a_poll_is_pending_until_the_task_is_done() {
    let mock = Mock::new(builtin("dataforseo")).await;
    for (code, is_pending) in [(40601, true), (40602, true), (20000, false)] {
        let client = mock.will(reply(200, &[], dataforseo(json!([{"status_code": code}]))));
        let item = whole(client.poll(&collect(), "07-1535").await);
        assert_eq!((item.is_pending(), item.outcome == Outcome::Success), (is_pending, !is_pending));
        assert_eq!(mock.last().line, "GET /v3/serp/google/organic/task_get/advanced/07-1535");
    }
}

#[tokio::test]
async fn a_ticket_stays_within_its_part_of_the_path() {
    let catalog =
        Catalog::parse("a: {price: 1, collect: {ticket: /id, path: 'searches/{ticket}/all'}}").unwrap();
    let (collect, mock) =
        (catalog.get("a").unwrap().collect.as_ref().unwrap(), Mock::new(builtin("serpapi")).await);
    for (ticket, sent) in [
        ("../../account", "..%2F..%2Faccount"),
        ("a?b=1#c", "a%3Fb=1%23c"),
        ("%2e%2e", "%252e%252e"),
        ("a\\b c", "a%5Cb%20c"),
        ("{ticket}é", "%7Bticket%7D%C3%A9"),
    ] {
        mock.client.poll(collect, ticket).await;
        assert_eq!(mock.last().line, format!("GET /searches/{sent}/all?api_key={KEY}"));
    }
    for ticket in ["", ".", "..", ".\t.", &"a".repeat(300)] {
        assert_eq!(whole(mock.client.poll(collect, ticket).await).outcome, Outcome::Invalid);
    }
    assert!(mock.received().is_empty());
}
