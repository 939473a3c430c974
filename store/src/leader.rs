//! The leading coordinator's side of the scripts. Each call fails with [`Error::Deposed`](crate::Error)
//! once another leads.
//!
//! | Module | Job |
//! | --- | --- |
//! | `settings` | limits, prices and the calendar |
//! | `intake` | the inbox |
//! | `admission` | verdicts, and keeping reservations up to date |
//! | `books` | the balance, windows, and what SQL has stored |

mod admission;
mod books;
mod intake;
mod settings;

use std::time::Duration;

use creditfleet_core::aimd::Allowance;
use uuid::Uuid;

pub use self::admission::{Cover, JobLanes};
pub use self::books::{Observed, Stored};
pub use self::intake::Stop;
use crate::scripts::{Script, micros, packable};
use crate::state::State;
use crate::{Result, Store};

#[derive(Clone, Copy, Debug)]
pub struct Bid<'a> {
    /// The id of the bidder's ledger.
    pub ledger: &'a str,
    pub lease: Duration,
    /// Every earlier process of this fleet is known to be dead.
    pub sole: bool,
    /// Make this ledger the fleet's in place of another.
    pub adopt: bool,
}

#[derive(Debug)]
pub enum Election {
    Leading(Leader),
    Standby,
    OtherLedger,
}

/// One term of leadership.
#[derive(Clone, Debug)]
pub struct Leader {
    store: Store,
    token: String,
}

impl Store {
    pub async fn bid(&self, bid: Bid<'_>) -> Result<Election> {
        let (token, epoch) = (Uuid::new_v4().to_string(), Uuid::new_v4().to_string());
        let script =
            self.script("lead").with((&token, bid.ledger, micros(bid.lease), epoch, bid.sole, bid.adopt));
        Ok(match script.tag().await?.as_str() {
            "leading" => Election::Leading(Leader { store: self.clone(), token }),
            "other_ledger" => Election::OtherLedger,
            _ => Election::Standby,
        })
    }
}

impl Leader {
    /// Renews the leadership.
    pub async fn tick(&self) -> Result<State> {
        self.script("tick").run().await
    }

    pub async fn resign(&self) -> Result<()> {
        self.script("resign").run().await
    }

    /// `cut`: this answers the throttles so far.
    pub async fn pace(&self, allowance: Allowance, cut: bool) -> Result<()> {
        self.script("pace").with((allowance.credits_per_second, allowance.request_share, cut)).run().await
    }

    /// Gives up the calls of every silent worker, or of every worker at all.
    pub async fn recover(&self, all_dead: bool) -> Result<()> {
        while self.script("recover").with(all_dead).run().await? {}
        Ok(())
    }

    /// Does one bounded step of housekeeping, and says whether there is more.
    pub async fn sweep(&self) -> Result<bool> {
        self.script("sweep").run().await
    }

    /// Announces the alert, unless it has begun already. The empty text clears it.
    pub async fn raise(&self, name: &str, text: &str) -> Result<()> {
        self.script("alert").with((name, "", packable(text))).run().await
    }

    pub async fn clear(&self, name: &str) -> Result<()> {
        self.raise(name, "").await
    }

    /// An alert that has no end.
    pub async fn announce(&self, job: &str, text: &str) -> Result<()> {
        self.script("alert").with(("", job, packable(text))).run().await
    }

    /// The empty value removes it.
    pub async fn set_bookmark(&self, name: &str, value: &str) -> Result<()> {
        self.script("bookmark").with((name, value)).run().await
    }

    fn script(&self, name: &str) -> Script<'_> {
        self.store.script(name).with(&self.token)
    }
}
