//! Taking lots to the vendors' Batch APIs, and their results back. lua/modules/calls/lots.lua says what a lot is.
//!
//! Each look at a lot takes it one stage on, and ends in a note in Redis, from which any leader can go on.

mod collecting;
mod creating;

use std::collections::BTreeSet;
use std::time::Duration;

use creditfleet_client::Batches;
use creditfleet_model::reply::{Answer, Item, Outcome, Reply};
use creditfleet_store::leader::{Lot, LotNote};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::Error;
use crate::term::{Duty, Term};

/// Each may hold its requests in memory a few times over.
const LOTS_AT_ONCE: usize = 4;
const LOOK_EVERY: Duration = Duration::from_millis(250);
const SOONEST: Duration = Duration::from_secs(1);
const LATEST: Duration = Duration::from_secs(60);
const FAILURES_TO_TELL: u32 = 3;

/// How far a lot has come. As JSON it is part of the storage format.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Progress {
    stage: Stage,
    /// How many of its batches the vendor has had no room for.
    round: u32,
    /// When the vendor was last asked to make its batch, and with how many requests.
    asked_at: Timestamp,
    requests: u64,
    /// Batches that were taken for its own, and were not.
    others: Vec<String>,
    /// Looks in a row that have failed.
    failures: u32,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    /// The vendor has no batch of it.
    #[default]
    Unsent,
    /// The vendor may have one. It has been sought since that time.
    InDoubt(Option<Timestamp>),
    /// Unless it `is_sure`, only its results will show whether the batch is the lot's.
    Out { id: String, is_sure: bool, is_cancelled: bool },
}

/// One look at one lot.
struct Look<'a> {
    term: &'a Term,
    lot: &'a Lot,
    api: Batches<'a>,
    progress: Progress,
    has_announced: bool,
}

/// How long until the next look, or the vendor's reply that has kept this one from going on.
type Looked = Result<Result<Duration, Box<Reply>>, Error>;

pub async fn run(term: &Term) -> Duty {
    // `announced` has the lots that are in doubt to any other leader, and whose batches this one has yet to ask for.
    let (mut looks, mut busy, mut announced) = (FuturesUnordered::new(), BTreeSet::new(), BTreeSet::new());
    loop {
        if looks.is_empty() {
            term.until(|state| state.lots > 0).await;
        }
        let pause = sleep(LOOK_EVERY);
        let due = async {
            pause.await;
            term.leader.due_lots(&term.config(), &busy).await
        };
        tokio::select! {
            Some(done) = looks.next() => {
                let done: Result<(bool, String), Error> = done;
                let (has_announced, name) = done?;
                busy.remove(&name);
                announced.extend(has_announced.then_some(name));
            }
            due = due => {
                for lot in due?.into_iter().take(LOTS_AT_ONCE - busy.len()) {
                    busy.insert(lot.name.clone());
                    let is_announced = announced.remove(&lot.name);
                    looks.push(async move { Ok((look_at(term, &lot, is_announced).await?, lot.name)) });
                }
            }
        }
    }
}

/// Returns whether the lot's batch is now announced.
async fn look_at(term: &Term, lot: &Lot, is_announced: bool) -> Result<bool, Error> {
    let progress = match lot.progress.as_str() {
        "" => Progress::default(),
        notes => serde_json::from_str(notes).map_err(|_| creditfleet_store::Error::Unreadable("a lot"))?,
    };
    let client = match term.clients(&term.config()).get(&lot.account).map(|keyed| keyed.client.clone()) {
        Ok(client) => client,
        Err(_) if lot.is_stopped && matches!(progress.stage, Stage::Unsent) => {
            term.leader.settle_rest(lot, None).await?;
            return note(term, lot, &progress, SOONEST, "").await.map(|()| false);
        }
        Err(why) => {
            let problem = format!("the coordinator has no key: {why}");
            return note(term, lot, &progress, 5 * SOONEST, &problem).await.map(|()| is_announced);
        }
    };
    let mut look = Look { term, lot, api: client.batches(lot.api), progress, has_announced: false };
    let looked = match look.progress.stage.clone() {
        _ if term.leader.calls_left(lot).await?.is_empty() => Ok(SOONEST),
        Stage::Unsent => look.announce().await?,
        Stage::InDoubt(_) if is_announced => look.create().await?,
        Stage::InDoubt(since) => look.seek(since).await?,
        Stage::Out { id, is_sure, is_cancelled } => look.poll(id, is_sure, is_cancelled).await?,
    };
    let mut progress = look.progress;
    progress.failures = if looked.is_ok() { 0 } else { progress.failures + 1 };
    let (wait, problem) = match &looked {
        Ok(wait) => (*wait, ""),
        Err(reply) => {
            let backoff = (SOONEST * 2_u32.pow(progress.failures.min(7) - 1)).min(LATEST);
            let problem = if progress.failures < FAILURES_TO_TELL { "" } else { &item_of(reply).detail[..] };
            (reply.retry_after.unwrap_or_default().max(backoff), problem)
        }
    };
    note(term, lot, &progress, wait, problem).await.map(|()| look.has_announced)
}

async fn note(
    term: &Term,
    lot: &Lot,
    progress: &Progress,
    wait: Duration,
    problem: &str,
) -> Result<(), Error> {
    let batch = if let Stage::Out { id, is_sure: true, .. } = &progress.stage { &id[..] } else { "" };
    let whose = if lot.job.is_empty() { "tasks with no job".into() } else { format!("job {}", lot.job) };
    let problem = match problem {
        "" => String::new(),
        why => format!("A batch of {whose} waits for the account {}: {why}", lot.account),
    };
    let progress = &serde_json::json!(progress).to_string();
    Ok(term.leader.note_lot(lot, LotNote { progress, batch, wait, problem: &problem }).await?)
}

fn item_of(reply: &Reply) -> &Item {
    match &reply.answer {
        Answer::Whole(item) => item,
        Answer::Items(items) => &items[0],
    }
}

fn outcome_of(reply: &Reply) -> Outcome {
    item_of(reply).outcome
}

impl Look<'_> {
    /// Tells this round's batch from any other.
    fn mark(&self) -> String {
        format!("{}-{}", self.lot.name, self.progress.round)
    }

    /// Gives every call that is left this reply. With none, they are free and go again.
    async fn end(&self, reply: Option<&Reply>) -> Looked {
        self.term.leader.settle_rest(self.lot, reply).await?;
        Ok(Ok(SOONEST))
    }
}
