//! The coordinator's decisions, as functions with no I/O.

pub mod money;
pub mod pace;
