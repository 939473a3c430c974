//! The programs in examples/, as the Redis user that deploy/redis-users.conf gives a producer.

use std::process::Command;

use creditfleet_testkit::Redis;
use serde_json::json;

use crate::support::{Fleet, in_project};

fn produce_and_consume(interpreter: &str, producer: &str, consumer: &str) {
    let users = in_project("deploy/redis-users.conf");
    let redis = Redis::with_options(&["--include", users.to_str().unwrap()]);
    let url = |login: &str| format!("redis://{login}@127.0.0.1:{}", redis.port());
    let fleet = Fleet::new(json!({"redis": url("fleet:FLEET_PASSWORD")}));
    let _processes = fleet.start(1);
    let example = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(interpreter);
        command.arg(in_project("examples").join(program)).args(arguments);
        command.env("REDIS_URL", url("producer:PRODUCER_PASSWORD")).env("NODE_PATH", "/usr/share/nodejs");
        fleet.launch(&mut command).exits(0)
    };
    example(producer, &["ranks", "coffee", "tea \"oolong\" \\ é"]);
    let shown = example(consumer, &["2"]).out;
    assert_eq!(shown.matches("succeeded").count(), 2, "{shown}");
    fleet.audit("ranks", 2);
    assert!(fleet.results("ranks").iter().any(|result| result["payload"]["q"] == "tea \"oolong\" \\ é"));
}

#[test]
fn in_redis_cli() {
    produce_and_consume("bash", "redis-cli/produce.sh", "redis-cli/consume.sh");
}

#[test]
fn in_python() {
    produce_and_consume("/usr/bin/python3", "python/produce.py", "python/consume.py");
}

#[test]
fn in_node() {
    produce_and_consume("node", "node/produce.js", "node/consume.js");
}
