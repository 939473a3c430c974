//! A simulated credit-priced API in SerpBase's envelope. It keeps its own books, so a fleet can be
//! judged by what really arrived and what was really billed.
//!
//! | Module | Job |
//! | --- | --- |
//! | `options` | how the provider behaves, as flags |
//! | `handle` | start it, read its books, change it while it runs |
//! | `http` | the routes |
//! | `call` | a call as it arrived, and a reply ready to send |
//! | `provider` | what becomes of each call |
//! | `limits` | the credit bucket, the request count, the windows and the open calls |
//! | `wallet` | the balance, with expiry and late charges |
//! | `books` | the running totals |
//! | `envelope` | the JSON of replies |
//! | `results` | made-up pages of results, and places |
//! | `tickets` | queued searches |
//! | `chat` | a language model in OpenAI's shape |

mod books;
mod call;
mod chat;
mod envelope;
mod handle;
mod http;
mod limits;
mod options;
mod provider;
mod results;
mod tickets;
mod wallet;

pub use books::Books;
pub use call::{Call, Canned};
pub use handle::Sandbox;
pub use options::{Options, Window};
