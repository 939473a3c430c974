//! The duties that watch the fleet.

pub mod alerts;
pub mod notify;
pub mod recent;
pub mod webhook;
