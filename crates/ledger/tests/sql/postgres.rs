//! What holds for Postgres alone.

use std::net::TcpListener;
use std::pin::pin;
use std::task::{Context, Waker};

use creditfleet_ledger::Ledger;
use creditfleet_testkit::{Postgres, eventually};

use crate::support::{client, cursor, everything, step};

#[tokio::test]
async fn a_restart_loses_nothing_and_is_not_fatal() {
    let mut server = Postgres::start();
    let ledger = Ledger::open(&server.url()).await.unwrap();
    assert!(ledger.append(step(0)).await.unwrap());

    server.stop();
    for error in [ledger.append(step(1)).await.unwrap_err(), Ledger::open(&server.url()).await.unwrap_err()] {
        assert!(!error.is_fatal() && !error.to_string().contains(Postgres::PASSWORD), "{error}");
    }
    server.restart();
    assert!(ledger.append(step(1)).await.unwrap());

    server.restart();
    eventually("a new connection", async || ledger.cursor("e").await.ok() == Some(cursor(2))).await;
    assert_eq!(everything(&ledger).await.len(), 2);
}

#[tokio::test]
async fn a_frozen_writer_loses_its_lock_and_changes_nothing() {
    let server = Postgres::start();
    let (leader, standby) =
        (Ledger::open(&server.url()).await.unwrap(), Ledger::open(&server.url()).await.unwrap());
    let observer = client(&server.url()).await;
    let mut frozen = pin!(leader.append(step(0)));
    eventually("the leader to take the lock", async || {
        assert!(frozen.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let sql =
            "SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction' AND backend_xid IS NOT NULL";
        observer.query_opt(sql, &[]).await.unwrap().is_some()
    })
    .await;

    assert!(standby.append(step(0)).await.unwrap());
    assert!(!frozen.await.unwrap_err().is_fatal());
    assert_eq!(everything(&leader).await.len(), 1);
}

#[tokio::test]
async fn a_silent_server_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://me@{}/db?connect_timeout=1", silent.local_addr().unwrap());
    let error = Ledger::open(&url).await.unwrap_err();
    assert!(!error.is_fatal() && error.to_string().contains("no answer"), "{error}");
}

#[tokio::test]
async fn mistakes_in_the_url_are_fatal_and_show_no_password() {
    let server = Postgres::start();
    client(&server.url())
        .await
        .batch_execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
        .await
        .unwrap();
    let url = server.url();
    for (url, cause) in [
        (url.replace("secret", "secret-but-wrong"), "password authentication failed"),
        (url.replace("secret", "a?secret") + "?sslmode=sometimes", "sslmode"),
        (url.replace("@127.0.0.1", ""), "percent-encode"),
        (url.replace("secret", "a@secret"), "percent-encode"),
        (url.replace("postgres:", "mysql:"), "must be a URL"),
        (format!("{url}-absent"), "does not exist"),
        (format!("{url}?dbname=latin"), "UTF8"),
        (format!("{url}?sslrootcert=absent.pem"), "absent.pem"),
    ] {
        let error = Ledger::open(&url).await.unwrap_err();
        let message = error.to_string();
        assert!(
            error.is_fatal() && message.contains(cause) && !message.contains("secret"),
            "{url}: {message}"
        );
    }
}

#[tokio::test]
async fn schemas_hold_separate_ledgers() {
    let server = Postgres::start();
    let first = Ledger::open(&server.url()).await.unwrap();
    client(&server.url()).await.batch_execute("CREATE SCHEMA second").await.unwrap();
    let second = Ledger::open(&format!("{}?options=-csearch_path%3Dsecond", server.url())).await.unwrap();
    assert_ne!(first.id(), second.id());
    assert!(first.append(step(0)).await.unwrap() && second.append(step(0)).await.unwrap());
}

#[tokio::test]
async fn tls_is_used_and_verified_when_the_url_asks() {
    let (server, plain) = (Postgres::with_tls(), Postgres::start());
    let trust = format!("sslmode=verify-full&sslrootcert={}", server.ca_file().display());
    let ledger = Ledger::open(&format!("{}?{trust}", server.url())).await.unwrap();
    assert!(ledger.append(step(0)).await.unwrap());
    let sql = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name = 'creditfleet'";
    assert!(client(&server.url()).await.query_one(sql, &[]).await.unwrap().get::<_, bool>(0));

    let stranger = Ledger::open(&format!("{}?sslmode=require", server.url())).await.unwrap_err();
    assert!(stranger.to_string().contains("sslrootcert"), "{stranger}");
    let downgrade = Ledger::open(&format!("{}?{trust}", plain.url())).await.unwrap_err();
    assert!(downgrade.to_string().contains("does not support TLS"), "{downgrade}");
}

#[tokio::test]
async fn tls_is_tried_first_and_can_be_required_without_a_check() {
    let mut server = Postgres::with_tls();
    let url = server.url();
    let opens = async |mode: &str| Ledger::open(&format!("{url}{mode}")).await.is_ok();
    server.admit("hostssl all all 127.0.0.1/32 scram-sha-256");
    assert!(opens("").await && opens("?sslmode=prefer").await && opens("?sslmode=no-verify").await);
    assert!(!opens("?sslmode=disable").await && !opens("?sslmode=require").await);
    server.admit("hostnossl all all 127.0.0.1/32 scram-sha-256");
    assert!(opens("").await && !opens("?sslmode=no-verify").await);
}
