//! Files as people have them, through the crate's public interface.

mod export;
mod setup;
mod tasks;
