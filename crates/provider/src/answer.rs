//! What a task's answer leads to.

mod page;
#[cfg(test)]
mod rank_tests;
mod step;
#[cfg(test)]
mod tests;

pub use self::step::{Doubt, Link, Sequel, Step, Stopped};
