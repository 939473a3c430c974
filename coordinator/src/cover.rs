//! Keeping admitted work covered after retries and price rises, and skipping what cannot be.

use std::cmp::Reverse;
use std::sync::atomic::Ordering;
use std::time::Duration;

use creditfleet_core::Credits;
use creditfleet_core::task::Priority;
use creditfleet_store::leader::Cover;
use creditfleet_store::state::State;

use crate::Error;
use crate::term::{Duty, Term};

/// How often jobs that wait for credits are looked at, and how old the balance may be meanwhile.
const RECHECK_US: u64 = 250_000;
const BALANCE_AGE_US: u64 = 4_000_000;

pub async fn run(term: &Term) -> Duty {
    let mut rested_at = 0;
    loop {
        let state = term
            .until(|state| state.covered != state.repriced || (state.short > 0 && state.now >= rested_at))
            .await;
        let names = if state.covered == state.repriced {
            term.leader.short_jobs().await?
        } else {
            all_jobs(term).await?
        };
        let covers = cover(term, &names).await?;
        if covers.iter().any(|cover| cover.lacking + cover.retries_lack > Credits::ZERO) {
            term.balance_wanted.fetch_or(state.now > state.balance_at + BALANCE_AGE_US, Ordering::Relaxed);
        }
        if covers.iter().any(|cover| overdue(term, &state, cover) > Credits::ZERO) {
            shed(term).await?;
        }
        term.leader.covered(state.repriced).await?;
        term.nudge();
        rested_at = term.state().now + RECHECK_US;
    }
}

async fn all_jobs(term: &Term) -> Result<Vec<String>, Error> {
    let mut names = term.store.open_jobs().await?;
    names.push(String::new());
    Ok(names)
}

/// One job's surplus may be what an earlier one lacks, so those that lack go twice.
async fn cover(term: &Term, names: &[String]) -> Result<Vec<Cover>, Error> {
    let mut covers = Vec::new();
    for name in names {
        covers.push(term.leader.cover(name).await?);
    }
    for (name, cover) in names.iter().zip(&mut covers) {
        if names.len() > 1 && cover.lacking + cover.retries_lack > Credits::ZERO {
            *cover = term.leader.cover(name).await?;
        }
    }
    Ok(covers)
}

/// What must be saved now for this job. A strict one waits for credits, unless its own cap is what it
/// has met. Retries wait for one reconciliation, which may free what unknown charges hold.
fn overdue(term: &Term, state: &State, cover: &Cover) -> Credits {
    let reconcile = &term.setup().config.reconcile;
    let patience = if state.unknown > Credits::ZERO && state.metered {
        reconcile.window + reconcile.billing_lag
    } else {
        Duration::ZERO
    };
    match (cover.capped, cover.flexible) {
        (true, _) => cover.lacking + cover.retries_lack,
        (false, true) if cover.short_for >= patience => cover.lacking + cover.retries_lack,
        (false, true) => cover.lacking,
        (false, false) => Credits::ZERO,
    }
}

async fn shed(term: &Term) -> Result<(), Error> {
    term.fresh_balance().await;
    let names = all_jobs(term).await?;
    let (covers, state) = (cover(term, &names).await?, term.state());
    let jobs = || names.iter().zip(&covers);

    for job @ (name, cover) in jobs().filter(|(_, cover)| cover.capped) {
        let wanted = overdue(term, &state, cover);
        // A strict job's first attempts were promised, so its retries go before any of them.
        let mut saved = Credits::ZERO;
        for priority in Priority::ALL.into_iter().rev().filter(|_| !cover.flexible) {
            saved += term.leader.shed(name, priority, cover.retries_lack - saved, true).await?;
        }
        shed_among(term, std::iter::once(job), wanted - saved).await?;
    }
    let wanted =
        jobs().filter(|(_, cover)| !cover.capped).map(|(_, cover)| overdue(term, &state, cover)).sum();
    shed_among(term, jobs().filter(|(_, cover)| cover.flexible), wanted).await?;
    cover(term, &names).await.map(drop)
}

/// Skips tasks until `wanted` is saved: the lowest priority first, and within it the job that came last.
async fn shed_among(
    term: &Term,
    jobs: impl Iterator<Item = (&String, &Cover)>,
    mut wanted: Credits,
) -> Result<(), Error> {
    let mut tails = Vec::new();
    for (name, cover) in jobs {
        tails.extend(
            Priority::ALL
                .into_iter()
                .zip(cover.latest)
                .filter(|(_, latest)| *latest > 0)
                .map(|tail| (Reverse(tail), name)),
        );
    }
    tails.sort();
    for (Reverse((priority, _)), name) in tails {
        wanted -= term.leader.shed(name, priority, wanted, false).await?;
    }
    Ok(())
}
