//! Replies that never come, come in part, or should not be taken.

use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_model::reply::{Item, MAX_REPLY_BYTES, Outcome};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use crate::mock::{KEY, Mock, PATIENCE, builtin, client, reply, whole};

/// With the key in the query, where an error that quotes the URL would show it.
async fn call(address: std::net::SocketAddr, timeout: Duration) -> Item {
    let client = client(builtin("serpapi"), &format!("http://{address}"), KEY, timeout);
    let item = whole(client.call("search", "{}".into()).await);
    assert!(!item.detail.contains("api_key"), "{}", item.detail);
    item
}

/// The server writes `bytes`, then hangs up or falls silent. It takes one connection only.
async fn call_raw(bytes: Vec<u8>, hang_up: bool, timeout: Duration) -> Item {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await?;
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\n") {
            request.push(stream.read_u8().await?);
        }
        stream.write_all(&bytes).await?;
        if hang_up {
            stream.shutdown().await?;
        }
        stream.read_to_end(&mut request).await
    });
    call(address, timeout).await
}

const HALF_A_REPLY: &str = "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{}";

#[tokio::test]
async fn a_refused_connection_is_free() {
    // Bound but not listening, so that no one else takes the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let item = call(socket.local_addr().unwrap(), PATIENCE).await;
    assert_eq!((item.outcome, item.charge), (Outcome::Unreachable, Some(Credits::ZERO)));
}

#[tokio::test]
async fn a_time_out_has_an_unknown_charge() {
    for bytes in ["", HALF_A_REPLY] {
        let item = call_raw(bytes.into(), false, Duration::from_millis(200)).await;
        assert_eq!((item.outcome, item.charge), (Outcome::Timeout, None), "{bytes}");
    }
}

#[tokio::test]
async fn a_broken_connection_has_an_unknown_charge_and_is_not_tried_again() {
    for bytes in ["", "not HTTP\r\n\r\n", HALF_A_REPLY] {
        let item = call_raw(bytes.into(), true, PATIENCE).await;
        assert_eq!((item.outcome, item.charge), (Outcome::Transient, None), "{bytes}");
    }
}

#[tokio::test]
async fn a_reply_over_32_mb_is_dropped_whether_or_not_its_length_is_announced() {
    let announced = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", MAX_REPLY_BYTES + 1);
    let unannounced = format!("HTTP/1.1 200 OK\r\n\r\n{}", "x".repeat(MAX_REPLY_BYTES + 1));
    for bytes in [announced, unannounced] {
        let item = call_raw(bytes.into(), false, PATIENCE).await;
        assert_eq!((item.outcome, item.charge, item.body.len()), (Outcome::TooLarge, None, 0));
    }
}

#[tokio::test]
async fn a_binary_reply_of_exactly_32_mb_is_kept_as_it_is() {
    let mut image = vec![b'x'; MAX_REPLY_BYTES];
    image[..4].copy_from_slice(b"\x89PNG");
    let mock = Mock::new(builtin("scrapingbee")).await;
    let item = whole(mock.will(reply(200, &[], image.clone())).call("", "{}".into()).await);
    assert!(item.outcome == Outcome::Success && item.body == image);
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (mock, elsewhere) = (Mock::new(builtin("serpbase")).await, Mock::new(builtin("plain")).await);
    for status in [301, 302, 307, 308] {
        let item = whole(mock.call(status, &[("Location", &elsewhere.url)], r#"{"status":1503}"#).await);
        assert_eq!((item.outcome, item.charge), (Outcome::Invalid, Some(Credits::ZERO)));
        assert!(item.detail.contains("redirects are not followed"), "{}", item.detail);
    }
    assert!(mock.will(reply(302, &[("Location", &elsewhere.url)], "")).balance().await.is_err());
    assert_eq!((mock.received().len(), elsewhere.received().len()), (5, 0));
}
