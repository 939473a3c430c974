//! Reuse: which tasks SQL has an answer for, and telling twins when it gets one.

mod serving;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use creditfleet_config::Config;
use creditfleet_ledger::Found;
use creditfleet_model::result::{Status, TaskResult};
use creditfleet_model::reuse::{Fingerprint, Freshness, Reuse};
use creditfleet_model::task::Task;
use creditfleet_provider::catalog::Catalog;
use creditfleet_provider::quote::Seeking;
use creditfleet_store::inbox::{Answering, Arrival, Content};
use creditfleet_store::job::Job;
use creditfleet_store::leader::Waiting;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::sleep;

pub use self::serving::{serve, serve_all};
use crate::Error;
use crate::tasks::resent;
use crate::term::{Duty, Term};

/// While nothing looks answers up, they are indexed this often, if fewer results than this have come meanwhile.
const INDEX_EVERY: Duration = Duration::from_secs(5);
const QUIET_RESULTS: u64 = 5000;

/// A request, and how old its answer may be. `None` for a task that makes its own call.
type Wish = Option<(Seeking, Freshness)>;

/// What the duties that deal with answers have in common.
#[derive(Default)]
pub struct Answers {
    /// Some task has allowed reuse, so twins are told of each answer.
    are_in_use: AtomicBool,
    were_looked_up: AtomicBool,
    /// Held from looking for a request's answer until its task is where a new answer would find it, and while
    /// twins are told of new answers. So no answer slips between the two.
    lock: Mutex<()>,
    times_told: AtomicU64,
}

impl Answers {
    pub fn new(are_in_use: bool) -> Self {
        Self { are_in_use: are_in_use.into(), ..Self::default() }
    }

    pub fn are_in_use(&self) -> bool {
        self.are_in_use.load(Ordering::SeqCst)
    }

    /// Whether any was looked up since this was last asked. If so, it pays to index new ones as they are stored.
    pub fn take_demand(&self) -> bool {
        self.were_looked_up.swap(false, Ordering::SeqCst)
    }
}

/// For each wish, the answer in SQL that is young enough.
async fn look_up(term: &Term, wishes: &[Wish]) -> Result<Vec<Option<Found>>, Error> {
    let asked: Vec<_> =
        wishes.iter().flatten().map(|(it, fresh)| (it.request, &it.sources[..], *fresh)).collect();
    if asked.is_empty() {
        return Ok(vec![None; wishes.len()]);
    }
    term.answers.are_in_use.store(true, Ordering::SeqCst);
    term.answers.were_looked_up.store(true, Ordering::SeqCst);
    term.ledger.index_all().await?;
    let mut found = term.ledger.find_fresh(&asked, term.now()).await?.into_iter();
    Ok(wishes.iter().map(|wish| wish.as_ref().and_then(|_| found.next()?)).collect())
}

fn freshness(config: &Config, endpoint: &str, job: Option<Reuse>, task: Option<Reuse>) -> Option<Freshness> {
    config.reuse_for(endpoint, job, task)?.freshness(config.reuse_for(endpoint, None, None))
}

async fn decide(term: &Term, wishes: &[Wish]) -> Result<Vec<Answering>, Error> {
    let answering = |(wish, found): (&Wish, Option<Found>)| match (wish, found) {
        (None, _) => Answering::Own,
        (Some((seeking, _)), None) => Answering::Shared(seeking.twins()),
        (Some((seeking, _)), Some(_)) => Answering::Stored(seeking.twins()),
    };
    Ok(wishes.iter().zip(look_up(term, wishes).await?).map(answering).collect())
}

fn seeking(config: &Config, task: &Task) -> Seeking {
    Seeking::of(&config.catalog, &task.endpoint, &task.payload, task.chain.as_ref())
}

fn wishes_of(config: &Config, job: &Job, tasks: &[Waiting]) -> Vec<Wish> {
    let job_reuse = job.reuse();
    let fresh = |task: &Waiting| freshness(config, &task.endpoint, job_reuse, task.reuse);
    tasks.iter().map(|task| Some((task.seeking.clone(), fresh(task)?))).collect()
}

/// Where the answers of some entries from the inbox are to come from. It is worked out ahead, without the lock.
#[derive(Default)]
pub struct Prospects {
    wishes: Vec<Wish>,
    answerings: Vec<Answering>,
    times_told: u64,
    /// The places of the tasks that a lost job has an answer for, and their requests.
    resent: Vec<(usize, Fingerprint)>,
}

impl Prospects {
    pub async fn of(term: &Term, arrivals: &[Arrival]) -> Result<Self, Error> {
        let config = term.config();
        let wish = |arrival: &Arrival| {
            let (Content::Task { task, .. }, None) = (&arrival.content, &arrival.quote.ticket) else {
                return None;
            };
            let fresh = freshness(&config, &task.endpoint, arrival.job_reuse, task.reuse)?;
            Some((seeking(&config, task), fresh))
        };
        let wishes: Vec<_> = arrivals.iter().map(wish).collect();
        let times_told = term.answers.times_told.load(Ordering::SeqCst);
        Ok(Self {
            answerings: decide(term, &wishes).await?,
            wishes,
            times_told,
            resent: resent_among(term, arrivals).await?,
        })
    }

    /// Gives each arrival its `answering`. That holds for as long as the caller keeps what this returns.
    pub async fn apply<'a>(
        mut self,
        term: &'a Term,
        arrivals: &mut [Arrival],
    ) -> Result<Option<MutexGuard<'a, ()>>, Error> {
        if self.wishes.iter().all(Option::is_none) && self.resent.is_empty() {
            return Ok(None);
        }
        let lock = term.answers.lock.lock().await;
        if term.answers.times_told.load(Ordering::SeqCst) != self.times_told {
            self.answerings = decide(term, &self.wishes).await?;
        }
        for (arrival, answering) in arrivals.iter_mut().zip(self.answerings) {
            arrival.answering = answering;
        }
        for (place, request) in self.resent {
            arrivals[place].answering = Answering::Stored(request);
        }
        Ok(Some(lock))
    }
}

async fn resent_among(term: &Term, arrivals: &[Arrival]) -> Result<Vec<(usize, Fingerprint)>, Error> {
    let tasks = arrivals.iter().enumerate().filter_map(|(place, arrival)| match &arrival.content {
        Content::Task { task, .. } if !arrival.job.is_empty() => Some((place, &arrival.job, task)),
        _ => None,
    });
    let (tasks, mut answered) = (tasks.collect::<Vec<_>>(), Vec::new());
    for run in tasks.chunk_by(|a, b| a.1 == b.1) {
        let request = |index: usize| seeking(&term.config(), run[index].2);
        let answers = resent::answers(term, run[0].1, run.len(), request).await?;
        answered.extend(run.iter().zip(answers).filter_map(|(task, answer)| Some((task.0, answer?.0))));
    }
    Ok(answered)
}

/// Sorts a starting job's tasks anew, if they were taken in on other terms than it now has.
pub async fn sort(term: &Term, name: &str, job: &Job) -> Result<(), Error> {
    let config = term.config();
    let is_set_anywhere = job.reuse().is_some()
        || config.reuse.is_some()
        || config.catalog.iter().any(|(_, endpoint)| endpoint.reuse.is_some());
    if !job.must_sort || !(job.has_askers || is_set_anywhere) {
        return Ok(());
    }
    let generation = job.generation + 1;
    for page in term.leader.pages(name, job).await? {
        let tasks = term.leader.read_page(&config.catalog, &page).await?;
        let _lock = term.answers.lock.lock().await;
        let mut answerings = decide(term, &wishes_of(&config, job, &tasks)).await?;
        let resent = resent::answers(term, name, tasks.len(), |index| tasks[index].seeking.clone()).await?;
        for (answering, answer) in answerings.iter_mut().zip(resent) {
            *answering = answer.map_or(*answering, |(request, _)| Answering::Stored(request));
        }
        term.leader.sort(name, generation, &tasks, &answerings).await?;
    }
    Ok(())
}

/// Takes the `source` off the successes that no other task may get, which keeps them out of the stored answers. The
/// worker has left it off those that the profile's rules find flawed.
pub fn withhold(catalog: &Catalog, results: &mut [TaskResult]) {
    for result in results.iter_mut().filter(|result| result.source.is_some()) {
        // A search for a site, which says what was `unread`, ends on an empty page only when it has seen that twice.
        let entry = catalog
            .served(&result.endpoint, result.provider.as_deref())
            .filter(|_| result.lineage.unread.is_none());
        let is_empty =
            entry.zip(result.body.as_deref()).is_some_and(|(entry, body)| entry.is_an_empty_page(body));
        if is_empty || result.reuse == Some(Reuse::NoStore) {
            result.source = None;
        }
    }
}

pub fn answered_by(catalog: &Catalog, results: &[TaskResult]) -> Vec<Fingerprint> {
    let called =
        results.iter().filter(|result| result.status == Status::Succeeded && result.reused.is_none());
    let twins = |result: &TaskResult| Seeking::twins_of(catalog, &result.endpoint, &result.payload);
    called.map(|result| result.request.unwrap_or_else(|| twins(result))).collect()
}

/// Tells the twins of these requests that SQL has their answers.
pub async fn tell(term: &Term, requests: &[Fingerprint]) -> Result<(), Error> {
    if !requests.is_empty() {
        let _lock = term.answers.lock.lock().await;
        term.answers.times_told.fetch_add(1, Ordering::SeqCst);
        term.leader.note_answered(requests).await?;
        term.nudge();
    }
    Ok(())
}

/// Keeps the index of answers near its end while the fleet has time, so that the first reuse need not wait for it.
pub async fn index(term: &Term) -> Duty {
    loop {
        let before = term.state().succeeded;
        sleep(INDEX_EVERY).await;
        let is_quiet = || term.state().succeeded < before + QUIET_RESULTS;
        while is_quiet() && !term.ledger.index_some().await? && term.state().succeeded == before {}
    }
}
