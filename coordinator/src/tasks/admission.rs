//! Giving each job that has been started its verdict, in the order of their starts.

use std::collections::BTreeMap;

use creditfleet_rules::money::admission::{Application, Decision, Due, Outlook, Verdict};

use crate::Error;
use crate::tasks::reuse;
use crate::term::{Duty, Term};

pub async fn run(term: &Term) -> Duty {
    term.balance_tried.cancelled().await;
    loop {
        while let Some(job) = term.leader.next_starting().await? {
            decide(term, &job).await?;
        }
        term.nudge();
        term.until(|state| state.starting > 0).await;
    }
}

/// The scripts check the figures again as they reserve, so each round starts from what they are now.
pub async fn decide(term: &Term, name: &str) -> Result<Decision, Error> {
    let Term { store, leader, .. } = term;
    reuse::sort(term, name, &store.job(name).await?).await?;
    // Reading a million tasks takes seconds, so their order and their dues are kept while the lanes stay the same.
    let (mut read_of, mut order, mut dues) = ((Vec::new(), String::new()), None, BTreeMap::new());
    loop {
        leader.unallot(name).await?;
        let (state, job, found) = (store.state().await?, store.job(name).await?, leader.lanes(name).await?);
        let (config, options) = (term.config(), job.options());
        let allowances = &config.budget.by_tag;
        if state.covered != state.repriced || state.allowance_tags != allowances.tags() {
            term.covered().await;
            continue;
        }
        if (&read_of.0, &read_of.1) != (&found.lanes, &state.allowance_tags) {
            (read_of, order) = ((found.lanes.clone(), state.allowance_tags.clone()), None);
            dues = leader.dues(&job, &found, allowances).await?;
        }
        let low_runs = store.low_runs(options.series.as_deref()).await?;
        let application = Application {
            options: &options,
            lanes: &found.lanes,
            funds: state.funds(),
            pace: state.pace(),
            now: state.time(),
            low_runs,
            config: &config,
        };
        let standings =
            if dues.is_empty() { BTreeMap::new() } else { store.client_standings(allowances).await? };
        let outlook = Outlook {
            is_bounded: job.bounded,
            later: job.later,
            is_boundless: job.boundless > 0,
            may_come_back: state.bounded_jobs > 0,
            dues: Due::all(&dues, &standings, allowances),
            money: config.money.as_ref(),
        };
        let Some(ruling) = application.rule(&outlook, order.as_deref()) else {
            order = Some(leader.order(&job, &found).await?);
            continue;
        };
        let (verdict, plan) = (ruling.decision.verdict, &ruling.decision.plan);
        if verdict != Verdict::Admitted && !state.balance_is_fresh {
            term.fresh_balance().await;
            continue;
        }
        let counts = options.series.is_some() && verdict != Verdict::Refused && plan.p1_met_low_water;
        if leader.carry_out(name, &found, &ruling, state.repriced, counts.then_some(low_runs + 1)).await? {
            return Ok(ruling.decision);
        }
    }
}
