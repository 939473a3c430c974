//! The key is in nothing that is kept.

use creditfleet_client::Client;
use creditfleet_provider::profile::Profile;
use serde_json::json;

use crate::mock::{KEY, Mock, PATIENCE, builtin, profile, whole};

#[tokio::test]
async fn an_echoed_key_is_masked_in_every_profile() {
    let echo = format!("Bad key {KEY}");
    let body = json!({"error": echo, "message": echo, "request_id": KEY, "id": KEY, "status": 0}).to_string();
    // The detail is cut in the middle of this key.
    let page = format!("{}{KEY}", "x".repeat(292));
    for name in Profile::BUILTIN {
        let mock = Mock::new(builtin(name)).await;
        for (status, body) in [(200, &body), (400, &body), (500, &page), (200, &format!("[{body}]"))] {
            let call = mock.call(status, &[("X-Request-Id", KEY)], body).await;
            let batch = mock.batch(&["{}"], status, body).await;
            let misfit = mock.batch(&["{}", "{}"], status, body).await;
            let balance = mock.balance(status, body).await;
            let kept = format!("{call:?} {batch:?} {misfit:?} {balance:?} {:?}", mock.client);
            assert!(kept.contains("[redacted]") && !kept.contains(&KEY[..6]), "{kept}");
        }
    }
}

#[tokio::test]
async fn a_key_is_masked_however_it_is_escaped() {
    let mock = Mock::with_key(builtin("serpapi"), "open/se+same==").await;
    let spellings = [
        "open/se+same==",
        r"open\/se+same==",
        r"open/se+same\u003d\u003d",
        r"open/se\u002Bsame==",
        "open%2Fse%2Bsame%3D%3D",
        "open%2fse%2bsame%3d%3d",
    ];
    for spelling in spellings {
        let item = whole(mock.call(200, &[], &format!(r#"{{"next":"{spelling}"}}"#)).await);
        assert_eq!(item.body, r#"{"next":"[redacted]"}"#);
    }
}

#[tokio::test]
async fn a_basic_login_is_masked_in_its_parts() {
    let mock = Mock::with_key(profile("key: basic"), "login:password").await;
    let item = whole(mock.call(400, &[], "login:password, password, bG9naW46cGFzc3dvcmQ=").await);
    assert_eq!(item.body, "[redacted], [redacted], [redacted]");
}

#[tokio::test]
async fn a_stand_in_key_does_not_spoil_the_data() {
    let mock = Mock::with_key(builtin("plain"), "test").await;
    assert_eq!(whole(mock.call(200, &[], "the latest news").await).body, "the latest news");
}

#[tokio::test]
async fn a_bad_key_or_base_url_is_refused_without_being_quoted() {
    let url = Mock::new(builtin("plain")).await.url;
    let cases = [
        (url.clone(), format!("{KEY}\nX: y")),
        (format!("{url}/?api_key={KEY}"), KEY.into()),
        (url.replace("//", &format!("//user:{KEY}@")), KEY.into()),
    ];
    for (url, key) in cases {
        let error = Client::new(builtin("plain"), &url, key.into(), PATIENCE, PATIENCE).unwrap_err();
        assert!(!format!("{error} {error:?}").contains(KEY));
    }
}
