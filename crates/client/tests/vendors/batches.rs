//! Batch shapes, and answers that cannot be matched to their payloads.

use creditfleet_model::reply::{Answer, Item, Outcome, Reply};

use crate::mock::{Mock, builtin, credits, profile, whole};

const PAYLOADS: &[&str] = &[r#"{"id":"a"}"#, r#"{"id":"b"}"#];
const BY_INDEX: &str = "batch: {items: /data, match: {index: /n}}";
const BY_KEY: &str = "batch: {items: /data, match: {key: {payload: /id, reply: /for}}}";
const BY_MEMBER: &str = "batch: {items: /data, match: {key: {payload: /id}}}";

fn items(reply: Reply) -> Vec<Item> {
    let Answer::Items(items) = reply.answer else { panic!("answered as a whole: {reply:?}") };
    items
}

#[tokio::test]
async fn an_array_is_answered_in_order_and_each_item_fails_alone() {
    let mock = Mock::new(builtin("serpbase")).await;
    let body = r#"[{"status":0,"credits_charged":0.25,"n":1.10}, {"status":1000,"error":"no q"}]"#;
    let items = items(mock.batch(PAYLOADS, 200, body).await);
    assert_eq!(mock.last().body, r#"[{"id":"a"},{"id":"b"}]"#);
    let seen: Vec<_> = items.iter().map(|item| (item.outcome, item.charge)).collect();
    assert_eq!(seen, [(Outcome::Success, Some(credits("0.25"))), (Outcome::Invalid, Some(credits("0")))]);
    assert_eq!(items[0].body, r#"{"status":0,"credits_charged":0.25,"n":1.10}"#);
}

#[tokio::test]
async fn a_batch_can_fail_as_a_whole() {
    let mock = Mock::new(builtin("serpbase")).await;
    let cases = [
        (200, r#"{"status":1029}"#, Outcome::Throttled),
        (200, r#"{"status":1004}"#, Outcome::Invalid),
        (500, r#"[{"status":0},{"status":0}]"#, Outcome::Transient),
    ];
    for (status, body, outcome) in cases {
        assert_eq!(whole(mock.batch(PAYLOADS, status, body).await).outcome, outcome);
    }
}

#[tokio::test]
async fn a_wrapped_batch_has_fixed_members_once_and_items_with_rules_of_their_own() {
    let yaml = "request: {body: {lang: en}}\nbatch:\n  wrap: inputs\n  items: /data\n  item:\n    \
                charge: /cost\n    rules: [{at: /error, outcome: invalid}]";
    let mock = Mock::new(profile(yaml)).await;
    let items = items(mock.batch(PAYLOADS, 200, r#"{"data":[{"cost":2},{"error":"no"}]}"#).await);
    assert_eq!(mock.last().body, r#"{"lang":"en","inputs":[{"id":"a"},{"id":"b"}]}"#);
    assert_eq!((items[0].charge, items[1].outcome), (Some(credits("2")), Outcome::Invalid));
}

#[tokio::test]
async fn answers_out_of_order_find_their_payloads() {
    let cases = [
        (BY_INDEX, r#"{"data":[{"n":1},{"n":0}]}"#, [r#"{"n":0}"#, r#"{"n":1}"#]),
        (BY_KEY, r#"{"data":[{"for":"b"},{"for":"a"}]}"#, [r#"{"for":"a"}"#, r#"{"for":"b"}"#]),
        (BY_MEMBER, r#"{"data":{"b":[2],"a":[1]}}"#, ["[1]", "[2]"]),
    ];
    for (yaml, body, bodies) in cases {
        let items = items(Mock::new(profile(yaml)).await.batch(PAYLOADS, 200, body).await);
        assert_eq!(items.iter().map(|item| item.body.clone()).collect::<Vec<_>>(), bodies);
    }
}

#[tokio::test]
async fn answers_that_do_not_fit_are_matched_to_no_payload() {
    let cases = [
        ("", "[]"),
        ("", "[{}]"),
        ("", "[{},{},{}]"),
        ("", "[{},{}"),
        ("", "{}"),
        (BY_INDEX, r#"{"data":[{"n":0},{"n":0}]}"#),
        (BY_INDEX, r#"{"data":[{"n":1},{"n":2}]}"#),
        (BY_KEY, r#"{"data":[{"for":"a"},{}]}"#),
        (BY_MEMBER, r#"{"data":{"a":1}}"#),
        (BY_MEMBER, r#"{"data":{"a":1,"b":2,"c":3}}"#),
    ];
    for (yaml, body) in cases {
        let item = whole(Mock::new(profile(yaml)).await.batch(PAYLOADS, 200, body).await);
        assert_eq!((item.outcome, item.charge), (Outcome::Transient, None), "{body}");
        assert!(item.detail.starts_with("the reply to a batch of 2 "), "{}", item.detail);
    }
}

#[tokio::test]
async fn a_batch_that_could_not_be_matched_is_not_sent() {
    for (yaml, payloads) in
        [(BY_KEY, &[PAYLOADS[0]; 2][..]), (BY_KEY, &["{}"]), ("request: {method: GET}", PAYLOADS)]
    {
        let mock = Mock::new(profile(yaml)).await;
        assert_eq!(whole(mock.batch(payloads, 200, "[]").await).outcome, Outcome::Invalid);
        assert!(mock.received().is_empty());
    }
}

#[tokio::test]
async fn a_charge_in_a_header_is_not_given_to_each_item() {
    let mock = Mock::new(profile("reply: {charge: header Cost}")).await;
    let client = mock.will(crate::mock::reply(200, &[("Cost", "2")], "[{},{}]"));
    let items = items(client.call_batch("a", &["{}".into(), "{}".into()]).await);
    assert_eq!((items[0].charge, items[1].charge), (None, None));
}
