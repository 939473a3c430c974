//! The Redis side of creditfleet: connections, key names and typed script calls.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`link`] | the way to a server, Sentinels or a Cluster |
//! | [`private`] | a Redis of one run's own |
//! | [`keys`] | key names |
//! | `fleet` | the [`Store`], and what anyone may read or ask of a fleet |
//! | [`state`], [`job`] | the fleet's hash and a job's, typed |
//! | [`overview`] | what `status` and the dashboard show |
//! | [`upstream`] | the provider and base URL that a fleet's calls go to |
//! | [`producer`], [`inbox`] | sending a job, and reading what was sent |
//! | `submissions` | what lets a command resume a job |
//! | [`session`] | a worker's calls |
//! | [`leader`] | the leading coordinator's calls |
//! | [`probe`] | booking calls that are made outside the lanes |
//! | [`journal`] | what SQL has yet to store |
//! | [`stream`] | reading streams |
//! | `gateway` | a gateway's calls |
//! | `prices` | the prices that the fleet has learned |
//! | `recall` | ending tasks that have no job before their turn |
//! | `scripts`, `wire`, `fields` | running scripts, and the requests and replies that cross to them |
//!
//! The words are those of docs/glossary.md.

pub mod binding;
mod clients;
mod fields;
mod fleet;
mod gateway;
pub mod inbox;
pub mod job;
pub mod journal;
pub mod keys;
pub mod leader;
pub mod link;
pub mod overview;
mod packed_task;
mod prices;
pub mod private;
pub mod probe;
pub mod producer;
mod recall;
mod scripts;
pub mod session;
pub mod state;
pub mod stream;
mod submissions;
pub mod upstream;
mod wire;

pub use fleet::{Cancelled, Store};
pub use prices::LearnedPrice;
pub use recall::Recalled;
pub use scripts::Error;

pub type Result<T> = std::result::Result<T, Error>;
