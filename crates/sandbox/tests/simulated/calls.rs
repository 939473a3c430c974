use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_sandbox::Canned;
use creditfleet_testkit::eventually;
use serde_json::json;

use crate::start;

#[tokio::test]
async fn the_same_payload_gets_the_same_results_and_counts_as_a_repeat() {
    let api = start("").await;
    let (first, second) = (api.search("Flat white").await, api.search("Flat white").await);
    assert_eq!((&first["status"], &first["query"]), (&json!(0), &json!("Flat white")));
    assert!(first["organic"][0]["link"].as_str().unwrap().ends_with("/guide/flat-white"), "{first}");
    assert_eq!(first["organic"], second["organic"]);
    assert_ne!(first["request_id"], second["request_id"]);

    let places = api.post("google/maps/search", json!({"q": "Flat white"})).await;
    assert_eq!((&places["places"][2]["rank"], &places["credits_charged"]), (&json!(3), &json!(2)));
    let books = api.sandbox.books();
    assert_eq!((books.calls, books.served, books.repeats, books.billed), (3, 3, 1, Credits::whole(4)));
}

#[tokio::test]
async fn a_batch_is_one_call_whose_items_fail_alone() {
    let api = start("--error-share 0.3").await;
    let answers = api.batch(200).await;
    let (mut served, answers) = (0, answers.as_array().unwrap());
    for (n, answer) in answers.iter().enumerate().filter(|(_, answer)| answer["status"] != 1503) {
        assert_eq!(answer["query"], n.to_string());
        served += 1;
    }
    let books = api.sandbox.books();
    assert!((120..160).contains(&served), "{served}");
    assert_eq!((answers.len(), books.calls, books.billed), (200, 1, Credits::whole(served)));
}

#[tokio::test]
async fn bad_requests_get_serpbase_codes_and_are_free() {
    let api = start("--key key").await;
    assert_eq!(api.post("google/serch", json!({})).await["status"], 1004);
    assert_eq!(api.post("google/search", json!([{}])).await["status"], 1000);
    assert_eq!(api.post("google/search/batch", json!({})).await["status"], 1000);
    assert_eq!(api.sandbox.books().billed, Credits::ZERO);
    assert_eq!(api.search("a").await["status"], 0);

    let locked = start("--key other").await;
    assert_eq!(locked.search("a").await["status"], 1001);
    assert_eq!(locked.get("account/credits").await["status"], 1001);
}

#[tokio::test]
async fn a_hook_answers_in_the_providers_place_and_may_use_the_sandbox() {
    let api = start("").await;
    let sandbox = api.sandbox.clone();
    api.sandbox.intercept(move |call| {
        assert_eq!(sandbox.books().calls, call.number);
        let headers = vec![("Content-Type".into(), "text/html".into())];
        (call.query() == "bad").then(|| Canned { http: 502, headers, ..Canned::refusal(1502) })
    });
    let canned = api.request("google/search", json!({"q": "bad"})).send().await.unwrap();
    let types: Vec<_> = canned.headers().get_all("content-type").iter().collect();
    assert_eq!(canned.status(), 502);
    assert_eq!(types, ["text/html"]);
    assert_eq!(api.search("good").await["status"], 0);
    assert_eq!(api.sandbox.books().billed, Credits::whole(1));
}

#[tokio::test]
async fn a_call_whose_client_hangs_up_is_billed_and_stays_open() {
    let api = start("--latency 1h --concurrency-limit 1").await;
    let call = tokio::spawn(api.request("google/search", json!({})).send());
    eventually("the call", async || api.sandbox.books().open == 1).await;
    call.abort();
    assert!(call.await.is_err());
    assert_eq!(api.search("next").await["status"], 1029);
    let books = api.sandbox.books();
    assert_eq!((books.open, books.peak_open, books.billed), (1, 2, Credits::whole(1)));
}

#[tokio::test]
async fn shutting_down_does_not_wait_out_the_latency() {
    let api = start("--latency 1h").await;
    let call = tokio::spawn(api.request("google/search", json!({})).send());
    eventually("the call", async || api.sandbox.books().open == 1).await;
    api.shutdown.cancel();
    assert_eq!(call.await.unwrap().unwrap().status(), 200);
    tokio::time::timeout(Duration::from_secs(60), api.server).await.unwrap().unwrap().unwrap();
}
