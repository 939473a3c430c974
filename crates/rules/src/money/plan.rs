//! Which of a job's tasks the budget covers.

use creditfleet_model::Credits;
use creditfleet_model::task::Priority;

/// A job's tasks of one priority and one price.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane {
    pub priority: Priority,
    pub price: Credits,
    pub count: u64,
}

/// What a job is planned against.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// `None` where nothing bounds spending.
    pub available: Option<Credits>,
    pub max_credits: Option<Credits>,
    pub low_water: Credits,
    /// The share of each price that is reserved besides, for retries.
    pub retry_reserve: f64,
    /// This run of a series is one on which P1 stays above `low_water`.
    pub p1_sits_out: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// How many of each lane's tasks run, from its front. Prices are the same all along a lane and
    /// credits only dwindle, so once one of its tasks does not fit no later one does.
    pub kept: Vec<u64>,
    pub cost: Credits,
    /// Reserved besides `cost`, for retries.
    pub spare: Credits,
    /// A P1 task met `low_water`, so this run counts toward the series' thinning.
    pub p1_met_low_water: bool,
}

impl Terms {
    /// The plan that keeps every task, whether it fits or not.
    pub fn whole(&self, lanes: &[Lane]) -> Plan {
        self.summed(lanes, lanes.iter().map(|lane| lane.count).collect(), false)
    }

    /// Whether `plan` fits and leaves at least `floor` available.
    pub fn covers(&self, plan: &Plan, floor: Credits) -> bool {
        self.available.is_none_or(|available| plan.cost + plan.spare + floor <= available)
            && self.max_credits.is_none_or(|most| plan.cost <= most)
    }

    /// Takes the tasks by priority, then in order, and keeps each that still fits.
    /// `order` has each task's lane; only the order within a priority matters.
    pub fn degrade(&self, lanes: &[Lane], order: &[u32]) -> Plan {
        let (mut left, mut allowed) = (self.available, self.max_credits);
        let (mut kept, mut p1_met_low_water) = (vec![0; lanes.len()], false);
        for priority in Priority::ALL {
            for index in order.iter().map(|&index| index as usize).filter(|&i| lanes[i].priority == priority)
            {
                let price = lanes[index].price;
                let after = left.map(|left| left - price - price.scaled(self.retry_reserve));
                if after.is_some_and(|after| after < Credits::ZERO)
                    || allowed.is_some_and(|most| price > most)
                {
                    continue;
                }
                if price > Credits::ZERO && after.is_some_and(|after| after < self.low_water) {
                    p1_met_low_water |= priority == Priority::P1;
                    if priority > Priority::P1 || (priority == Priority::P1 && self.p1_sits_out) {
                        continue;
                    }
                }
                (left, allowed) = (after, allowed.map(|most| most - price));
                kept[index] += 1;
            }
        }
        self.summed(lanes, kept, p1_met_low_water)
    }

    fn summed(&self, lanes: &[Lane], kept: Vec<u64>, p1_met_low_water: bool) -> Plan {
        let sum = |share| lanes.iter().zip(&kept).map(|(lane, &n)| lane.price.scaled(share) * n).sum();
        let (cost, spare): (Credits, Credits) = (sum(1.0), sum(self.retry_reserve));
        let spare = self.max_credits.map_or(spare, |most| spare.min(most - cost).max(Credits::ZERO));
        Plan { kept, cost, spare, p1_met_low_water }
    }
}

impl Plan {
    pub fn tasks(&self) -> u64 {
        self.kept.iter().sum()
    }

    /// What is left out, such as `7 at P2, 8 at P3`.
    pub fn describe_skips(&self, lanes: &[Lane]) -> String {
        let skipped = |priority| -> u64 {
            let of_priority = lanes.iter().zip(&self.kept).filter(|(lane, _)| lane.priority == priority);
            of_priority.map(|(lane, kept)| lane.count - kept).sum()
        };
        let counts = Priority::ALL.into_iter().map(|priority| (skipped(priority), priority));
        let parts: Vec<_> =
            counts.filter(|(n, _)| *n > 0).map(|(n, priority)| format!("{n} at {priority}")).collect();
        parts.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use Priority::*;

    use super::*;

    fn lane(priority: Priority, price: i64, count: u64) -> Lane {
        Lane { priority, price: Credits::whole(price), count }
    }

    fn in_blocks(lanes: &[Lane]) -> Vec<u32> {
        (0..).zip(lanes).flat_map(|(index, lane)| std::iter::repeat_n(index, lane.count as usize)).collect()
    }

    fn terms(available: i64) -> Terms {
        Terms { available: Some(Credits::whole(available)), ..Terms::default() }
    }

    #[test]
    fn a_cheap_task_still_fits_after_a_dear_one_did_not() {
        let lanes = [lane(P3, 1, 10), lane(P2, 3, 10), lane(P0, 1, 41)];
        let plan = terms(52).degrade(&lanes, &in_blocks(&lanes));
        assert_eq!((&plan.kept[..], plan.cost), (&[2, 3, 41][..], Credits::whole(52)));
        assert_eq!(plan.describe_skips(&lanes), "7 at P2, 8 at P3");
    }

    #[test]
    fn tasks_of_one_priority_are_taken_in_order() {
        let lanes = [lane(P1, 1, 3), lane(P1, 3, 3)];
        assert_eq!(terms(8).degrade(&lanes, &[1, 0, 1, 0, 1, 0]).kept, [2, 2]);
    }

    #[test]
    fn low_water_stops_p2_always_and_p1_when_it_sits_out() {
        let lanes = [lane(P0, 1, 2), lane(P1, 1, 4), lane(P2, 1, 2)];
        let low = Terms { low_water: Credits::whole(7), ..terms(10) };
        let plan = low.degrade(&lanes, &in_blocks(&lanes));
        assert_eq!((&plan.kept[..], plan.p1_met_low_water), (&[2, 4, 0][..], true));
        assert_eq!(Terms { p1_sits_out: true, ..low }.degrade(&lanes, &in_blocks(&lanes)).kept, [2, 1, 0]);
    }

    #[test]
    fn the_retry_reserve_must_fit_too_but_never_passes_max_credits() {
        let lanes = [lane(P1, 1, 100)];
        let tenth = Terms { retry_reserve: 0.1, ..terms(109) };
        assert!(!tenth.covers(&tenth.whole(&lanes), Credits::ZERO));
        assert_eq!(tenth.degrade(&lanes, &in_blocks(&lanes)).kept, [99]);
        let capped = Terms { max_credits: Some(Credits::whole(104)), ..tenth };
        assert_eq!(capped.whole(&lanes).spare, Credits::whole(4));
    }
}
