//! The rules of creditfleet, with no I/O.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`credits`] | amounts, as integers of a millionth |
//! | [`task`] | what goes in, and its limits |
//! | [`tag`] | tags' names, whatever their case |
//! | [`row`] | a task's place in its job, and its kept cells |
//! | [`result`] | what comes out |
//! | [`reply`] | what a provider's answer means |
//! | [`record`] | what the ledger keeps |
//! | [`inbox`] | what an entry of the inbox asks for |
//! | `reuse` | when an answer may serve again, and which requests are the same |
//! | `chain` | later pages and follow-ups |
//! | `quote` | what a task costs, with all that it can lead to |
//! | `allowance` | budgets by tag, such as each client's |
//! | `money` | what credits are worth |
//! | `window` | limits over spans of time |
//! | [`budget`] | what is available, and why no more |
//! | [`plan`] | which of a job's tasks fit |
//! | [`admission`] | the verdict on a job |
//! | `cover` | which admitted tasks get the credits when too few are left |
//! | [`lag`] | charges that the balance does not show yet |
//! | [`reconcile`] | the balance against the books |
//! | [`aimd`] | the rate, from throttles |
//! | [`pulse`] | recent rates of calls and of spending |
//! | [`config`] | a fleet's settings |
//! | [`schedule`] | jobs that recur |
//! | [`catalog`] | endpoints and their prices |
//! | [`profile`] | how to talk to one provider |
//! | [`yaml`] | YAML files, with errors that name the line |
//! | `json`, `members` | JSON as text, so that numbers keep every digit |
//! | [`units`] | durations and sizes |
//! | [`suggest`] | "did you mean" |
//!
//! A public struct that programs can build field by field cannot gain a field without breaking them. What such a
//! struct lacks is in an internal one that wraps it, such as `Settings` or `TaskResult`. Items that this
//! documentation hides are internal to creditfleet.

pub mod admission;
pub mod aimd;
pub mod allowance;
pub mod budget;
pub mod catalog;
pub mod chain;
pub mod config;
pub mod cover;
pub mod credits;
pub mod inbox;
pub mod json;
pub mod lag;
pub mod members;
pub mod money;
pub mod plan;
pub mod profile;
pub mod pulse;
pub mod quote;
pub mod reconcile;
pub mod record;
pub mod reply;
pub mod result;
pub mod reuse;
pub mod row;
pub mod schedule;
pub mod suggest;
pub mod tag;
pub mod task;
pub mod units;
pub mod window;
pub mod yaml;

pub use credits::Credits;
