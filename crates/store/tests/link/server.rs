use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use creditfleet_store::link::LinkError;
use creditfleet_store::stream::START;
use creditfleet_store::{Error, Store};
use creditfleet_testkit::{Redis, eventually};
use redis::Value;

use crate::{ask, command, has_blocked_client, link};

const LONG: Duration = Duration::from_secs(600);

#[tokio::test]
async fn callers_share_one_connection_and_spend_no_round_trip_on_it() {
    let redis = Redis::start();
    let link = link(&redis.url());
    let mut callers = tokio::task::JoinSet::new();
    for link in vec![link.clone(); 20] {
        callers.spawn(async move { ask::<u64>(&link, "CLIENT ID").await.unwrap() });
    }
    let mut ids = callers.join_all().await;

    let unknown_script = ask::<()>(&link, &format!("EVALSHA {} 1 k", "0".repeat(40))).await;
    assert_eq!(unknown_script.unwrap_err().code(), Some("NOSCRIPT"));
    assert!(ask::<u64>(&link, "ECHO text").await.is_err());
    ids.push(ask(&link, "CLIENT ID").await.unwrap());

    ids.dedup();
    assert_eq!(ids.len(), 1);
    assert!(!redis.ask::<String>("INFO commandstats").contains("ping"));
}

#[tokio::test]
async fn an_exclusive_connection_goes_to_the_next_borrower_once_it_is_dropped() {
    let redis = Redis::start();
    let store = Store::new(&redis.url(), "default").unwrap();
    let first = store.exclusive().await.unwrap();
    let mut next = std::pin::pin!(store.exclusive());
    let id: u64 = tokio::select! {
        biased;
        _ = &mut next => panic!("it was lent twice"),
        id = ask(first.link(), "CLIENT ID") => id.unwrap(),
    };
    drop(first);
    assert_eq!(ask::<u64>(next.await.unwrap().link(), "CLIENT ID").await.unwrap(), id);
}

#[tokio::test]
async fn the_password_and_database_of_the_url_are_used() {
    let redis = Redis::with_options(&["--requirepass", "a/b@c"]);
    let right = link(&format!("redis://:a%2Fb@c@127.0.0.1:{}/3", redis.port()));
    assert!(ask::<String>(&right, "CLIENT INFO").await.unwrap().contains(" db=3 "));

    for (login, cause) in [(":hunter2@", "WRONGPASS"), ("", "NOAUTH")] {
        let wrong = link(&format!("redis://{login}127.0.0.1:{}", redis.port()));
        let error = wrong.check_version("k").await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn the_first_call_after_a_restart_works() {
    let mut redis = Redis::with_options(&["--appendonly", "yes", "--appendfsync", "always"]);
    let link = link(&redis.url());
    ask::<()>(&link, "INCR n").await.unwrap();
    redis.kill();
    assert!(ask::<()>(&link, "INCR n").await.is_err());
    redis.restart();
    assert_eq!(ask::<u64>(&link, "INCR n").await.unwrap(), 2);
}

#[tokio::test]
async fn a_connection_that_said_readonly_is_replaced() {
    let (primary, redis) = (Redis::start(), Redis::start());
    redis.ask::<()>(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    let link = link(&redis.url());
    let id = async || ask::<u64>(&link, "CLIENT ID").await.unwrap();

    let first = id().await;
    let mut script = redis::cmd("EVAL");
    script.arg("return redis.call('INCR', KEYS[1])").arg(1).arg("n");
    assert_eq!(link.query::<()>(&script).await.unwrap_err().code(), Some("READONLY"));
    let second = id().await;
    assert!(link.pipeline::<()>(redis::pipe().get("n").incr("n", 1)).await.is_err());
    assert!(first < second && second < id().await);
}

#[tokio::test]
async fn a_command_that_times_out_is_not_sent_again_and_holds_up_no_other() {
    let redis = Redis::start();
    let link = link(&redis.url());
    let stuck = link.pipeline::<()>(redis::pipe().incr("sent", 1).blpop("empty", 0.0)).await;
    assert!(stuck.unwrap_err().is_timeout());
    assert_eq!(ask::<u64>(&link, "GET sent").await.unwrap(), 1);
}

#[tokio::test]
async fn a_server_that_never_answers_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let link = link(&format!("redis://:secret@{}", silent.local_addr().unwrap()));
    let error = ask::<()>(&link, "PING").await.unwrap_err();
    assert!(error.is_timeout() && error.to_string().contains("no connection within 2s"), "{error}");
}

#[tokio::test]
async fn a_blocking_read_outlasts_the_response_time_out_and_holds_up_no_other() {
    let redis = Redis::start();
    let link = link(&redis.url());
    let (mut blocking, read) = (link.blocking(), command("BLPOP empty 5.5"));
    let (reply, ()) = tokio::join!(blocking.query::<Value>(&read, Duration::from_millis(5500)), async {
        eventually("the read to block", async || has_blocked_client(&redis)).await;
        ask::<()>(&link, "PING").await.unwrap();
        assert!(has_blocked_client(&redis));
    });
    assert_eq!(reply.unwrap(), Value::Nil);
}

#[tokio::test]
async fn an_abandoned_blocking_read_leaves_the_server() {
    let redis = Redis::start();
    let (mut blocking, read) = (link(&redis.url()).blocking(), command("BLPOP list 0"));
    tokio::select! {
        reply = blocking.query::<Value>(&read, LONG) => panic!("{reply:?}"),
        () = eventually("the read to block", async || has_blocked_client(&redis)) => {}
    }
    eventually("the read to end", async || !has_blocked_client(&redis)).await;
    redis.ask::<()>("LPUSH list item");
    assert_eq!(blocking.query::<Vec<String>>(&read, LONG).await.unwrap(), ["list", "item"]);
}

#[tokio::test]
async fn settings_that_lose_data_are_warned_of() {
    let redis = Redis::with_options(&["--maxmemory-policy", "allkeys-lru"]);
    let link = link(&redis.url());
    link.check_version("k").await.unwrap();
    let warnings = link.warnings("k").await;
    assert!(warnings[0].contains("allkeys-lru") && warnings[1].contains("appendonly yes"), "{warnings:?}");

    redis.ask::<()>("CONFIG SET maxmemory-policy noeviction appendonly yes");
    assert!(link.warnings("k").await.is_empty());
}

#[tokio::test]
async fn a_server_that_forbids_looking_passes_in_silence() {
    let redis = Redis::start();
    redis.ask::<()>("ACL SETUSER default -info -config");
    let link = link(&redis.url());
    assert!(link.warnings("k").await.is_empty());
    link.check_version("k").await.unwrap();
}

#[tokio::test]
async fn a_server_older_than_7_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let link = link(&format!("redis://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        let (socket, _) = listener.accept().unwrap();
        // Every command begins with the length of an array.
        for _ in BufReader::new(&socket).lines().map_while(Result::ok).filter(|line| line.starts_with('*')) {
            let _ = (&socket).write_all(b"$20\r\nredis_version:6.2.14\r\n");
        }
    });
    let error = link.check_version("k").await.unwrap_err();
    assert!(matches!(&error, LinkError::TooOld { version, .. } if version == "6.2.14"), "{error}");
}

#[tokio::test]
async fn a_range_that_is_refused_is_an_error_and_not_an_empty_stream() {
    let redis = Redis::start();
    let store = Store::new(&redis.url(), "default").unwrap();
    redis.ask::<()>("SET text value");
    let Err(Error::Redis(refusal)) = store.range("text", START, "+", 1).await else { panic!("it was read") };
    assert_eq!(refusal.code(), Some("WRONGTYPE"));
}
