//! The keys in force. They are read from the database twice a second, and at once for a key that is not among them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use creditfleet_ledger::{FleetKey, Ledger};
use creditfleet_provider::profile::serving::key_hash;
use creditfleet_store::Store;
use tokio::time::{sleep, timeout};

use crate::refusal::{Code, Refusal};
use crate::{PATIENCE, locked};

const READ_EVERY: Duration = Duration::from_millis(400);
/// With `READ_EVERY` and one more pass, this keeps a revoked key's last use within 2 s.
const READ_WITHIN: Duration = Duration::from_millis(500);

pub struct Keyring {
    ledger: Ledger,
    /// By hash.
    known: Mutex<HashMap<String, Arc<FleetKey>>>,
    has_other_ledger: Mutex<bool>,
    /// Unknown keys are looked up one at a time, so that a flood of them leaves the database to the others.
    looking: tokio::sync::Mutex<()>,
}

impl Keyring {
    pub fn new(ledger: Ledger) -> Self {
        Self {
            ledger,
            known: Mutex::default(),
            has_other_ledger: Mutex::default(),
            looking: Default::default(),
        }
    }

    pub async fn find(&self, secret: &str) -> Result<Option<Arc<FleetKey>>, Refusal> {
        self.check()?;
        if let Some(key) = locked(&self.known).get(&key_hash(secret)) {
            return Ok(Some(key.clone()));
        }
        let looked_up = async {
            let _turn = self.looking.lock().await;
            self.ledger.key(secret).await
        };
        Ok(timeout(PATIENCE, looked_up).await.map_err(|_| Refusal::no_database())??.map(Arc::new))
    }

    pub fn check(&self) -> Result<(), Refusal> {
        match *locked(&self.has_other_ledger) {
            true => {
                Err(Code::Unavailable.because("this gateway's `database` is not the one that the fleet uses"))
            }
            false => Ok(()),
        }
    }

    /// While the database is away the known keys serve, until Redis tells of a revocation.
    pub async fn follow(&self, store: &Store) -> Infallible {
        let (mut revocations_known, mut was_read) = (None, true);
        loop {
            let told = async { tokio::try_join!(store.revocations(), store.ledger_id()) };
            let (revocations, ledger_id) = timeout(READ_WITHIN, told).await.ok().and_then(Result::ok).unzip();
            self.compare_ledger(ledger_id.flatten());
            let read = timeout(READ_WITHIN, self.ledger.keys()).await.ok().and_then(Result::ok);
            if std::mem::replace(&mut was_read, read.is_some()) && read.is_none() {
                tracing::warn!("the database does not answer, so new keys cannot be used yet");
            }
            match read {
                Some(keys) => {
                    *locked(&self.known) =
                        keys.into_iter().map(|key| (key.hash.clone(), key.into())).collect();
                    revocations_known = revocations.or(revocations_known);
                }
                None if revocations.is_some() && revocations != revocations_known => {
                    locked(&self.known).clear()
                }
                None => {}
            }
            sleep(READ_EVERY).await;
        }
    }

    fn compare_ledger(&self, fleets: Option<String>) {
        let is_other = fleets.is_some_and(|id| id != self.ledger.id());
        if !std::mem::replace(&mut *locked(&self.has_other_ledger), is_other) && is_other {
            tracing::error!(
                "this fleet's ledger is another database than the one configured, so no key can be checked. \
                 Gateways on several hosts need the coordinator's Postgres"
            );
        }
    }
}
