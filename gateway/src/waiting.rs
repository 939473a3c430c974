//! Handing results to the callers who wait for them. One connection follows the notices of calls that have ended,
//! and only the results that are waited for here are read.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use creditfleet_model::result::TaskResult;
use creditfleet_store::Store;
use creditfleet_store::journal::single::Notice;
use creditfleet_store::stream::Tail;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::refusal::Refusal;
use crate::{PATIENCE, Shared, locked};

const NOTICES_A_READ: usize = 64;
const RETRY: Duration = Duration::from_millis(200);

type Slot = watch::Sender<Option<Box<TaskResult>>>;

pub struct Waiting {
    by_task: Mutex<HashMap<String, Slot>>,
    /// Cancelled once the reader has a place in the stream, after which it misses no result.
    has_begun: CancellationToken,
    /// Searches take turns on a connection of their own.
    searching: Store,
}

pub struct Waiter<'a> {
    pub id: String,
    waiting: &'a Waiting,
    slot: Option<watch::Receiver<Option<Box<TaskResult>>>>,
}

impl Waiting {
    pub fn new(store: &Store) -> Self {
        let (by_task, has_begun) = Default::default();
        Self { by_task, has_begun, searching: store.apart() }
    }

    pub async fn ready(&self) -> Result<(), Refusal> {
        timeout(PATIENCE, self.has_begun.cancelled()).await.map_err(|_| Refusal::no_redis())
    }

    /// The waiter gets any result that the task has from now on.
    pub fn enter(&self, id: String) -> Waiter<'_> {
        let slot = locked(&self.by_task).entry(id.clone()).or_default().subscribe();
        Waiter { id, waiting: self, slot: Some(slot) }
    }

    pub async fn follow(&self, store: &Store) -> Infallible {
        let (mut tail, mut place, mut was_read) = (store.notices(), None, true);
        loop {
            let read = self.read_on(store, &mut tail, &mut place).await;
            match (std::mem::replace(&mut was_read, read.is_ok()), read) {
                (true, Err(error)) => tracing::warn!("{error}; calls are refused until it is back"),
                (false, Err(_)) => sleep(RETRY).await,
                (_, Ok(())) => {}
            }
        }
    }

    async fn read_on(
        &self,
        store: &Store,
        tail: &mut Tail,
        place: &mut Option<String>,
    ) -> creditfleet_store::Result<()> {
        let Some(place) = place else {
            *place = Some(store.last_notice().await?);
            self.has_begun.cancel();
            return Ok(());
        };
        let mut notices: Vec<_> =
            tail.read(place, NOTICES_A_READ).await?.into_iter().map(Notice::read).collect();
        let Some(last) = notices.last().map(|notice| notice.id.clone()) else { return Ok(()) };
        notices.retain(|notice| locked(&self.by_task).contains_key(&notice.task));
        while !notices.is_empty() {
            for mut result in store.take_results(&mut notices).await? {
                if let Some(slot) = locked(&self.by_task).get(&result.id) {
                    result.payload = String::new();
                    slot.send_replace(Some(result.into()));
                }
            }
        }
        *place = last;
        Ok(())
    }
}

impl Waiter<'_> {
    pub async fn result(&mut self) -> Box<TaskResult> {
        if let Some(slot) = &mut self.slot
            && let Some(result) = slot.wait_for(Option::is_some).await.ok().and_then(|result| result.clone())
        {
            return result;
        }
        std::future::pending().await
    }

    /// Whether no other caller of this gateway waits for the same task.
    pub fn is_alone(&self) -> bool {
        locked(&self.waiting.by_task).get(&self.id).is_none_or(|slot| slot.receiver_count() <= 1)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut by_task = locked(&self.waiting.by_task);
        self.slot = None;
        if by_task.get(&self.id).is_some_and(Slot::is_closed) {
            by_task.remove(&self.id);
        }
    }
}

/// The result that a task with no job has already. Redis is asked first, since a result leaves it only for SQL.
pub async fn search(shared: &Shared, id: &str) -> Result<Option<Box<TaskResult>>, Refusal> {
    let store = shared.waiting.searching.exclusive().await?;
    if let Some(result) = store.unstored_result(id).await? {
        return Ok(Some(result.into()));
    }
    let stored = async {
        let Some(seq) = shared.ledger.find_task("", id).await? else { return Ok(None) };
        shared.ledger.result_at(seq).await
    };
    Ok(timeout(PATIENCE, stored).await.map_err(|_| Refusal::no_database())??.map(Box::new))
}
