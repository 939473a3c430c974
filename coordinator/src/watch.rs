//! The duties that watch the fleet.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`recent`] | recent rates |
//! | [`alerts`], [`notify`] | what is wrong, and who is told |
//! | [`webhook`] | an alert in the shape that a chat service takes |

pub mod alerts;
pub mod notify;
pub mod recent;
pub mod webhook;
