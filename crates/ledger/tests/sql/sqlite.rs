//! What holds for SQLite alone.

use std::fs;

use creditfleet_ledger::Ledger;
use creditfleet_model::result::{Status, TaskResult};
use tempfile::TempDir;

use crate::support::{Database, add_results, at, everything, result, step};

#[tokio::test]
async fn a_reader_creates_nothing() {
    let folder = TempDir::new().unwrap();
    for file in ["ledger.db", "deep/ledger.db"] {
        let url = format!("sqlite://{}/{file}", folder.path().display());
        assert!(Ledger::open_existing(&url).await.unwrap().is_none());
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[tokio::test]
async fn a_path_that_cannot_be_a_ledger_is_named() {
    let folder = TempDir::new().unwrap();
    let notes = folder.path().join("notes.txt");
    fs::write(&notes, "not a database, and not to be overwritten").unwrap();
    for path in [notes.clone(), notes.join("ledger.db"), folder.path().to_owned()] {
        let error = Ledger::open(&format!("sqlite://{}", path.display())).await.unwrap_err();
        assert!(error.is_fatal() && error.to_string().contains(folder.path().to_str().unwrap()), "{error}");
    }
    assert_eq!(fs::read_to_string(notes).unwrap(), "not a database, and not to be overwritten");
}

#[tokio::test]
async fn readers_go_on_while_another_process_writes() {
    let database = Database::sqlite();
    database.open().await.append(step(0)).await.unwrap();
    let writer = rusqlite::Connection::open(database.url().trim_start_matches("sqlite://")).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE; DELETE FROM results").unwrap();

    let ledger = database.open().await;
    assert_eq!(everything(&ledger).await.len(), 1);
    assert_eq!(ledger.expire_bodies(at(0)).await.unwrap(), 0);
}

#[tokio::test]
async fn a_long_read_blocks_no_write_and_its_log_is_cut_back() {
    let database = Database::sqlite();
    let (ledger, path) = (database.open().await, database.url().replace("sqlite://", ""));
    let log_megabytes = || fs::metadata(format!("{path}-wal")).unwrap().len() >> 20;
    let reader = rusqlite::Connection::open(&path).unwrap();
    reader.execute_batch("BEGIN; SELECT COUNT(*) FROM results").unwrap();

    let large = TaskResult { body: Some(vec![0; 20 << 20].into()), ..result("t", Status::Succeeded) };
    add_results(&ledger, [large.clone(), large]).await;
    assert!(ledger.append(step(0)).await.unwrap());
    assert_eq!(log_megabytes(), 40);
    drop(reader);
    assert!(ledger.append(step(1)).await.unwrap());
    assert_eq!(log_megabytes(), 0);
}
