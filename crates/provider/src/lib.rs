//! What creditfleet knows of a provider's API. It is all data and rules, and makes no call.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`catalog`] | endpoints and their prices |
//! | [`profile`] | how to write a request and read a reply |
//! | [`quote`] | what a task costs, with all that it can lead to |
//! | [`answer`] | what a task's answer leads to |

pub mod answer;
pub mod catalog;
pub mod profile;
pub mod quote;
