//! Whole fleets on each kind of Redis.

use creditfleet_testkit::{Cluster, Sentinels, TlsRedis};
use serde_json::json;

use crate::support::{Fleet, slow};

fn run_a_job(fleet: &Fleet) {
    let _processes = fleet.start(2);
    fleet.tasks("ranks", 50);
    fleet.cli("submit ranks.jsonl --job ranks --wait", 0);
    fleet.audit("ranks", 50);
}

#[test]
fn tls_with_an_acl_user() {
    let redis = TlsRedis::start();
    run_a_job(&Fleet::new(json!({"redis": redis.url()})));
}

#[test]
fn fleets_spread_over_a_cluster() {
    let mut cluster = Cluster::start();
    // These names hash to the first, second and third node.
    for name in ["b", "c", "a"] {
        run_a_job(&Fleet::new(json!({"redis": cluster.url(), "fleet": name})));
    }
    assert!(cluster.nodes().iter().all(|node| node.ask::<u64>("DBSIZE") > 0));
}

#[test]
fn a_sentinel_failover_with_the_old_primary_alive() {
    let sentinels = Sentinels::start();
    let mut fleet = Fleet::new(slow());
    fleet.configure(json!({"redis": sentinels.url()}));
    let _processes = fleet.start(2);
    fleet.tasks("ranks", 300);
    let job = fleet.spawn("submit ranks.jsonl --job ranks --wait");
    fleet.until_served(20);
    sentinels.fail_over();
    job.exits(0);
    fleet.audit("ranks", 300);
    assert_eq!(sentinels.primary().ask::<u64>("HGET cf:{default}:job:ranks succeeded"), 300);
}
