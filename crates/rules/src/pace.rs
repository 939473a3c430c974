//! How fast calls go.

pub mod aimd;
pub mod recent;
