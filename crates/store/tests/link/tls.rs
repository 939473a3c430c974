use std::time::Duration;

use creditfleet_testkit::{TlsRedis, eventually, free_port};

use crate::{ask, command, link};

#[tokio::test]
async fn an_acl_user_connects_under_a_private_authority() {
    let redis = TlsRedis::start();
    let link = link(&redis.url());
    assert_eq!(ask::<String>(&link, "ACL WHOAMI").await.unwrap(), TlsRedis::USER);
    let own: String = link.blocking().query(&command("ACL WHOAMI"), Duration::ZERO).await.unwrap();
    assert_eq!(own, TlsRedis::USER);
}

#[tokio::test]
async fn an_untrusted_server_or_a_wrong_login_is_an_error_that_says_so() {
    let (redis, stranger) = (TlsRedis::start(), TlsRedis::start());
    let url = redis.url();
    let (bare, _) = url.split_once('?').unwrap();
    for (url, cause) in [
        (bare.to_owned(), "certificate"),
        (format!("{bare}?ca={}", stranger.ca_file().display()), "certificate"),
        (format!("{bare}?ca=/no/such.pem"), "/no/such.pem"),
        (url.replace(TlsRedis::PASSWORD, "wrong"), "WRONGPASS"),
    ] {
        let error = link(&url).check_version("k").await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains(TlsRedis::PASSWORD), "{error}");
    }
}

/// The URL of `redis` for the server on another port.
fn url_at(redis: &TlsRedis, port: u16, path: &str) -> String {
    redis.url().replace(&format!(":{}?", redis.port()), &format!(":{port}{path}?"))
}

#[tokio::test]
async fn sentinels_and_their_primary_are_reached_over_tls() {
    let redis = TlsRedis::start();
    let sentinel = redis.beside(&format!("--sentinel monitor main 127.0.0.1 {} 1", redis.port()));
    let url = url_at(&redis, sentinel.port(), "/main").replace("rediss:", "rediss+sentinel:");
    let login = format!("sentinel_username={}&sentinel_password={}", TlsRedis::USER, TlsRedis::PASSWORD);
    ask::<()>(&link(&format!("{url}&{login}")), "SET k 7").await.unwrap();
    assert_eq!(ask::<u64>(&link(&redis.url()), "GET k").await.unwrap(), 7);
}

#[tokio::test]
async fn a_cluster_is_reached_over_tls() {
    let redis = TlsRedis::start();
    let node = redis.beside(&format!("--cluster-enabled yes --cluster-port {}", free_port()));
    let url = url_at(&redis, node.port(), "");
    let direct = link(&url);
    ask::<()>(&direct, "CLUSTER ADDSLOTSRANGE 0 16383").await.unwrap();
    eventually("the Cluster to form", async || ask::<()>(&direct, "SET k 7").await.is_ok()).await;
    assert_eq!(ask::<u64>(&link(&url.replace("rediss:", "rediss+cluster:")), "GET k").await.unwrap(), 7);
}
