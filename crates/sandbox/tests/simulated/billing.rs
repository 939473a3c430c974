use creditfleet_model::Credits;
use creditfleet_testkit::eventually;
use serde_json::json;

use crate::start;

#[tokio::test]
async fn an_empty_account_refuses_until_it_is_topped_up() {
    let api = start("--balance 1 --price google/search=0.75").await;
    assert_eq!(api.search("a").await["credits_charged"], 0.75);
    assert_eq!(api.search("b").await["status"], 1020);
    assert_eq!(api.request("sandbox/top-up?credits=-1", json!({})).send().await.unwrap().status(), 400);
    assert_eq!(api.post("sandbox/top-up?credits=2", json!({})).await["balance"], 2.25);
    api.sandbox.set_price("google/search", Credits::whole(2));
    assert_eq!(api.search("b").await["credits_charged"], 2);
    let books = api.get("sandbox/books").await;
    assert_eq!(json!([books["refused"], books["billed"], books["balance"]]), json!([1, 2.75, 0.25]));
}

#[tokio::test]
async fn expiring_credits_are_spent_first() {
    let api = start("--balance 10 --expiring 3").await;
    api.batch(2).await;
    api.sandbox.set_balance(Credits::whole(20));
    let read = api.get("account/credits").await;
    assert_eq!(
        json!([read["credits"], read["permanent_credits"], read["expiring_credits"]]),
        json!([21, 20, 1])
    );
    assert!(read["expiring_expires_at"].as_i64().unwrap() > jiff::Timestamp::now().as_second() + 29 * 86_400);
    assert_eq!(api.sandbox.books().balance_reads, 1);
}

#[tokio::test]
async fn expiry_takes_credits_but_bills_nothing() {
    let api = start("--balance 10 --expiring 3 --expires-in 50ms").await;
    eventually("the expiry", async || api.get("account/credits").await["credits"] == 10).await;
    assert_eq!(api.get("account/credits").await["expiring_expires_at"], 0);
    assert_eq!(api.sandbox.books().billed, Credits::ZERO);
}

#[tokio::test]
async fn some_null_charges_are_billed_and_reach_the_balance_late() {
    let start_with = async |lag| {
        let api = start(&format!("--balance 1000 --null-share 0.5 --billing-lag {lag}")).await;
        let answers = api.batch(400).await;
        let nulls =
            answers.as_array().unwrap().iter().filter(|item| item["credits_charged"].is_null()).count();
        assert_eq!(api.sandbox.books().unreported, Credits::whole(nulls as i64));
        api
    };
    let books = start_with("1h").await.sandbox.books();
    assert_eq!(books.reported + books.unreported, Credits::whole(400));
    assert!((70.0..130.0).contains(&(books.billed - books.reported).to_f64()), "{books:?}");
    assert_eq!(books.balance, Credits::whole(1000) - books.reported);

    let same_seed = start_with("50ms").await;
    let settled = Credits::whole(1000) - books.billed;
    eventually("the late charges", async || same_seed.sandbox.books().balance == settled).await;
}
