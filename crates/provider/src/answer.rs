//! What a task's answer leads to.
//!
//! | Module | Job |
//! | --- | --- |
//! | `page` | what one page shows |
//! | `step` | the next page or the reason for none, and the follow-ups |

mod page;
#[cfg(test)]
mod rank_tests;
mod step;
#[cfg(test)]
mod tests;

pub use self::step::{Doubt, Link, Sequel, Step, Stopped};
