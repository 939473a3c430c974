//! The duties that move tasks on.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`intake`] | the inbox |
//! | [`admission`] | verdicts on jobs |
//! | [`sequels`] | pricing later pages and follow-ups |
//! | [`reuse`] | stored answers and twins |
//! | [`resent`] | the answers of lost jobs |
//! | [`recovery`] | silent workers, jobs that are ending, and tasks that have waited too long |

pub mod admission;
pub mod intake;
pub mod recovery;
pub mod resent;
pub mod reuse;
pub mod sequels;
