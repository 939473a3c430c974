//! What may be spent, and what was.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`budget`] | what is available, and why no more |
//! | [`plan`], [`admission`] | which of a job's tasks fit, and the verdict on it |
//! | [`cover`] | which admitted tasks get the credits when too few are left |
//! | [`lag`], [`reconcile`] | charges that the balance does not show yet, and the balance against the books |

pub mod admission;
pub mod budget;
pub mod cover;
pub mod lag;
pub mod plan;
pub mod reconcile;
