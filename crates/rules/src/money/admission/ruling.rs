//! Admission with all that can bear on it: a cost that is only bounded, clients' allowances, and other jobs'
//! reservations that may yet come back.

use std::collections::BTreeMap;

use creditfleet_model::Credits;
use creditfleet_model::allowance::{Allowances, Client, Standing};
use creditfleet_model::money::{Money, priced};
use creditfleet_model::task::Policy;

use super::{Application, Decision, Verdict, count_tasks};
use crate::money::plan::Plan;

const CLIENTS_NAMED: usize = 3;

/// What is known of a job besides the price of its tasks' first calls.
#[derive(Clone, Debug, Default)]
pub struct Outlook<'a> {
    /// Some of its tasks may cost less than their bound, or lead to further ones.
    pub is_bounded: bool,
    /// The most that those further tasks can cost, unless `is_boundless`.
    pub later: Credits,
    pub is_boundless: bool,
    /// Other work holds credits that it may not spend.
    pub may_come_back: bool,
    pub dues: Vec<Due>,
    pub money: Option<&'a Money>,
}

/// The most that a job's tasks of one client can cost.
#[derive(Clone, Debug)]
pub struct Due {
    pub client: Client,
    pub most: Credits,
    pub standing: Standing,
}

impl Due {
    /// A client that is not among `standings` has neither spent nor reserved anything.
    pub fn all(
        dues: &BTreeMap<Client, Credits>,
        standings: &BTreeMap<Client, Standing>,
        allowances: &Allowances,
    ) -> Vec<Self> {
        let due = |(client, &most): (&Client, &Credits)| {
            let standing = Standing {
                allowance: allowances.of(client),
                ..standings.get(client).copied().unwrap_or_default()
            };
            Self { client: client.clone(), most, standing }
        };
        dues.iter().map(due).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Ruling {
    /// Its plan's cost is what the job reserves.
    pub decision: Decision,
    /// No task is left out beforehand: the job draws on its budgets as it goes.
    pub draws: bool,
    /// It is refused for how it was asked, and not for want of credits.
    pub is_malformed: bool,
    /// What it reserves in its clients' allowances.
    pub allotments: Vec<(Client, Credits)>,
}

impl Application<'_> {
    /// `None` if it takes the `order` of the tasks to tell, which has the lane of each.
    pub fn rule(&self, outlook: &Outlook<'_>, order: Option<&[u32]>) -> Option<Ruling> {
        let (is_strict, cap) = (self.options.policy == Policy::Strict, self.options.max_credits);
        let wanted = |due: &Due| {
            due.most.min(cap.filter(|_| outlook.is_bounded || !is_strict).unwrap_or(Credits::MAX))
        };
        let allotted = |due: &Due| wanted(due).min(due.standing.available().unwrap_or(Credits::MAX));
        let short: Vec<_> = outlook.dues.iter().filter(|due| allotted(due) < wanted(due)).collect();
        let whole = self.admit_whole(outlook.money);
        let may_wait = !is_strict && outlook.may_come_back && whole.is_none();
        let is_malformed = outlook.is_boundless && cap.is_none();

        let is_planned = !outlook.is_bounded && short.is_empty() && !may_wait;
        let decision = match whole {
            Some(whole) if is_planned => whole,
            None if is_planned => self.decide(outlook.money, order?),
            _ => self.decide_by_bounds(outlook, &short, is_malformed),
        };
        let allotments = outlook.dues.iter().filter(|_| decision.verdict != Verdict::Refused);
        let allotments = allotments.map(|due| (due.client.clone(), allotted(due))).collect();
        Some(Ruling { decision, draws: !is_planned && !is_strict, is_malformed, allotments })
    }

    fn decide_by_bounds(&self, outlook: &Outlook<'_>, short: &[&Due], is_malformed: bool) -> Decision {
        let ((terms, with_expiring), money) = (self.terms(), outlook.money);
        let whole = terms.whole(self.lanes);
        let worst =
            if outlook.is_boundless { Credits::MAX } else { (whole.cost + outlook.later).min(Credits::MAX) };
        let cap = terms.max_credits.unwrap_or(Credits::MAX);
        let cost = worst.min(cap);
        let wanted = Plan { cost, spare: whole.spare.min(cap - cost), ..whole };
        let is_strict = self.options.policy == Policy::Strict;
        let floor = if is_strict { Credits::ZERO } else { terms.low_water };
        let fits = terms.covers(&wanted, floor);

        let verb = if outlook.is_bounded { "may cost up to" } else { "costs" };
        let mut lacks: Vec<_> = short.iter().take(CLIENTS_NAMED).map(|due| lack_of(due, outlook)).collect();
        lacks.extend(
            (short.len() > CLIENTS_NAMED)
                .then(|| format!("{} clients in all have too little left", short.len())),
        );
        lacks.extend(
            (!fits).then(|| format!("it {verb} {}", self.figures(&terms, &wanted, with_expiring, money))),
        );
        if !outlook.is_bounded && worst > cap {
            lacks.push(format!("it costs {}, over its max_credits of {cap}", priced(worst, money)));
        }
        let (lacks, tasks) = (lacks.join("; and "), count_tasks(wanted.tasks()));
        let decided = |verdict, plan, grounds| Decision {
            verdict,
            plan,
            with_expiring,
            grounds,
            skip_detail: String::new(),
        };

        if is_malformed {
            let why = "the most that its follow-ups can cost is not known, or is over a million credits for one task";
            decided(
                Verdict::Refused,
                wanted,
                format!("{why}. Give it a cap with max_credits (the flag --max-credits)."),
            )
        } else if lacks.is_empty() {
            let reserved = priced(wanted.cost + wanted.spare, money);
            let rest = match worst > cap {
                true => "That is the job's cap. If it runs out, the remaining tasks will be skipped",
                false => "That is the most that it can cost, and what it does not need goes back",
            };
            decided(Verdict::Admitted, wanted, format!("{tasks}, {reserved} reserved. {rest}."))
        } else if is_strict {
            let capped = if outlook.is_bounded && !outlook.is_boundless && outlook.later == Credits::ZERO {
                "Give its calls a lower output limit, such as `max_tokens`, or give it a max_credits (the flag \
                 --max-credits) that fits, or use"
            } else if outlook.is_bounded {
                "Give it a max_credits (the flag --max-credits) that fits, or use"
            } else {
                "Use"
            };
            let advice = format!("{capped} the policy `degrade` to run it as far as the credits go");
            decided(Verdict::Refused, wanted, format!("{lacks}. {advice}."))
        } else {
            let cost =
                cost.min(terms.available.map_or(cost, |available| (available - floor).max(Credits::ZERO)));
            let grounds = format!(
                "{lacks}. It starts its {tasks} with {} reserved, and skips those whose \
                 credits are missing when their turn comes.",
                priced(cost, money)
            );
            decided(Verdict::Degraded, Plan { cost, spare: Credits::ZERO, ..wanted }, grounds)
        }
    }
}

fn lack_of(Due { client, most, standing }: &Due, outlook: &Outlook<'_>) -> String {
    let cost = match outlook.is_bounded {
        _ if *most == Credits::MAX => "may cost all of its max_credits".into(),
        true => format!("may cost up to {}", priced(*most, outlook.money)),
        false => format!("cost {}", priced(*most, outlook.money)),
    };
    let available = priced(standing.available().unwrap_or_default(), outlook.money);
    format!("its tasks for {client} {cost}, and that allowance has {available} left ({})", standing.explain())
}
