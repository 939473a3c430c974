//! The rules of creditfleet, with no I/O.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`credits`] | amounts, as integers of a millionth |
//! | [`task`] | what goes in, and its limits |
//! | [`result`] | what comes out |
//! | [`reply`] | what a provider's answer means |
//! | [`record`] | what the ledger keeps |
//! | [`config`] | a fleet's settings |
//! | [`schedule`] | jobs that recur |
//! | [`catalog`] | endpoints and their prices |
//! | [`profile`] | how to talk to one provider |
//! | [`yaml`] | YAML files, with errors that name the line |
//! | [`units`] | durations and sizes |
//! | [`suggest`] | "did you mean" |

pub mod catalog;
pub mod config;
pub mod credits;
pub mod profile;
pub mod record;
pub mod reply;
pub mod result;
pub mod schedule;
pub mod suggest;
pub mod task;
pub mod units;
pub mod yaml;

pub use credits::Credits;
