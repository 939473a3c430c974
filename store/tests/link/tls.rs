use std::time::Duration;

use creditfleet_testkit::TlsRedis;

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
