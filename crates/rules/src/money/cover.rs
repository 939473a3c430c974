//! Which admitted tasks get the credits when a price rise or retries leave too few for all.

use std::cmp::Reverse;
use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_model::task::Priority;

/// What a job's waiting first attempts or retries of one priority cost.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub priority: Priority,
    /// The part that the job's credits on hand meet, and the rest.
    pub met: Credits,
    pub lacking: Credits,
}

/// How a job's reservation stands against its waiting tasks.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub job: String,
    /// Empty for a job that may not send.
    pub needs: Vec<Need>,
    /// Its own `max_credits` is what binds.
    pub is_capped: bool,
    /// Its tasks may be skipped for want of credits.
    pub is_flexible: bool,
}

/// A lane whose turn has come while its credits are missing, and whose tasks may be skipped for that.
#[derive(Clone, Debug, Default)]
pub struct Waiter {
    pub lane: String,
    pub job: String,
    pub priority: Priority,
    /// These are of its job.
    pub short_for: Duration,
    pub has_open_calls: bool,
    pub is_bounded: bool,
}

/// A job that may have credits reserved in the budget that a waiter lacks.
#[derive(Clone, Debug, Default)]
pub struct Holder {
    pub standing: Standing,
    pub reserved: Credits,
    /// It is not waiting itself, and may leave some of what it holds to the waiter.
    pub may_give_back: bool,
}

/// Who has a budget's credits.
#[derive(Clone, Debug, Default)]
pub struct Holders {
    /// Oldest first.
    pub jobs: Vec<Holder>,
    /// What single tasks hold. Whose they are is not known.
    pub loose: Credits,
    /// They have just given some up.
    pub has_freed: bool,
}

/// Credits are to pass from one job's tasks of a priority to another job's more urgent ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer<'a> {
    pub from: (&'a str, Priority),
    pub to: (&'a str, Priority),
}

impl Standing {
    pub fn lacking(&self) -> Credits {
        self.needs.iter().map(|need| need.lacking).sum()
    }

    /// Whether it lacks credits that less urgent work of other jobs could give up.
    pub fn could_use_a_transfer(&self) -> bool {
        let is_urgent = |need: &Need| need.lacking > Credits::ZERO && need.priority < Priority::P3;
        self.is_flexible && !self.is_capped && self.needs.iter().any(is_urgent)
    }
}

impl Waiter {
    /// Whether it has waited long enough for its job's open calls: `call_time`, or if the job is bounded, until they
    /// end; and `reconciling_time` for unknown charges.
    pub fn is_overdue(&self, call_time: Duration, reconciling_time: Duration) -> bool {
        let has_waited_for_calls = !self.has_open_calls || !self.is_bounded && self.short_for >= call_time;
        has_waited_for_calls && self.short_for >= reconciling_time
    }
}

impl Holders {
    /// Whether some of what is reserved may yet come back unspent.
    pub fn may_give_back(&self) -> bool {
        self.jobs.iter().any(|job| job.may_give_back && job.reserved.max(self.loose) > Credits::ZERO)
    }
}

/// The transfers by which the most urgent work is covered first. The least urgent gives first, and within a
/// priority the job that came last. Strict jobs neither give nor get. `jobs` are oldest first.
pub fn transfers(jobs: &[Standing]) -> Vec<Transfer<'_>> {
    let needs = || {
        jobs.iter()
            .filter(|job| job.is_flexible)
            .flat_map(|job| job.needs.iter().map(move |need| (job, need)))
    };
    let mut takers: Vec<_> =
        needs().filter(|(job, need)| !job.is_capped && need.lacking > Credits::ZERO).collect();
    takers.sort_by_key(|(_, need)| need.priority);
    let mut givers: Vec<_> = needs().rev().map(|(job, need)| (job, need.priority, need.met)).collect();
    givers.retain(|(_, _, met)| *met > Credits::ZERO);
    givers.sort_by_key(|&(_, priority, _)| Reverse(priority));

    let (mut transfers, mut givers) = (Vec::new(), givers.into_iter().peekable());
    for (taker, need) in takers {
        let mut lacking = need.lacking;
        while lacking > Credits::ZERO
            && let Some((giver, priority, left)) = givers.peek_mut().filter(|giver| giver.1 > need.priority)
        {
            transfers.push(Transfer { from: (&giver.job, *priority), to: (&taker.job, need.priority) });
            let passed = lacking.min(*left);
            (lacking, *left) = (lacking - passed, *left - passed);
            givers.next_if(|(_, _, left)| *left == Credits::ZERO);
        }
    }
    transfers
}

#[cfg(test)]
mod tests {
    use Priority::*;

    use super::*;

    fn job(name: &str, is_flexible: bool, priority: Priority, met: i64, lacking: i64) -> Standing {
        let need = Need { priority, met: Credits::whole(met), lacking: Credits::whole(lacking) };
        Standing { job: name.into(), needs: vec![need], is_flexible, ..Standing::default() }
    }

    #[test]
    fn the_least_urgent_and_latest_flexible_work_gives_first() {
        let jobs = [
            job("urgent", true, P1, 5, 12),
            job("peer", true, P1, 50, 0),
            job("early", true, P3, 5, 0),
            job("middling", true, P2, 5, 0),
            job("late", true, P3, 5, 0),
            job("strict", false, P3, 50, 0),
        ];
        let givers: Vec<_> = transfers(&jobs).iter().map(|transfer| transfer.from.0).collect();
        assert_eq!(givers, ["late", "early", "middling"]);
    }

    #[test]
    fn a_strict_job_gets_nothing() {
        assert_eq!(transfers(&[job("strict", false, P0, 0, 5), job("idle", true, P3, 5, 0)]), []);
    }

    #[test]
    fn only_a_job_that_may_hold_the_budgets_credits_is_waited_for() {
        let holder = |reserved, may_give_back| Holder {
            reserved: Credits::whole(reserved),
            may_give_back,
            ..Holder::default()
        };
        let unrelated = Holders { jobs: vec![holder(0, true), holder(5, false)], ..Holders::default() };
        assert!(!unrelated.may_give_back());
        assert!(Holders { loose: Credits::whole(1), ..unrelated.clone() }.may_give_back());
        assert!(Holders { jobs: vec![holder(1, true)], ..unrelated }.may_give_back());
    }
}
