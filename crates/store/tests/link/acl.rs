//! The users of deploy/redis-users.conf.

use creditfleet_store::link::Link;
use creditfleet_testkit::Redis;

use crate::{ask, link};

fn log_in(user: &str, password: &str) -> (Redis, Link) {
    let redis = Redis::with_options(&[
        "--include",
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/redis-users.conf"),
    ]);
    let link = link(&redis.url().replace("://", &format!("://{user}:{password}@")));
    (redis, link)
}

async fn assert_rights(link: &Link, allowed: &[&str], forbidden: &[&str]) {
    for line in allowed {
        ask::<()>(link, line).await.unwrap_or_else(|error| panic!("{line}: {error}"));
    }
    for line in forbidden {
        let refusal = ask::<()>(link, line).await.expect_err(line);
        assert_eq!(refusal.code(), Some("NOPERM"), "{line}");
    }
}

#[tokio::test]
async fn a_producer_can_only_enqueue_and_read() {
    let (_redis, producer) = log_in("producer", "PRODUCER_PASSWORD");
    let allowed = [
        "XADD cf:{default}:inbox * endpoint google/search payload {}",
        "XREAD STREAMS cf:{default}:results cf:{default}:events 0 0",
        "XRANGE cf:{default}:events - +",
        "XGROUP CREATE cf:{default}:results mine 0 MKSTREAM",
        "XREADGROUP GROUP mine me STREAMS cf:{default}:results >",
        "XACK cf:{default}:results mine 1-1",
        "XPENDING cf:{default}:results mine",
        "XAUTOCLAIM cf:{default}:results mine me 0 0",
    ];
    let forbidden = [
        "XADD cf:{default}:results * status succeeded",
        "XADD cf:{other}:inbox * endpoint google/search",
        "XRANGE cf:{default}:inbox - +",
        "XTRIM cf:{default}:results MAXLEN 0",
        "XGROUP DESTROY cf:{default}:results mine",
        "DEL cf:{default}:inbox",
        "SET cf:{default}:rate 1000",
        "EVAL return 0",
        "FLUSHALL",
    ];
    assert_rights(&producer, &allowed, &forbidden).await;
}

#[tokio::test]
async fn the_fleet_is_kept_to_its_own_keys() {
    let (_redis, fleet) = log_in("fleet", "FLEET_PASSWORD");
    let allowed = [
        "EVAL redis.call('TIME');redis.call('XADD',KEYS[1]..':lane','*','a','b') 1 cf:{default}:x",
        "PUBLISH cf:{default}:wake now",
        "INFO",
    ];
    let forbidden = ["GET cf:{other}:rate", "FLUSHALL", "SCRIPT FLUSH", "CONFIG SET appendonly no"];
    assert_rights(&fleet, &allowed, &forbidden).await;
}
