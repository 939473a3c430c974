//! The things that every part of creditfleet speaks of.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`credits`], [`money`] | amounts, as integers of a millionth, and what they are worth |
//! | [`task`], [`tag`], [`row`] | what goes in: a task, its tags, and its place in its job |
//! | [`job`] | a job's terms |
//! | [`chain`] | later pages and follow-ups |
//! | [`reply`] | what a provider's answer means |
//! | [`result`], [`record`] | what comes out, and what else the ledger keeps |
//! | [`reuse`], [`base_url`] | when an answer may serve again, which requests are the same, and where they went |
//! | [`allowance`] | budgets by tag, such as each client's |
//! | [`json`], [`yaml`], [`units`] | JSON as text, YAML with the lines of its errors, durations and sizes |
//! | [`input`], [`suggest`] | what is wrong with a user's file, and "did you mean" |

pub mod allowance;
pub mod base_url;
pub mod braces;
pub mod chain;
pub mod credits;
pub mod input;
pub mod job;
pub mod json;
pub mod money;
pub mod record;
pub mod reply;
pub mod result;
pub mod reuse;
pub mod row;
pub mod suggest;
pub mod tag;
pub mod task;
pub mod units;
pub mod yaml;

pub use credits::Credits;
