//! Text that no database likes.

use creditfleet_ledger::{Batch, By, Filter};
use creditfleet_model::record::{Attempt, Event};
use creditfleet_model::result::{Status, TaskResult};

use crate::support::*;

on_both!(junk_is_stored_and_breaks_no_query, any_tag_name_is_only_a_name);

/// Too long for an index entry, however it is compressed.
fn long_text() -> String {
    (0..20_000).filter_map(|n: u32| char::from_u32(0x1_0000 + n.wrapping_pow(3) % 0xf_0000)).collect()
}

async fn junk_is_stored_and_breaks_no_query(database: &Database) {
    let ledger = database.open().await;
    let (long, deep) = (long_text(), "[".repeat(10_000));
    let texts =
        ["a\0b", "{oops", "", "'; --$1?\\", "7", r#"{"a":7}"#, r#"{"a":"\u0000"}"#, r#"{"a":"\ud800"}"#];
    for text in texts.into_iter().chain([&*long, &deep, r#"{"a":"\u0000","a":"x"}"#]) {
        let rejected = |text: &str| TaskResult {
            endpoint: text.into(),
            reason: Some(text.into()),
            detail: Some(text.into()),
            request_id: Some(text.into()),
            payload: text.into(),
            tags: Some(text.into()),
            ..result(text, Status::Rejected)
        };
        let some = || Some(text.to_owned());
        let (job, endpoint) = (text.to_owned(), text.to_owned());
        let attempts = vec![Attempt {
            job,
            endpoint,
            outcome: "lost".into(),
            request_id: some(),
            tags: some(),
            ..attempt(text, None)
        }];
        let results = vec![TaskResult { job: text.into(), ..rejected(text) }, rejected(text)];
        let events = vec![Event { at: at(0), kind: "alert".into(), job: text.into(), text: text.into() }];
        assert!(ledger.append(Batch { attempts, results, events, ..Batch::default() }).await.unwrap());

        let readable = text.replace('\0', "\u{fffd}");
        assert_eq!(everything(&ledger).await.pop(), Some(rejected(&readable)));
        assert_eq!(ledger.events(1).await.unwrap()[0].text, readable);
        assert_eq!(ids(&ledger, Filter { job: some(), ..Filter::default() }).await, [readable]);
        assert_eq!(ledger.summary(text).await.unwrap()[0].rejected, 1);
        assert!(ids(&ledger, tagged(text, text)).await.is_empty());
    }
    assert_eq!(ids(&ledger, tagged("a", "x")).await.len(), 2);
    let report = ledger.spending(&By::Tag("a".into()), None, None).await.unwrap();
    assert_eq!(report.iter().map(|row| (&*row.key, row.calls)).collect::<Vec<_>>(), [("", 10), ("x", 1)]);
}

async fn any_tag_name_is_only_a_name(database: &Database) {
    let ledger = database.open().await;
    for name in ["a.b", "$", "0", "", "it's \"quoted\"", "back\\slash", "[0]", "größe\n", "') OR 1=1 --"] {
        let tags = Some(serde_json::json!({ name: "'yes'" }).to_string());
        add_attempts(&ledger, [Attempt { tags: tags.clone(), ..attempt("c", Some("1")) }]).await;
        add_results(&ledger, [TaskResult { tags, ..result(name, Status::Succeeded) }]).await;

        assert_eq!(ids(&ledger, tagged(name, "'yes'")).await, [name]);
        let last = ledger.spending(&By::Tag(name.into()), None, None).await.unwrap().pop().unwrap();
        assert_eq!((&*last.key, last.calls), ("'yes'", 1));
    }
}
