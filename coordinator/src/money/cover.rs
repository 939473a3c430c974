//! Keeping admitted work covered after retries and price rises, and skipping what cannot be when its turn comes.

use std::sync::atomic::Ordering;
use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_rules::money::cover::{Standing, transfers};
use creditfleet_store::state::State;

use crate::Error;
use crate::term::{Duty, Term};

/// How often jobs that lack credits are looked at, and how old the balance may be meanwhile.
const RECHECK_US: u64 = 250_000;
const BALANCE_AGE_US: u64 = 4_000_000;
/// Finding less urgent work to take credits from means looking at every job, so it is done less often.
const SHARING_US: u64 = 1_000_000;

pub async fn run(term: &Term) -> Duty {
    let (mut rested_at, mut shared_at) = (0, 0);
    loop {
        let state = term
            .until(|state| state.covered != state.repriced || (state.short > 0 && state.now >= rested_at))
            .await;
        round(term, &state, &mut shared_at).await?;
        term.nudge();
        rested_at = term.state().now + RECHECK_US;
    }
}

/// `shared_at` is when every job was last looked at.
pub async fn round(term: &Term, state: &State, shared_at: &mut u64) -> Result<(), Error> {
    let is_repriced = state.covered != state.repriced;
    let mut jobs =
        if is_repriced { Vec::new() } else { top_up(term, &term.leader.short_jobs().await?, state).await? };
    let may_skip = jobs.iter().any(|job| is_overdue(term, job));
    let may_skip = may_skip
        && (jobs.iter().any(|job| job.is_capped && is_overdue(term, job))
            || !may_come_back(term, state).await?);
    if may_skip {
        term.fresh_balance().await;
    }
    let wants_sharing =
        jobs.iter().any(Standing::could_use_a_transfer) && state.now >= *shared_at + SHARING_US;
    if is_repriced || may_skip || wants_sharing {
        (jobs, *shared_at) = (share_out(term, state).await?, state.now);
    }
    for job in jobs.iter().filter(|job| may_skip && is_overdue(term, job)) {
        if job.is_capped || !may_come_back(term, state).await? {
            term.leader.skip_stalled(&job.job).await?;
        }
    }
    if jobs.iter().any(|job| job.lacking() > Credits::ZERO) {
        term.balance_wanted.fetch_or(state.now > state.balance_at + BALANCE_AGE_US, Ordering::Relaxed);
    }
    Ok(term.leader.covered(state.repriced).await?)
}

/// Whether any job's reservation may yet come back unspent.
async fn may_come_back(term: &Term, state: &State) -> Result<bool, Error> {
    Ok(top_up(term, &term.leader.bounded_jobs().await?, state).await?.iter().any(Standing::may_give_back))
}

async fn top_up(term: &Term, names: &[String], state: &State) -> Result<Vec<Standing>, Error> {
    let mut jobs = Vec::new();
    for name in names {
        jobs.push(term.leader.top_up(name, state.repriced).await?);
    }
    Ok(jobs)
}

/// Covers every job, the most urgent work first. Returns those that lacked credits, as they stand afterwards.
pub async fn share_out(term: &Term, state: &State) -> Result<Vec<Standing>, Error> {
    let mut names = term.store.open_jobs().await?;
    names.push(String::new());
    let mut jobs = top_up(term, &names, state).await?;
    // One job's surplus may be what an earlier one lacks.
    for job in jobs.iter_mut().filter(|job| job.lacking() > Credits::ZERO) {
        *job = term.leader.top_up(&job.job, state.repriced).await?;
    }
    for transfer in transfers(&jobs) {
        term.leader.transfer(&transfer).await?;
    }
    top_up(term, &term.leader.short_jobs().await?, state).await
}

fn is_overdue(term: &Term, job: &Standing) -> bool {
    let (config, state) = (&term.config(), term.state());
    let reconciling_time = match state.unknown > Credits::ZERO && state.metered {
        true => config.reconcile.window + config.reconcile.billing_lag,
        false => Duration::ZERO,
    };
    job.is_overdue(config.timeouts.request, reconciling_time)
}
