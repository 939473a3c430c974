//! A ledger of format 1, and jobs that share a name.

use creditfleet_ledger::{Batch, By, Cursor, Filter, Ledger};
use creditfleet_model::record::JobRecord;
use creditfleet_model::result::Status;

use crate::support::{Database, client, credits, result};

on_both!(a_ledger_of_format_1_opens_whole, a_migration_that_is_cut_short_leaves_format_1);

async fn execute(database: &Database, sql: &str) {
    match database.url().strip_prefix("sqlite://") {
        Some(path) => {
            std::fs::create_dir_all(std::path::Path::new(path).parent().unwrap()).unwrap();
            let sql = sql.replace("{seq}", "INTEGER").replace("{text}", "TEXT").replace("{bytes}", "BLOB");
            rusqlite::Connection::open(path).unwrap().execute_batch(&sql).unwrap();
        }
        None => {
            let sql = sql.replace("{seq}", "BIGINT").replace("{text}", "TEXT").replace("{bytes}", "BYTEA");
            client(&database.url()).await.batch_execute(&sql.replace(", X'", ", '\\x")).await.unwrap();
        }
    }
}

async fn load(database: &Database) {
    execute(database, include_str!("../../migrations/1.sql")).await;
    execute(database, include_str!("../../../../tests/fixtures/format-1/killed-ledger.sql")).await;
}

async fn results_of(ledger: &Ledger, job: &str) -> usize {
    let filter = Filter { job: Some(job.into()), bodies: true, ..Filter::default() };
    ledger.results(&filter, 0).await.unwrap().0.iter().filter(|result| result.body.is_some()).count()
}

async fn a_ledger_of_format_1_opens_whole(database: &Database) {
    load(database).await;
    let ledger = database.open().await;
    assert_eq!(database.ask("SELECT format FROM ledger").await, [3.0]);
    let done = ledger.summary("done").await.unwrap();
    assert_eq!((done[0].failed, done[1].succeeded, done[1].confirmed), (1, 9, credits("9")));
    assert_eq!(results_of(&ledger, "done").await, 10);

    let mut again = result("task-1", Status::Succeeded);
    (again.job, again.job_id) = ("done".into(), 77);
    let batch = Batch {
        epoch: "another".into(),
        to: Cursor { journal: "1-0".into(), results: "1-0".into() },
        results: vec![again],
        jobs: vec![JobRecord { id: 77, name: "done".into(), ..JobRecord::default() }],
        ..Batch::default()
    };
    assert!(ledger.append(batch).await.unwrap());
    assert_eq!((results_of(&ledger, "done").await, results_of(&ledger, "done#0").await), (1, 10));
    assert_eq!(ledger.jobs_with_dead().await.unwrap(), ["done#0"]);
    assert_eq!(ledger.spending(&By::Job, None, None).await.unwrap()[0].key, "done#0");
}

async fn a_migration_that_is_cut_short_leaves_format_1(database: &Database) {
    load(database).await;
    // The migration's last change to a table fails, after the others have been made.
    execute(database, "ALTER TABLE result_counts ADD COLUMN job_id BIGINT").await;
    assert!(Ledger::open(&database.url()).await.is_err());
    assert_eq!(database.ask("SELECT format FROM ledger").await, [1.0]);
    execute(database, "ALTER TABLE result_counts DROP COLUMN job_id").await;
    assert_eq!(results_of(&database.open().await, "done").await, 10);
}
