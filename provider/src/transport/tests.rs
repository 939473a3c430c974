//! HTTP/2 is spoken here without TLS, which a `Client` never does.

use creditfleet_core::Credits;
use creditfleet_core::reply::Outcome;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;
use crate::defaults::{guarded_http, tls_for};

const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;

fn frame(kind: u8, stream: u32, words: &[u32]) -> Vec<u8> {
    let words =
        [stream].into_iter().chain(words.iter().copied()).flat_map(u32::to_be_bytes).collect::<Vec<_>>();
    [&[0, 0, words.len() as u8 - 4, kind, 0], &words[..]].concat()
}

/// The server waits for the first request, answers with `reply` and hangs up.
async fn failure_after(reply: Vec<u8>) -> (Outcome, Option<Credits>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url: Url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await?;
        stream.read_exact(&mut [0; 24]).await?;
        let mut head = [0; 9];
        while head[3] != HEADERS {
            stream.read_exact(&mut head).await?;
            stream.read_exact(&mut vec![0; u16::from_be_bytes([head[1], head[2]]).into()]).await?;
        }
        stream.write_all(&[frame(SETTINGS, 0, &[]), reply].concat()).await?;
        stream.shutdown().await?;
        stream.read_to_end(&mut Vec::new()).await
    });
    let http = guarded_http().tls_backend_preconfigured(tls_for(&url).unwrap()).http2_prior_knowledge();
    let transport = Transport::new(http.build().unwrap(), url.clone(), Duration::from_secs(30));
    let sent =
        transport.send(url, Request { method: Method::Get, query: String::new(), body: None }, None).await;
    sent.err().map(|failure| (failure.outcome, failure.charge)).unwrap()
}

#[tokio::test]
async fn only_a_stream_that_was_never_processed_is_free() {
    let (free, lost) = ((Outcome::Unreachable, Some(Credits::ZERO)), (Outcome::Transient, None));
    let reset = |reason: h2::Reason| frame(RST_STREAM, 1, &[reason.into()]);
    let go_away = |last_processed| frame(GOAWAY, 0, &[last_processed, h2::Reason::NO_ERROR.into()]);
    assert_eq!(failure_after(reset(h2::Reason::REFUSED_STREAM)).await, free);
    assert_eq!(failure_after(go_away(0)).await, free);
    assert_eq!(failure_after(reset(h2::Reason::INTERNAL_ERROR)).await, lost);
    assert_eq!(failure_after(go_away(1)).await, lost);
}
