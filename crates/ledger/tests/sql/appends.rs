//! Exactly once, formats and ids.

use std::time::Duration;

use creditfleet_ledger::{Batch, By, Cursor, Ledger};
use tokio::task::JoinSet;

use crate::support::{Database, cursor, everything, step};

on_both!(
    a_batch_is_stored_once,
    racing_coordinators_agree_on_one_ledger_and_store_each_batch_once,
    a_failed_append_leaves_nothing,
    cancelled_appends_are_whole_or_absent,
    a_newer_format_is_refused,
    another_ledger_in_its_place_is_refused,
);

async fn a_batch_is_stored_once(database: &Database) {
    assert!(Ledger::open_existing(&database.url()).await.unwrap().is_none());
    let ledger = database.open().await;
    assert_eq!(ledger.cursor("e").await.unwrap(), Cursor::default());
    assert!(!ledger.append(step(1)).await.unwrap());
    assert!(ledger.append(step(0)).await.unwrap());
    assert!(!ledger.append(step(0)).await.unwrap());
    let half_right = Cursor { results: "0-0".into(), ..cursor(1) };
    assert!(!ledger.append(Batch { from: half_right, ..step(1) }).await.unwrap());
    assert!(ledger.append(Batch { epoch: "after a wipe".into(), ..step(0) }).await.unwrap());

    let reader = Ledger::open_existing(&database.url()).await.unwrap().unwrap();
    assert_eq!(reader.id(), ledger.id());
    assert_eq!(reader.cursor("e").await.unwrap(), cursor(1));
    assert_stored(database, &reader, 2).await;
}

async fn racing_coordinators_agree_on_one_ledger_and_store_each_batch_once(database: &Database) {
    let mut racers = JoinSet::new();
    for _ in 0..4 {
        let url = database.url();
        racers.spawn(async move {
            let (ledger, mut won) = (Ledger::open(&url).await.unwrap(), 0);
            for number in 0..25 {
                won += u32::from(ledger.append(step(number)).await.unwrap());
            }
            (ledger.id().to_owned(), won)
        });
    }
    let racers = racers.join_all().await;
    let ledger = database.open().await;
    assert!(racers.iter().all(|(id, _)| id == ledger.id()));
    assert_eq!(racers.iter().map(|(_, won)| won).sum::<u32>(), 25);
    assert_stored(database, &ledger, 25).await;
}

async fn a_failed_append_leaves_nothing(database: &Database) {
    let ledger = database.open().await;
    database.ask("ALTER TABLE bodies RENAME TO aside").await;
    assert!(!ledger.append(step(0)).await.unwrap_err().is_fatal());
    database.ask("ALTER TABLE aside RENAME TO bodies").await;
    assert!(ledger.append(step(0)).await.unwrap());
    assert_stored(database, &ledger, 1).await;
}

async fn cancelled_appends_are_whole_or_absent(database: &Database) {
    let ledger = database.open().await;
    for number in 0..20 {
        let _ =
            tokio::time::timeout(Duration::from_millis(u64::from(number / 2)), ledger.append(step(number)))
                .await;
        ledger.append(step(number)).await.unwrap();
    }
    assert_stored(database, &ledger, 20).await;
}

async fn a_newer_format_is_refused(database: &Database) {
    let ledger = database.open().await;
    database.ask("UPDATE ledger SET format = 99").await;
    for error in [
        Ledger::open(&database.url()).await.unwrap_err(),
        Ledger::open_existing(&database.url()).await.unwrap_err(),
        ledger.append(step(0)).await.unwrap_err(),
    ] {
        assert!(error.is_fatal());
        assert!(error.to_string().contains("format 99, which is newer"), "{error}");
    }
}

async fn another_ledger_in_its_place_is_refused(database: &Database) {
    let ledger = database.open().await;
    database.ask("UPDATE ledger SET id = 'another'").await;
    assert!(ledger.append(step(0)).await.unwrap_err().is_fatal());
    assert_eq!(everything(&ledger).await, []);
}

/// The rows and the totals all show this many steps.
async fn assert_stored(database: &Database, ledger: &Ledger, steps: u64) {
    assert_eq!(database.ask("SELECT COUNT(*) FROM request_log").await, [steps as f64]);
    assert_eq!(everything(ledger).await.len() as u64, steps);
    assert_eq!(ledger.spending(&By::Day, None, None).await.unwrap()[0].calls, steps);
    assert_eq!(ledger.summary("j").await.unwrap()[0].succeeded, steps);
}
