//! Jobs over HTTP.

use creditfleet_testkit::wait_for;
use serde_json::{Value, json};

use super::{Gateway, Open, Reply, bearer, new_key};
use crate::support::{Fleet, json_lines};

pub fn searches(count: usize) -> Value {
    (0..count).map(|number| json!({"payload": {"q": format!("tea {number}")}})).collect()
}

impl Gateway {
    pub fn post_job(&self, key: &str, order: Value) -> Reply {
        self.send_job(key, &[], order).reply()
    }

    pub(super) fn send_job(&self, key: &str, headers: &[&str], mut order: Value) -> Open {
        if order["endpoint"].is_null() {
            order["endpoint"] = "google/search".into();
        }
        self.send("POST /_fleet/v1/jobs", &[&[&*bearer(key)], headers].concat(), &order.to_string())
    }

    pub fn finish(&self, fleet: &Fleet, key: &str, job: &str) -> Vec<Value> {
        wait_for("the job", || self.get(key, &format!("/_fleet/v1/jobs/{job}")).json()["finished"] == true);
        let url = format!("http://127.0.0.1:{}/_fleet/v1/jobs/{job}/results", self.port);
        json_lines(&fleet.get(&url, Some(key)).unwrap().1)
    }
}

#[test]
fn a_job_is_priced_refused_run_and_fetched() {
    let (mut fleet, redis) = Fleet::shared(json!({"budget": {"by_tag": {"client": {"*": {"daily": 20}}}}}));
    let gateway = Gateway::start(&mut fleet, json!({}));
    let key = new_key(&fleet, "app --tag client=acme --tag domain=example.com --priority P2");
    let (other, admin) = (new_key(&fleet, "other"), new_key(&fleet, "boss --admin"));
    let _processes = fleet.start(1);

    let priced =
        gateway.post_job(&key, json!({"job": "a", "tasks": searches(3), "pages": 4, "dry_run": true}));
    let priced = priced.is_ok().json();
    assert_eq!(
        [&priced["least_credits"], &priced["most_credits"], &priced["started"]],
        [&json!(3), &json!(12), &json!(false)]
    );
    gateway.post_job(&key, json!({"job": "a", "tasks": searches(21)})).refuses(402, "budget", "client acme");
    assert_eq!(fleet.sandbox.books().served, 0);

    let tasks = json!([{"payload": {"q": "tea"}, "priority": 0, "tags": {"team": "x"}}]);
    let order =
        json!({"job": "a", "tasks": tasks, "vary": {"gl": ["us", "gb"]}, "until": "/link host {tag.domain}"});
    assert_eq!(gateway.post_job(&key, order.clone()).status, 201);
    gateway.post_job(&key, json!({"job": "a", "tasks": searches(1)})).refuses(409, "name_taken", "`a`");
    let results = gateway.finish(&fleet, &key, "a");
    assert_eq!((results.len(), &results[0]["priority"]), (2, &json!(2)));
    assert_eq!(results[0]["tags"], json!({"client": "acme", "domain": "example.com", "team": "x"}));
    let csv = gateway.send(
        "GET /_fleet/v1/jobs/a/results?columns=gl,status",
        &[&bearer(&key), "Accept: text/csv"],
        "",
    );
    assert!(csv.reply().is_ok().body.contains("gb,succeeded"));
    for query in ["columns=gl,nonsense", "rows=/nonsense"] {
        let line = format!("GET /_fleet/v1/jobs/a/results?{query}");
        let reply = gateway.send(&line, &[&bearer(&key), "Accept: text/csv"], "").reply();
        reply.refuses(400, "bad_request", "nonsense");
    }

    for wipe in [false, true] {
        if wipe {
            redis.ask::<()>("FLUSHALL");
        }
        for line in ["GET /_fleet/v1/jobs/a", "DELETE /_fleet/v1/jobs/a", "GET /_fleet/v1/jobs/a/results"] {
            let status = |key: &str| gateway.send(line, &[&bearer(key)], "").reply().status;
            assert_eq!(
                [status(&key), status(&other), status(&admin), status("wrong")],
                [200, 404, 200, 401],
                "{line}"
            );
        }
    }
    let document = gateway.get(&other, "/_fleet/v1/openapi.json").json();
    assert!(document["paths"]["/jobs"]["post"]["responses"]["402"].is_object());
    assert!(document["components"]["schemas"]["Order"]["properties"]["max_credits"].is_object());
}

#[test]
fn a_job_stays_within_its_key_and_the_limits() {
    let (mut fleet, _redis) = Fleet::shared(json!({"budget": {"by_tag": {"client": {"*": {"daily": 20}}}}}));
    let gateway = Gateway::start(&mut fleet, json!({}));
    let (key, plain) = (new_key(&fleet, "app --tag client=acme"), new_key(&fleet, "plain"));
    gateway.post_job(&key, json!({"tasks": searches(1)})).refuses(503, "unavailable", "no coordinator");
    let _processes = fleet.start(1);
    let one = |member: &str, value: Value| json!({"tasks": [{"payload": {"q": "a"}}, {"payload": {"q": "b"}, member: value}]});
    for (key, order, status, words) in [
        (&key, one("tags", json!({"client": "beta"})), 403, "belongs to the key"),
        (&key, json!({"tasks": searches(1), "set": {"tag.client": "beta"}}), 403, "belongs to the key"),
        (&plain, one("tags", json!({"client": "beta"})), 403, "only an admin key"),
        (&key, one("chain", json!({"ticket": "theirs"})), 403, "ticket"),
        (&key, one("endpoint", "google/serch".into()), 400, "task 2: unknown endpoint"),
        (&key, json!({"tasks": [[]]}), 400, "task 1"),
        (&key, json!({"tasks": []}), 400, "no tasks"),
        (&key, json!({"tasks": searches(1), "polcy": "x"}), 400, "`polcy`"),
        (&key, json!({"tasks": searches(101), "vary": {"hl": Vec::from_iter(0..1000)}}), 413, "100000"),
    ] {
        let reply = gateway.post_job(key, order);
        assert!(reply.status == status && reply.body.contains(words), "{words}: {reply:?}");
    }
    assert_eq!(fleet.sandbox.books().served, 0);
}

#[test]
fn a_job_is_cancelled_and_names_no_task_of_another_key() {
    let (mut fleet, _redis) = Fleet::shared(json!({"reuse": "1h"}));
    let gateway = Gateway::start(&mut fleet, json!({}));
    let (key, other) = (new_key(&fleet, "app"), new_key(&fleet, "other"));
    let _processes = fleet.start(1);
    let run = |key: &str| {
        let started = gateway.post_job(key, json!({"tasks": searches(1), "reuse": "1h"})).json();
        gateway.finish(&fleet, key, started["job"].as_str().unwrap()).remove(0)
    };
    let (paid, again, theirs) = (run(&key), run(&key), run(&other));
    assert_eq!(again["reused_from"], paid["id"]);
    assert_eq!((&theirs["credits_saved"], theirs.get("reused_from")), (&json!(1), None));

    fleet.cli("pause", 0);
    gateway.post_job(&key, json!({"job": "late", "tasks": searches(3), "reuse": "0s"}));
    gateway.send("DELETE /_fleet/v1/jobs/late", &[&bearer(&key)], "").reply().is_ok();
    let results = gateway.finish(&fleet, &key, "late");
    assert_eq!(Vec::from_iter(results.iter().map(|result| &result["status"])), ["cancelled"; 3]);
}

#[test]
fn a_job_keeps_its_other_members_and_cannot_respell_its_keys_tags() {
    let (mut fleet, _redis) = Fleet::shared(json!({"budget": {"by_tag": {"client": {"*": {"daily": 20}}}}}));
    let gateway = Gateway::start(&mut fleet, json!({}));
    let (key, bare) = (new_key(&fleet, "app --tag Client=acme"), new_key(&fleet, "bare"));
    let _processes = fleet.start(1);

    let tagged = json!({"tasks": [{"payload": {"q": "tea"}, "tags": {"CLIENT": "beta"}}]});
    gateway.post_job(&key, tagged.clone()).refuses(403, "forbidden", "belongs to the key");
    gateway.post_job(&bare, tagged).refuses(403, "forbidden", "chooses an allowance");
    gateway.post_job(&key, json!({"tasks": searches(21)})).refuses(402, "budget", "client acme");

    let task = |number| json!({"payload": {"q": "tea"}, "priority": 3 - number % 3, "order": number});
    let tasks: Value = (0..12).map(task).collect();
    gateway.post_job(&key, json!({"tasks": tasks})).refuses(400, "bad_request", "`order`");
    assert_eq!(gateway.post_job(&key, json!({"job": "a", "tasks": tasks, "keep": true})).status, 201);
    let results = gateway.finish(&fleet, &key, "a");
    assert!(results.iter().map(|result| result["kept"]["order"].as_u64().unwrap()).eq(0..12));
}

#[test]
fn a_lost_job_is_never_called_finished_and_only_its_key_gets_its_answers() {
    let (mut fleet, redis) = Fleet::shared(crate::support::slow());
    let gateway = Gateway::start(&mut fleet, json!({}));
    let (key, other) = (new_key(&fleet, "app"), new_key(&fleet, "other"));
    let _processes = fleet.start(1);
    let order = json!({"job": "a", "tasks": searches(40)});
    assert_eq!(gateway.post_job(&key, order.clone()).status, 201);
    let status = || gateway.get(&key, "/_fleet/v1/jobs/a").json();
    wait_for("some results", || status()["succeeded"].as_u64() >= Some(3));
    redis.ask::<()>("FLUSHALL");
    wait_for("the loss", || status()["state"] == "lost");
    assert_eq!(status()["finished"], false);
    fleet.until("the alert", |status| status["alerts"].to_string().contains("lost job a"));

    for (key, has_answers) in [(&other, false), (&key, true)] {
        assert_eq!(gateway.post_job(key, order.clone()).status, 201);
        let results = gateway.finish(&fleet, key, "a");
        let reused = results.iter().filter(|result| result["credits_total"] == 0).count();
        assert_eq!((results.len(), reused >= 3, reused > 0), (40, has_answers, has_answers));
    }
}

#[test]
fn a_job_whose_sender_died_halfway_can_be_sent_again_at_once() {
    let (mut fleet, redis) = Fleet::shared(json!({}));
    let gateway = Gateway::start(&mut fleet, json!({}));
    let key = new_key(&fleet, "app");
    let _processes = fleet.start(1);
    let order = |name: &str, count| json!({"job": name, "tasks": searches(count)});
    assert_eq!(gateway.post_job(&key, order("whole", 3)).status, 201);
    // What a gateway leaves that dies after the first of the same tasks.
    redis.ask::<()>("COPY cf:{default}:file:whole cf:{default}:file:half");
    redis.ask::<()>(
        r#"XADD cf:{default}:inbox * job half id task-1 endpoint google/search payload {"q":"tea"}"#,
    );
    fleet.until("the remains", |status| {
        status["queue"]["unadmitted"] == 1 && status["queue"]["open_jobs"] == 1
    });
    gateway.post_job(&key, order("half", 2)).refuses(409, "name_taken", "`half`");
    assert_eq!(gateway.post_job(&key, order("half", 3)).status, 201);
    assert_eq!(gateway.finish(&fleet, &key, "half").len(), 3);
}
