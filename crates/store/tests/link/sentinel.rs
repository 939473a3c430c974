use std::time::Duration;

use creditfleet_store::link::Link;
use creditfleet_testkit::{Sentinels, eventually};
use redis::InfoDict;

use crate::{ask, command, has_blocked_client, link};

async fn port_in_use(link: &Link) -> Option<u16> {
    link.query_at::<InfoDict>("k", &command("INFO server")).await.ok()?.get("tcp_port")
}

#[tokio::test(flavor = "multi_thread")]
async fn every_connection_leaves_an_old_primary_that_still_accepts_writes() {
    let sentinels = Sentinels::start();
    let (old, link) = (sentinels.primary(), link(&sentinels.url()));
    ask::<()>(&link, "SET before 1").await.unwrap();
    let mut blocking = link.blocking();
    let reader = tokio::spawn(async move {
        let (read, long) = (command("BLPOP list 0"), Duration::from_secs(600));
        let cut_short = blocking.query::<()>(&read, long).await.unwrap_err();
        assert!(cut_short.to_string().contains("another primary"), "{cut_short}");
        loop {
            if let Ok(item) = blocking.query::<Vec<String>>(&read, long).await {
                break item;
            }
        }
    });
    eventually("the read to block", async || has_blocked_client(old)).await;

    sentinels.fail_over();
    let new = sentinels.primary();
    // Most Sentinels have yet to hear of the failover.
    assert_eq!(port_in_use(&crate::link(&sentinels.url())).await, Some(new.port()));
    eventually("the link to move", async || port_in_use(&link).await == Some(new.port())).await;
    ask::<()>(&link, "LPUSH list item").await.unwrap();
    assert_eq!(reader.await.unwrap(), ["list", "item"]);
    assert_eq!(ask::<u64>(&link, "GET before").await.unwrap(), 1);
    // The move did not wait for the demotion.
    assert_eq!(old.ask::<u64>("INCR still-writable"), 1);
}

#[tokio::test]
async fn work_goes_on_while_sentinels_are_down() {
    let mut sentinels = Sentinels::start();
    let primary = sentinels.primary().port();
    sentinels.sentinels()[0].kill();
    let link = link(&sentinels.url());
    assert_eq!(port_in_use(&link).await, Some(primary));

    sentinels.sentinels().iter_mut().for_each(|sentinel| sentinel.kill());
    let reply: String = link.blocking().query(&command("PING"), Duration::ZERO).await.unwrap();
    assert_eq!(reply, "PONG");
}

#[tokio::test]
async fn sentinels_and_primary_each_have_their_own_login() {
    let mut sentinels = Sentinels::start();
    sentinels.primary().ask::<()>("ACL SETUSER app on >data-secret ~* +@all");
    for sentinel in sentinels.sentinels() {
        // With no right to subscribe, so that the link must poll.
        sentinel.ask::<()>(
            "ACL SETUSER watcher on >watch+secret +sentinel|master +sentinel|get-master-addr-by-name",
        );
    }
    let url = sentinels.url().replace("://", "://app:data-secret@");
    let right = link(&format!("{url}?sentinel_username=watcher&sentinel_password=watch+secret"));
    assert_eq!(ask::<String>(&right, "ACL WHOAMI").await.unwrap(), "app");

    let wrong = link(&format!("{url}?sentinel_username=watcher&sentinel_password=wrong-secret"));
    let error = wrong.check_version("k").await.unwrap_err().to_string();
    assert!(error.contains("no Sentinel names a primary") && !error.contains("secret"), "{error}");

    let error = link(&format!("{url}-typo")).check_version("k").await.unwrap_err().to_string();
    assert!(error.contains("No such master"), "{error}");
}
