//! Servers and waits for the tests of creditfleet.
//!
//! | Module | Job |
//! | --- | --- |
//! | `server` | one Redis process |
//! | `sentinels` | a primary, a replica and three Sentinels |
//! | `cluster` | a Cluster of three primaries |
//! | `tls` | certificates, and a server behind TLS and an ACL |
//! | `postgres` | one Postgres server |
//! | `wait` | waiting on conditions |

mod cluster;
mod postgres;
mod sentinels;
mod server;
mod tls;
mod wait;

pub use cluster::Cluster;
pub use postgres::Postgres;
pub use sentinels::Sentinels;
pub use server::{Redis, free_port};
pub use tls::{TlsRedis, certificates};
pub use wait::{eventually, wait_for};
