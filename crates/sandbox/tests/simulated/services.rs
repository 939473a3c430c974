//! Pages, places, tickets and chat, and the `sandbox` profile that describes them.

use std::time::Duration;

use creditfleet_client::Client;
use creditfleet_model::Credits;
use creditfleet_model::reply::{Answer, Item, Outcome, Reply};
use creditfleet_provider::profile::Profile;
use creditfleet_testkit::eventually;
use serde_json::{Value, json};

use crate::{Running, start};

fn client(api: &Running) -> Client {
    let patience = Duration::from_secs(60);
    Client::new(Profile::builtin("sandbox").unwrap(), &api.url, "key".into(), patience, patience).unwrap()
}

fn whole(reply: Reply) -> (Item, String) {
    let Answer::Whole(item) = reply.answer else { panic!("{reply:?}") };
    let body = String::from_utf8(item.body.to_vec()).unwrap();
    (item, body)
}

fn prompt(model: &str, max_tokens: u32) -> Value {
    json!({"model": model, "max_tokens": max_tokens, "messages": [{"role": "user", "content": "Is it ripe yet"}]})
}

#[tokio::test]
async fn pages_hold_each_known_site_at_most_once_and_come_to_an_end() {
    let api = start("--latency 0s").await;
    let mut positions = Vec::new();
    for keyword in 0..12 {
        let mut links = Vec::new();
        for page in 1..=11 {
            let reply = api.post("google/search", json!({"q": format!("k{keyword}"), "page": page})).await;
            let hits = reply["organic"].as_array().unwrap();
            assert!(hits.first().is_none_or(|hit| hit["rank"] == 1) && (page <= 10 || hits.is_empty()));
            links.extend(hits.iter().map(|hit| hit["link"].as_str().unwrap().to_owned()));
        }
        let is_known = |link: &String| link.starts_with("https://example.com/");
        assert!(links.len() >= 70 && links.iter().filter(|link| is_known(link)).count() <= 1);
        positions.extend(links.iter().position(is_known));
    }
    assert!(positions.iter().any(|&at| at < 10) && positions.iter().any(|&at| at >= 10), "{positions:?}");
}

#[tokio::test]
async fn a_place_has_details_under_its_feature_id() {
    let api = start("").await;
    let places = api.post("google/maps/search", json!({"q": "cafes"})).await["places"].take();
    assert_ne!(places[0]["feature_id"], places[1]["feature_id"]);
    let details = api.post("google/maps/detail", json!({"feature_id": places[3]["feature_id"]})).await;
    assert!(details["place"]["title"] == places[3]["title"] && details["place"]["phone"].is_string());
}

#[tokio::test]
async fn a_ticket_is_billed_once_however_often_it_is_polled() {
    for (wait, is_ready) in [("1h", false), ("0s", true)] {
        let api = start(&format!("--ticket-wait {wait}")).await;
        let client = client(&api);
        let entry = client.profile().catalog.get("google/search/queued").unwrap();
        let (submit, body) = whole(client.call(&entry.path, r#"{"q":"tea"}"#.into()).await);
        assert!(submit.is_pending() && submit.charge == Some(entry.price));
        let collect = entry.collect.as_ref().unwrap();
        let (poll, body) = whole(client.poll(collect, &collect.ticket_in(&body).unwrap()).await);
        assert_eq!((poll.is_pending(), body.contains("organic")), (!is_ready, is_ready));
        assert_eq!(poll.charge, Some(entry.price));
        assert_eq!(whole(client.poll(collect, "t-9").await).0.outcome, Outcome::Invalid);
        let all = api.sandbox.books();
        assert_eq!((all.polls, all.billed), (2, entry.price));
    }
}

#[tokio::test]
async fn a_chat_reply_uses_its_share_and_is_billed_at_the_profiles_rates() {
    let api = start("--reply-share 0.1").await;
    let (client, mut metered) = (client(&api), Credits::ZERO);
    let usage = client.profile().catalog.get("chat/completions").unwrap().usage.as_ref().unwrap();
    for model in usage.rates.keys() {
        let payload = prompt(model, 500).to_string();
        let (_, body) = whole(client.call("chat/completions", payload.clone().into()).await);
        metered += usage.bound(&payload, Credits::ZERO).unwrap().metering.read(&body).unwrap().credits;
    }
    let all = api.sandbox.books();
    assert_eq!((all.tokens, all.billed), (2 * (4 + 50), metered));
    let unknown = api.request("v1/chat/completions", prompt("other", 5)).send().await.unwrap();
    assert_eq!(unknown.status(), 400);
}

#[tokio::test]
async fn windows_throttle_what_they_have_no_room_for() {
    let api = start("--reply-share 1 --request-window 3/1h --token-window 250/1h").await;
    let mut statuses = Vec::new();
    for max_tokens in [100, 100, 100, 10, 10] {
        let reply = api.request("chat/completions", prompt("small-1", max_tokens)).send().await.unwrap();
        statuses.push(reply.status().as_u16());
    }
    assert_eq!(statuses, [200, 200, 429, 200, 429]);
    let books = api.get("sandbox/books").await;
    let counts = ["throttled", "throttled_by_token_window", "throttled_by_request_window"];
    assert_eq!(counts.map(|name| books[name].as_u64().unwrap()), [2, 1, 1]);

    let sliding = start("--request-window 1/100ms").await;
    sliding.search("first").await;
    eventually("room in the window", async || sliding.search("next").await["status"] == 0).await;
}
