//! How fast calls go.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`aimd`] | the rate, from throttles |
//! | [`recent`] | recent rates of calls and of spending |

pub mod aimd;
pub mod recent;
