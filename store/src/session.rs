//! A worker's side of the scripts: claim, settle, renew.
//!
//! Claims and settlements carry serial numbers. After an error the caller repeats the same request
//! before any other, and Redis answers it as if it had come once.

pub(crate) mod settlement;

use std::time::Duration;

use bytes::Bytes;
use creditfleet_core::Credits;
use creditfleet_core::reply::{Answer, Item, Outcome, Reply};
use uuid::Uuid;

use crate::link::Blocking;
use crate::packed::Packed;
use crate::scripts::{Script, micros};
use crate::stream::LONGEST_BLOCK;
use crate::{Error, Result, Store};

/// What a packed task holds before its id: four doubles, its attempts and two flags.
const TASK_NUMBERS_BYTES: usize = 36;

/// A claim's reply: the next step, microseconds to wait, and packed calls.
type Grant = (String, u64, Vec<Bytes>);

/// A granted call: its tokens are taken, and it holds a slot until it is settled.
#[derive(Clone, Debug)]
pub struct Call {
    pub number: u64,
    pub path: String,
    pub batched: bool,
    pub payloads: Vec<Bytes>,
    pub cost: Credits,
    /// Goes back with the reply, so that a Redis that has lost the call can still book it.
    packed: Bytes,
    /// Where its last task begins in `packed`.
    task_at: usize,
}

/// A call that is ready to be settled.
#[derive(Clone, Debug)]
pub struct Finished {
    pub call: Call,
    pub latency: Duration,
    /// `None` if it was never sent.
    pub reply: Option<Reply>,
}

/// When to claim again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    After(Duration),
    /// When the bell rings.
    Idle,
    /// When one of this worker's own calls is settled.
    Full,
}

#[derive(Debug)]
pub enum Settled {
    Done,
    /// There was work for this worker, so it has claimed too.
    Claimed(Vec<Call>, Next),
    /// No coordinator has set the fleet up. Nothing was booked.
    Unready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub length: Duration,
    pub renew_in: Duration,
}

/// What a worker says of itself when it renews its lease.
#[derive(Clone, Copy, Debug, Default)]
pub struct Presence<'a> {
    pub host: &'a str,
    pub problem: &'a str,
    pub taking: bool,
    pub leaving: bool,
}

/// A clone is the same worker at the same point, so its requests count as repeats.
#[derive(Clone, Debug)]
pub struct Session {
    store: Store,
    name: String,
    claims: u64,
    settlements: u64,
    next_call: u64,
}

impl Session {
    pub fn new(store: Store) -> Self {
        let name = Uuid::new_v4().simple().to_string()[..12].into();
        Self { store, name, claims: 0, settlements: 0, next_call: 1 }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub async fn claim(&mut self, most: usize) -> Result<(Vec<Call>, Next)> {
        let grant = self.claiming("claim", most).run().await?;
        self.accept(grant)
    }

    /// `finished` is not empty. The same step may claim up to `most` calls.
    pub async fn settle(&mut self, finished: &[Finished], most: usize) -> Result<Settled> {
        let limits = || finished.iter().filter_map(|finished| Some(finished.reply.as_ref()?.limit));
        let announced =
            limits().filter_map(|limit| limit.requests_per_second).next_back().unwrap_or_default();
        let exhausted_for = limits().filter_map(|limit| limit.exhausted_for).max().unwrap_or_default();
        let mut script = self.claiming("settle", most);
        script.add((self.settlements + 1, announced, micros(exhausted_for)));
        settlement::add_replies(&mut script, finished);
        let grant: Grant = script.run().await?;
        let settled = match grant.0.as_str() {
            "unready" => return Ok(Settled::Unready),
            "ok" => Settled::Done,
            _ => self.accept(grant).map(|(calls, next)| Settled::Claimed(calls, next))?,
        };
        self.settlements += 1;
        Ok(settled)
    }

    fn claiming(&self, script: &str, most: usize) -> Script<'_> {
        self.store.script(script).with((&self.name, self.claims + 1, self.next_call, most))
    }

    fn accept(&mut self, (step, wait, granted): Grant) -> Result<(Vec<Call>, Next)> {
        let numbered = (self.next_call..).zip(&granted);
        // A repeated claim has a gap for each call that has been given up since.
        let calls: Option<_> = numbered.filter(|(_, packed)| !packed.is_empty()).map(Call::read).collect();
        self.claims += 1;
        self.next_call += granted.len() as u64;
        let next = match step.as_str() {
            "wait" => Next::After(Duration::from_micros(wait)),
            "full" => Next::Full,
            _ => Next::Idle,
        };
        Ok((calls.ok_or(Error::Unreadable("a call"))?, next))
    }

    /// `unsettled` has the number of every call that is open or in hand. Returns the lease, unless no
    /// coordinator has set the fleet up.
    pub async fn renew(&self, presence: Presence<'_>, unsettled: &[u64]) -> Result<Option<Lease>> {
        let Presence { host, problem, taking, leaving } = presence;
        let script =
            self.store.script("renew").with((&self.name, host, problem, taking, leaving, self.next_call));
        let [length, renew_in] = script.with(unsettled).run::<[u64; 2]>().await?.map(Duration::from_micros);
        Ok((!length.is_zero()).then_some(Lease { length, renew_in }))
    }

    pub fn bell(&self) -> Bell {
        Bell { connection: self.store.link().blocking(), key: self.store.keys().bell() }
    }
}

/// Wakes one idle worker when there is something to claim.
pub struct Bell {
    connection: Blocking,
    key: String,
}

impl Bell {
    /// Whether it rang within some seconds.
    pub async fn listen(&mut self) -> Result<bool> {
        let mut cmd = redis::cmd("BLPOP");
        cmd.arg((&self.key, LONGEST_BLOCK.as_secs()));
        Ok(self.connection.query::<redis::Value>(&cmd, LONGEST_BLOCK).await? != redis::Value::Nil)
    }
}

impl Call {
    fn read((number, packed): (u64, &Bytes)) -> Option<Self> {
        let mut fields = Packed(packed.clone());
        let (_sent_at, batched, count, path) =
            (fields.number()?, fields.flag()?, fields.short()?, fields.text()?);
        let mut call = Self {
            number,
            path,
            batched,
            payloads: Vec::new(),
            cost: Credits::ZERO,
            packed: packed.clone(),
            task_at: 0,
        };
        for _ in 0..count {
            call.cost += Credits::from_micros(fields.number()?);
            let _lane = fields.bytes()?;
            call.task_at = packed.len() - fields.0.len();
            let _numbers_id_tags = (fields.skip(TASK_NUMBERS_BYTES)?, fields.bytes()?, fields.bytes()?);
            call.payloads.push(fields.bytes()?);
        }
        Some(call)
    }
}

impl Finished {
    /// The call's as a whole: a batch has succeeded if any of its items has.
    pub fn outcome(&self) -> Option<Outcome> {
        let outcomes = || self.items().iter().map(|item| item.outcome);
        outcomes().find(|&outcome| outcome == Outcome::Success).or_else(|| outcomes().next())
    }

    pub fn items(&self) -> &[Item] {
        match self.reply.as_ref().map(|reply| &reply.answer) {
            Some(Answer::Whole(item)) => std::slice::from_ref(item),
            Some(Answer::Items(items)) => items,
            None => &[],
        }
    }

    /// About what it adds to a settlement.
    pub fn bytes(&self) -> usize {
        self.call.packed.len() + self.items().iter().map(|item| item.body.len()).sum::<usize>()
    }
}
