//! The rules of creditfleet, with no I/O.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`credits`] | amounts, as integers of a millionth |
//! | [`task`] | what goes in, and its limits |
//! | [`result`] | what comes out |
//! | [`reply`] | what a provider's answer means |
//! | [`record`] | what the ledger keeps |
//! | [`suggest`] | "did you mean" |

pub mod credits;
pub mod record;
pub mod reply;
pub mod result;
pub mod suggest;
pub mod task;

pub use credits::Credits;
