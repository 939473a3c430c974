//! Taking back the tasks of callers who have left. Each round serves all who left since the last.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use creditfleet_store::Store;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use crate::locked;

const IDS_AT_ONCE: usize = 1000;
/// Between two rounds.
const REST: Duration = Duration::from_millis(10);
const RETRY: Duration = Duration::from_millis(250);
const FORGET_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub enum Fate {
    /// It had not left the inbox, and will not be sent.
    Withdrawn,
    /// Its call is open. It will not be tried again.
    InFlight,
    /// It has been cancelled, or had ended by itself.
    Ended,
}

#[derive(Default)]
pub struct Recalls {
    /// In order. They stay here until they have been dealt with.
    asked: Mutex<Vec<(String, oneshot::Sender<Fate>)>>,
    answered: Mutex<Vec<String>>,
    wake: Notify,
}

impl Recalls {
    /// The task is cancelled whether or not its fate is awaited, through any outage of Redis.
    pub fn recall(&self, id: &str) -> oneshot::Receiver<Fate> {
        let (tell, fate) = oneshot::channel();
        locked(&self.asked).push((id.into(), tell));
        self.wake.notify_one();
        fate
    }

    /// For a task that has ended, and whose id nobody will send again.
    pub fn forget(&self, id: &str) {
        locked(&self.answered).push(id.into());
    }

    /// Returns once no task is left to cancel.
    pub async fn flush(&self) {
        while !locked(&self.asked).is_empty() {
            sleep(REST).await;
        }
    }

    pub async fn work(&self, store: &Store) -> Infallible {
        loop {
            let answered = std::mem::take(&mut *locked(&self.answered));
            for ids in answered.chunks(IDS_AT_ONCE) {
                // The coordinator drops within a day whatever this leaves.
                if store.forget_ids(ids).await.is_err() {
                    break;
                }
            }
            let ids: Vec<_> =
                locked(&self.asked).iter().take(IDS_AT_ONCE).map(|(id, _)| id.clone()).collect();
            if ids.is_empty() {
                let _ = timeout(FORGET_EVERY, self.wake.notified()).await;
            } else if let Ok(Some(fates)) = cancel(store, &ids).await {
                for ((_, tell), fate) in locked(&self.asked).drain(..ids.len()).zip(fates) {
                    let _ = tell.send(fate);
                }
                sleep(REST).await;
            } else {
                sleep(RETRY).await;
            }
        }
    }
}

/// `None` while results wait for the database, so that no task can end.
async fn cancel(store: &Store, ids: &[String]) -> creditfleet_store::Result<Option<Vec<Fate>>> {
    let withdrawn = store.withdraw_from_inbox(ids).await?;
    let taken_in: Vec<_> =
        ids.iter().zip(&withdrawn).filter(|(_, is)| !**is).map(|(id, _)| id.clone()).collect();
    let recalled = store.cancel_calls(&taken_in).await?;
    let in_flight: HashSet<_> = recalled.in_flight.iter().collect();
    let fate = |(id, is_withdrawn)| match (is_withdrawn, in_flight.contains(id)) {
        (true, _) => Fate::Withdrawn,
        (_, true) => Fate::InFlight,
        _ => Fate::Ended,
    };
    Ok((!recalled.is_cut_short).then(|| ids.iter().zip(withdrawn).map(fate).collect()))
}
