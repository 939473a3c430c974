//! The files that creditfleet reads and writes: tasks and results.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`tasks`] | task files, checked whole |
//! | [`export`] | results as JSON Lines, CSV, TSV or a workbook |
//! | `text` | bytes into lines of text |
//! | `spool` | records in a temporary file |

pub mod export;
mod spool;
pub mod tasks;
mod text;

pub use creditfleet_model::input::Error;
