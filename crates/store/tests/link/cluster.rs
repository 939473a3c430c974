use std::time::Duration;

use creditfleet_testkit::{Cluster, eventually};
use redis::{InfoDict, Value};

use crate::{ask, command, link};

/// A key on each node, in the nodes' order.
const KEYS: [&str; 3] = ["cf:{b}:k", "cf:{c}:k", "cf:{a}:k"];

#[tokio::test]
async fn every_kind_of_request_reaches_the_node_that_holds_its_key() {
    let mut cluster = Cluster::start();
    let link = link(&cluster.url());
    for (key, node) in KEYS.into_iter().zip(cluster.nodes()) {
        let source = "return redis.call('INCR', KEYS[1] .. ':n')";
        let by_hash = format!("EVALSHA {} 1 {key}", redis::Script::new(source).get_hash());
        assert_eq!(ask::<()>(&link, &by_hash).await.unwrap_err().code(), Some("NOSCRIPT"));
        let mut by_text = redis::cmd("EVAL");
        by_text.arg(source).arg(1).arg(key);
        link.query::<()>(&by_text).await.unwrap();
        assert_eq!(ask::<u64>(&link, &by_hash).await.unwrap(), 2);

        let both: (u64, u64) =
            link.pipeline(redis::pipe().incr(key, 5).get(format!("{key}:n"))).await.unwrap();
        assert_eq!(both, (5, 2));
        assert_eq!(node.ask::<u64>("DBSIZE"), 2);

        let info: InfoDict = link.query_at(key, &command("INFO")).await.unwrap();
        assert_eq!(info.get("tcp_port"), Some(node.port()));

        let read = command(&format!("XREAD BLOCK 700 STREAMS {key}:stream $"));
        assert_eq!(
            link.blocking().query::<Value>(&read, Duration::from_millis(700)).await.unwrap(),
            Value::Nil
        );
    }
}

#[tokio::test]
async fn the_link_follows_a_slot_that_moves_and_a_node_that_restarts() {
    let mut cluster = Cluster::start();
    let (link, key) = (link(&cluster.url()), KEYS[0]);
    let nodes = cluster.nodes();
    ask::<()>(&link, &format!("GET {key}")).await.unwrap();

    let slot: u16 = nodes[0].ask(&format!("CLUSTER KEYSLOT {key}"));
    let heir: String = nodes[2].ask("CLUSTER MYID");
    for node in nodes.iter().rev() {
        node.ask::<()>(&format!("CLUSTER SETSLOT {slot} NODE {heir}"));
    }
    let write = async || ask::<()>(&link, &format!("INCR {key}")).await.is_ok();
    eventually("a write to the slot's new node", write).await;
    assert_eq!(nodes[2].ask::<u64>(&format!("GET {key}")), 1);

    nodes[2].restart();
    eventually("a write to the restarted node", write).await;
    assert_eq!(nodes[2].ask::<u64>(&format!("GET {key}")), 1);
}
