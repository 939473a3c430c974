//! The coordinator's decisions, as functions with no I/O.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`money`] | what may be spent, and what was |
//! | [`pace`] | how fast calls go |

pub mod money;
pub mod pace;
