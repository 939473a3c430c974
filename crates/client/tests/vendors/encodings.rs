//! However a JSON reply is packed, it comes out as plain UTF-8.

use creditfleet_model::reply::Outcome;

use crate::mock::{Mock, builtin, reply, whole};

const PLAIN: &str = r#"{"say":"café"}"#;
#[rustfmt::skip]
const PACKED: [(&str, &[u8]); 5] = [
    ("gzip", b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\xabV*N\xacT\xb2RJNL;\xbcR\xa9\x16\x00\xdd\x07\xe0\x0d\x0f\x00\x00\x00"),
    ("deflate", b"x\x9c\xabV*N\xacT\xb2RJNL;\xbcR\xa9\x16\x00)\xe5\x05\x9e"),
    ("br", b"\xe0\x00\x10{\x22say\x22:\x22caf\xc3\xa9\x22}\x03"),
    ("zstd", b"(\xb5/\xfd\x20\x0fy\x00\x00{\x22say\x22:\x22caf\xc3\xa9\x22}"),
    ("identity", b"\xef\xbb\xbf{\x22say\x22:\x22caf\xc3\xa9\x22}"),
];

#[tokio::test]
async fn compression_and_a_byte_order_mark_change_nothing() {
    let mock = Mock::new(builtin("serper")).await;
    let utf16: Vec<u8> = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (encoding, body) in PACKED.into_iter().chain([("identity", &utf16[..])]) {
        let client = mock.will(reply(200, &[("Content-Encoding", encoding)], body.to_vec()));
        let item = whole(client.call("search", "{}".into()).await);
        assert_eq!((item.outcome, item.body), (Outcome::Success, PLAIN.into()), "{encoding} {body:?}");
    }
}

#[tokio::test]
async fn a_stray_byte_in_json_gets_a_stand_in() {
    let mock = Mock::new(builtin("serper")).await;
    let item =
        whole(mock.will(reply(200, &[], &b"{\"say\":\"caf\xe9\"}"[..])).call("search", "{}".into()).await);
    assert_eq!((item.outcome, item.body), (Outcome::Success, "{\"say\":\"caf\u{fffd}\"}".into()));
}

#[tokio::test]
async fn a_page_that_is_not_json_keeps_its_bytes() {
    let (mock, page) = (Mock::new(builtin("scrapingbee")).await, &b"\xef\xbb\xbf[caf\xe9"[..]);
    assert_eq!(whole(mock.will(reply(200, &[], page)).call("", "{}".into()).await).body, page);
}

#[tokio::test]
async fn a_reply_of_many_blocks_arrives_whole() {
    let mock = Mock::new(builtin("scrapingbee")).await;
    for length in [65_535, 65_536, 65_537, 3 * 65_536, 1_000_003] {
        let page: Vec<u8> = (0..length).map(|place| b'a' + (place % 23) as u8).collect();
        let item = whole(mock.will(reply(200, &[], page.clone())).call("", "{}".into()).await);
        assert!(item.body == page, "{} of {length} bytes", item.body.len());
    }
}
