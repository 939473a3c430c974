//! The HTTP client that creditfleet calls providers with. What to send and what a reply means
//! are rules, and so are in `creditfleet_provider::profile`; this crate is the network.
//!
//! | Module | Job |
//! | --- | --- |
//! | `client` | calls, batches and balance reads |
//! | `transport` | one HTTP exchange |
//! | `connections` | a connection for each open call |
//! | `failure` | what a failed exchange says about the charge |
//! | `memory` | a bound on the memory that replies take |
//! | `defaults` | settings that keep an HTTP client from leaking or repeating a request |

mod client;
mod connections;
mod defaults;
mod failure;
mod memory;
mod transport;

pub use client::{Client, Error};
pub use creditfleet_provider::profile::BalanceError;
pub use defaults::plain_http;
pub use memory::{Memory, Share};
