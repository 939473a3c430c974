//! Which admitted tasks get the credits when a price rise or retries leave too few for all.

use std::cmp::Reverse;
use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_model::task::Priority;

/// What a job's waiting first attempts or retries of one priority cost.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub priority: Priority,
    pub is_retry: bool,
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
    pub short_for: Duration,
    /// Some task's turn has come without its credits.
    pub is_stalled: bool,
    /// None has, or others can be sent all the same.
    pub can_go_on: bool,
    pub has_open_calls: bool,
    /// Its tasks may cost less than is reserved for them.
    pub is_bounded: bool,
    pub has_reserved: bool,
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

    /// Whether some of what it has reserved may yet come back unspent.
    pub fn may_give_back(&self) -> bool {
        self.is_bounded && self.has_reserved && (self.has_open_calls || self.can_go_on)
    }

    /// Whether its stalled tasks are to be skipped now. A strict job waits for credits unless its own cap binds.
    /// Otherwise it waits only for credits that may yet come back: those of its open calls, for up to `call_time`
    /// or, if it is bounded, until they end;
    /// and those of unknown charges, for `reconciling_time`.
    pub fn is_overdue(&self, call_time: Duration, reconciling_time: Duration) -> bool {
        let has_waited_for_calls = !self.has_open_calls || !self.is_bounded && self.short_for >= call_time;
        let has_waited_for_books = self.is_capped || self.is_flexible && self.short_for >= reconciling_time;
        self.is_stalled && has_waited_for_calls && has_waited_for_books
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
        let need =
            Need { priority, is_retry: false, met: Credits::whole(met), lacking: Credits::whole(lacking) };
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
    fn a_strict_job_gets_nothing_and_waits() {
        let jobs =
            [Standing { is_stalled: true, ..job("strict", false, P0, 0, 5) }, job("idle", true, P3, 5, 0)];
        assert_eq!(transfers(&jobs), []);
        assert!(!jobs[0].is_overdue(Duration::ZERO, Duration::ZERO));
        assert!(Standing { is_capped: true, ..jobs[0].clone() }.is_overdue(Duration::ZERO, Duration::MAX));
    }
}
