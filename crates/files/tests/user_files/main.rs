//! Files as people have them, through the crate's public interface.

mod export;
mod reading;
mod reports;
mod setup;
mod sheets;
mod tasks;
