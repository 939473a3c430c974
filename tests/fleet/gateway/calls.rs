//! What a call gets, and what its headers may ask for.

use creditfleet_model::Credits;
use creditfleet_sandbox::Canned;
use creditfleet_testkit::{Redis, wait_for};
use serde_json::json;

use super::{Gateway, bearer, new_key, result_of};
use crate::support::{Fleet, KEY, in_project};

#[test]
fn a_call_is_a_task_on_its_keys_terms() {
    let redis = Redis::with_options(&["--include", in_project("deploy/redis-users.conf").to_str().unwrap()]);
    let url = redis.url().replace("://", "://fleet:FLEET_PASSWORD@");
    let mut fleet = Fleet::new(json!({"redis": url, "budget": {"by_tag": {"client": {"*": {"daily": 50}}}}}));
    let (app, plain) = (new_key(&fleet, "app --tag client=acme --priority P2"), new_key(&fleet, "plain"));
    let (gateway, admin) = (Gateway::start(&mut fleet, json!({})), new_key(&fleet, "admin --admin"));
    let _processes = fleet.start(1);

    let asked = ["Creditfleet-Priority: P0", r#"Creditfleet-Tags: {"client":"ACME","team":"seo"}"#];
    let first = gateway.search(&app, "tea", &asked).reply();
    let books =
        ["creditfleet-credits", "creditfleet-reused", "content-type"].map(|name| first.is_ok().header(name));
    assert_eq!(books, ["1", "false", "application/json"].map(Some));
    let result = result_of(&redis, first.task());
    assert_eq!([&result["priority"], &result["tags"]], ["2", r#"{"client":"acme","team":"seo"}"#]);
    assert_eq!((&result["body"], &result["job"][..]), (&first.body, ""));

    wait_for("the answer to be stored", || redis.ask::<u64>("XLEN cf:{default}:journal") == 0);
    let reused =
        gateway.search(&admin, "tea", &["Cache-Control: max-age=60", "Creditfleet-Priority: 3"]).reply();
    assert_eq!((&reused.body, reused.header("creditfleet-reused")), (&first.body, Some("true")));
    assert_eq!(result_of(&redis, reused.task())["priority"], "3");
    assert!(!format!("{reused:?}").contains(first.task()));
    let fresh = gateway.search(&plain, "tea", &["Cache-Control: max-age=60, no-cache"]).reply();
    assert_eq!(fresh.header("creditfleet-reused"), Some("false"));

    gateway.search(&plain, "private", &["Cache-Control: no-store"]).reply().is_ok();
    wait_for("the call to be in the ledger", || redis.ask::<u64>("XLEN cf:{default}:journal") == 0);
    let again = gateway.search(&plain, "private", &["Cache-Control: max-age=60"]).reply();
    assert_eq!(again.header("creditfleet-reused"), Some("false"));

    let as_beta = [r#"Creditfleet-Tags: {"client":"beta"}"#];
    gateway.search(&app, "a", &as_beta).reply().refuses(403, "forbidden", "belongs to the key");
    gateway.search(&plain, "a", &as_beta).reply().refuses(403, "forbidden", "only an admin key");
    gateway.search(&admin, "a", &as_beta).reply().is_ok();

    let path = format!("/_fleet/v1/tasks/{}", first.task());
    assert_eq!(
        [&app, &plain, &admin, "none"].map(|key| gateway.get(key, &path).status),
        [200, 404, 200, 401]
    );
    assert_eq!(gateway.get(&app, &path).body, first.body);
    assert_eq!(fleet.sandbox.books().billed, Credits::whole(5));
    wait_for("the ids to be dropped", || redis.ask::<u64>("ZCARD cf:{default}:seen") == 0);
    fleet.cli("health gateway", 0);
}

#[test]
fn bad_requests_are_refused_and_nothing_is_sent() {
    let (mut fleet, redis) = Fleet::shared(json!({}));
    let (gateway, key) = (Gateway::start(&mut fleet, json!({})), new_key(&fleet, "app"));
    let post = |line: &str, body: &str| gateway.send(line, &[&bearer(&key)], body).reply();

    for line in
        ["GET /", "POST /google/search", "GET /account/credits", "GET /_fleet/v1/x", "PUT /_fleet/v1/tasks/a"]
    {
        gateway.send(line, &[], "").reply().refuses(401, "bad_key", "keys create");
    }
    gateway.search(KEY, "a", &[]).reply().refuses(401, "bad_key", "no fleet key");
    gateway.search(&format!("{key}0"), "a", &[]).reply().refuses(401, "bad_key", "unknown");
    post("POST /google/serch", "{}").refuses(404, "not_found", "`/google/search`");
    for path in ["/google/search/../news", "//google/search", "/google%2Fsearch", "/sandbox/top-up"] {
        post(&format!("POST {path}"), r#"{"q":"a"}"#).refuses(404, "not_found", "catalog");
    }
    post("GET /google/search", "").refuses(405, "wrong_method", "POST");

    let deep = format!(r#"{{"q":"a","b":{}{}}}"#, "[".repeat(64), "]".repeat(64));
    let bodies = [
        (r#"{"q": "#, "not JSON"),
        (r#"[{"q":"a"}]"#, "not an array"),
        ("7", "not a JSON object"),
        (r#"{"q":"a","q":"b"}"#, "`q` twice"),
        (r#"{"gl":"us"}"#, "no `q`"),
        (&deep, "64 deep"),
    ];
    for (body, words) in bodies {
        assert!(!post("POST /google/search", body).refuses(400, "bad_request", words).invites_retry());
    }
    for header in ["Creditfleet-Priority: 9", "Creditfleet-Tags: [1]", "Cache-Control: max-age=soon"] {
        gateway.search(&key, "a", &[header]).reply().refuses(
            400,
            "bad_request",
            header.split(':').next().unwrap(),
        );
    }
    assert_eq!(redis.ask::<u64>("XLEN cf:{default}:inbox"), 0);
}

#[test]
fn a_failure_is_the_providers_own_and_invites_no_retry() {
    let (mut fleet, _redis) = Fleet::shared(json!({"retry": {"max_attempts": 2, "base_delay": "10ms"}}));
    let (gateway, key) = (Gateway::start(&mut fleet, json!({})), new_key(&fleet, "app"));
    let body = json!({"status": 1500, "error": format!("down, {KEY}")}).to_string();
    fleet
        .sandbox
        .intercept(move |_| Some(Canned { http: 503, body: body.clone().into(), ..Canned::refusal(1500) }));
    let _processes = fleet.start(1);

    let reply = gateway.search(&key, "a", &[]).reply();
    assert_eq!((reply.status, reply.invites_retry()), (503, false));
    assert_eq!(reply.json()["error"], "down, [redacted]");
}

#[test]
fn a_key_spends_no_more_than_its_client_and_the_fleet_may() {
    let budget = json!({"daily": 8, "by_tag": {"client": {"acme": {"daily": 5}}}});
    let (mut fleet, _redis) = Fleet::shared(json!({"budget": budget}));
    let gateway = Gateway::start(&mut fleet, json!({}));
    let (acme, other) = (new_key(&fleet, "acme --tag client=Acme"), new_key(&fleet, "other"));
    let _processes = fleet.start(1);

    for (key, covered) in [(&acme, 5), (&other, 3)] {
        wait_for("the key's balance", || gateway.get(key, "/account/credits").json()["credits"] == covered);
        let calls: Vec<_> = (0..12).map(|number| gateway.search(key, &format!("q{number}"), &[])).collect();
        let refused: Vec<_> =
            calls.into_iter().map(|call| call.reply()).filter(|it| it.status != 200).collect();
        assert_eq!(refused.len(), 12 - covered);
        assert!(refused.iter().all(|reply| !reply.refuses(402, "budget", "does not cover").invites_retry()));
        assert_eq!(gateway.get(key, "/account/credits").json()["credits"], 0);
    }
    assert_eq!(fleet.sandbox.books().billed, Credits::whole(8));
}

#[test]
fn the_catalog_is_followed_and_a_shared_path_takes_the_dearest() {
    let (mut fleet, redis) = Fleet::shared(json!({"catalog": "catalog.yaml"}));
    fleet.write("catalog.yaml", "google/news: 1");
    let (gateway, key) = (Gateway::start(&mut fleet, json!({})), new_key(&fleet, "app"));
    gateway.search(&key, "a", &[]).reply().refuses(404, "not_found", "catalog");

    let entries = "cheap: {price: 1, path: google/search}\ndear: {price: 3, path: google/search}\n\
        queued: {price: 1, collect: {ticket: /id, path: 'get/{ticket}'}}";
    fleet.write("catalog.yaml", entries);
    gateway.process.until_logged("reloaded");
    let _processes = fleet.start(1);
    assert_eq!(result_of(&redis, gateway.search(&key, "a", &[]).reply().is_ok().task())["endpoint"], "dear");
    gateway.send("POST /queued", &[&bearer(&key)], "{}").reply().refuses(
        404,
        "not_found",
        "only through jobs",
    );
}
