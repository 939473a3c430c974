//! The Redis side of creditfleet: connections, key names and typed script calls.

pub mod link;
pub mod private;
