//! The SQL ledger of creditfleet, on SQLite or Postgres.
