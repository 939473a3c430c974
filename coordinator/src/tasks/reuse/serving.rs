//! Ending tasks with the answers that SQL has for them.

use std::collections::HashMap;

use creditfleet_config::Config;
use creditfleet_ledger::{Found, StoredAnswer};
use creditfleet_model::base_url::Source;
use creditfleet_store::leader::{Answered, Served, Serving};

use super::{Wish, look_up, wishes_of};
use crate::Error;
use crate::tasks::resent;
use crate::term::{Duty, Term};

const BODY_BYTES_A_CALL: u64 = 2 << 20;
const CALLS_A_TURN: usize = 8;

pub async fn serve(term: &Term) -> Duty {
    loop {
        term.until(|state| state.answered > 0 && !state.results_full).await;
        serve_all(term).await?;
    }
}

pub async fn serve_all(term: &Term) -> Result<(), Error> {
    while !term.state().results_full
        && let Some(answered) = term.leader.next_answered(&term.config().catalog).await?
    {
        serve_a_turn(term, answered).await?;
    }
    Ok(())
}

/// Serves some of one lane's tasks. The next ones' answers are read while Redis takes these.
async fn serve_a_turn(term: &Term, answered: Answered) -> Result<(), Error> {
    let _lock = term.answers.lock.lock().await;
    let mut group = Group::read(term, answered).await?;
    for _ in 1..CALLS_A_TURN {
        if group.found.is_empty() {
            break;
        }
        let next =
            term.leader.answered_after(&term.config().catalog, &group.answered, group.found.len()).await?;
        ((), group) = tokio::try_join!(biased; group.serve(term), Group::read(term, next))?;
    }
    group.serve(term).await
}

/// What one script serves: those of the tasks for which there is a member in `found`.
struct Group {
    answered: Answered,
    wishes: Vec<Wish>,
    found: Vec<Option<Found>>,
    answers: HashMap<i64, StoredAnswer>,
}

impl Group {
    async fn read(term: &Term, answered: Answered) -> Result<Self, Error> {
        let wishes = wishes_of(&term.config(), &answered.job, &answered.tasks);
        let (mut found, mut bytes) = (look_up(term, &wishes).await?, 0);
        let Answered { job_name, tasks, .. } = &answered;
        let resent =
            resent::answers(term, job_name, tasks.len(), |index| tasks[index].seeking.clone()).await?;
        for (found, answer) in found.iter_mut().zip(resent) {
            *found = found.or(answer.map(|(_, found)| found));
        }
        let fitting = found.iter().take_while(|found| {
            let before = bytes;
            bytes += found.map_or(0, |found| found.bytes);
            before < BODY_BYTES_A_CALL
        });
        let count = fitting.count();
        found.truncate(count);
        let mut answers = term.ledger.read_answers(&Vec::from_iter(found.iter().flatten().copied())).await?;
        for (task, found) in tasks.iter().zip(&found) {
            let is_unfit =
                |seq: &i64| answers.get(seq).is_some_and(|it| !is_fit(&term.config(), &task.endpoint, it));
            if let Some(seq) = found.map(|found| found.seq).filter(is_unfit) {
                answers.remove(&seq);
            }
        }
        Ok(Self { answered, wishes, found, answers })
    }

    async fn serve(&self, term: &Term) -> Result<(), Error> {
        let serving = |(wish, found): (&Wish, &Option<Found>)| {
            let Some((&seq, answer)) = found.and_then(|found| self.answers.get_key_value(&found.seq)) else {
                return if wish.is_some() { Serving::NoAnswer } else { Serving::NoReuse };
            };
            Serving::With(Served {
                seq,
                paid_by: &answer.paid_by,
                fetched_at: answer.fetched_at,
                charge: answer.charge,
                http_status: answer.http_status,
                content_type: answer.content_type.as_deref(),
                headers: answer.headers.as_deref(),
                request_id: answer.request_id.as_deref(),
                provider: answer.provider.as_deref(),
                account: answer.account.as_deref(),
                source: answer.source.map(Source),
                body: &answer.body,
            })
        };
        let servings: Vec<_> = self.wishes.iter().zip(&self.found).map(serving).collect();
        Ok(term.leader.serve(&term.config().catalog, &self.answered, &servings).await?)
    }
}

/// Earlier formats stored every success, where this one withholds some.
fn is_fit(config: &Config, endpoint: &str, answer: &StoredAnswer) -> bool {
    let is_empty = || config.catalog.get(endpoint).is_some_and(|entry| entry.is_an_empty_page(&answer.body));
    answer.is_judged
        || !(is_empty()
            || config.provider_of(endpoint).profile.finds_flawed(answer.http_status, &answer.body))
}
