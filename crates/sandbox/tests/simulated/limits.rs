use creditfleet_model::Credits;
use creditfleet_testkit::eventually;
use serde_json::json;

use crate::start;

#[tokio::test]
async fn the_credit_limit_is_hidden_and_can_be_lifted() {
    let api = start("--credit-limit 0.001 --retry-after 1.5s").await;
    assert_eq!(api.post("google/maps/detail", json!({})).await["status"], 0);
    let throttle = api.request("google/search", json!({})).send().await.unwrap();
    assert_eq!(throttle.headers()["retry-after"], "1.5");
    assert!(!throttle.headers().contains_key("x-ratelimit-limit"));
    api.sandbox.set_credit_limit(None);
    assert_eq!(api.search("a").await["status"], 0);

    let books = api.sandbox.books();
    let arrived: Credits = books.credits_by_second.iter().map(|(_, credits)| *credits).sum();
    assert_eq!((books.throttled, books.billed, arrived), (1, Credits::whole(4), Credits::whole(5)));
}

#[tokio::test]
async fn a_batch_dearer_than_the_bucket_goes_when_it_is_full() {
    let api = start("--credit-limit 100").await;
    assert!(api.batch(50).await.is_array());
    eventually("the bucket to refill", async || api.batch(50).await.is_array()).await;
}

#[tokio::test]
async fn the_request_limit_is_announced_and_starts_afresh_each_second() {
    let api = start("--request-limit 2").await;
    let first = api.request("google/search", json!({})).send().await.unwrap();
    assert_eq!(first.headers()["x-ratelimit-limit"], "2");
    assert_eq!(first.headers()["x-ratelimit-remaining"], "1");
    eventually("a throttle", async || api.search("a").await["status"] == 1029).await;
    eventually("the next second", async || api.search("a").await["status"] == 0).await;
}
