//! The books as the manual describes them, with no regard to how the scripts keep them.

use std::collections::{BTreeMap, BTreeSet};

use creditfleet_core::Credits;

pub const MAX_ATTEMPTS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Waiting,
    Flying,
    Ended(&'static str),
}

#[derive(Debug)]
pub struct Task {
    pub job: String,
    pub endpoint: usize,
    pub place: Place,
    pub attempts: u32,
}

/// A call, with what only the provider knows: its true cost.
#[derive(Clone, Debug)]
pub struct Sent {
    pub task: String,
    pub day: u64,
    pub price: Credits,
    pub cost: Credits,
    /// The window in which it was given up.
    pub lost_in: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Model {
    pub tasks: BTreeMap<String, Task>,
    pub cancelled: BTreeSet<String>,
    pub prices: [Credits; 2],
    pub flying: Credits,
    pub confirmed: Credits,
    pub unknown: Credits,
    /// What the open unknown charges really cost.
    pub hidden: Credits,
    pub reconciled: Credits,
    pub spent: BTreeMap<u64, Credits>,
    /// What was charged beyond the price at which it was reserved.
    pub overcharged: Credits,
    pub window: u32,
    pub window_began_on: u64,
}

impl Model {
    pub fn spent_on(&self, day: u64) -> Credits {
        self.spent.get(&day).copied().unwrap_or_default()
    }

    /// What must be reserved for open calls, and for waiting tasks that have made fewer than `attempts`.
    pub fn needed(&self, attempts: u32) -> Credits {
        let waiting =
            self.tasks.values().filter(|task| task.place == Place::Waiting && task.attempts < attempts);
        self.flying + waiting.map(|task| self.prices[task.endpoint]).sum::<Credits>()
    }

    /// Returns the price that the call must have been reserved at.
    pub fn send(&mut self, id: &str) -> Credits {
        let task = self.tasks.get_mut(id).unwrap();
        assert_eq!(task.place, Place::Waiting, "{id} was granted");
        task.place = Place::Flying;
        self.flying += self.prices[task.endpoint];
        self.prices[task.endpoint]
    }

    pub fn hand_back(&mut self, sent: &Sent) {
        self.flying -= sent.price;
        self.wait_again(&sent.task);
    }

    pub fn conclude(&mut self, sent: &Sent, succeeded: bool, is_reported: bool) {
        self.flying -= sent.price;
        if is_reported {
            self.confirmed += sent.cost;
            self.overcharged += (sent.cost - sent.price).max(Credits::ZERO);
        } else {
            self.unknown += sent.price;
            self.hidden += sent.cost;
        }
        *self.spent.entry(sent.day).or_default() += if is_reported { sent.cost } else { sent.price };
        let task = self.tasks.get_mut(&sent.task).unwrap();
        self.prices[task.endpoint] = self.prices[task.endpoint].max(sent.cost);
        task.attempts += 1;
        match task.attempts {
            _ if succeeded => task.place = Place::Ended("succeeded"),
            MAX_ATTEMPTS.. => task.place = Place::Ended("failed"),
            _ => self.wait_again(&sent.task),
        }
    }

    /// A success, with its charge, for a call that was given up.
    pub fn hear_late(&mut self, sent: &Sent) {
        self.confirmed += sent.cost;
        if sent.lost_in == Some(self.window) {
            self.unknown -= sent.price;
            self.hidden -= sent.cost;
            *self.spent.entry(sent.day).or_default() += sent.cost - sent.price;
        } else {
            self.reconciled -= sent.cost;
        }
        let task = self.tasks.get_mut(&sent.task).unwrap();
        if task.place == Place::Waiting {
            task.place = Place::Ended("succeeded");
        }
    }

    /// Today's cap gets back what the unknown charges did not cost, unless the window began before today.
    pub fn reconcile(&mut self, today: u64) {
        if self.window_began_on == today {
            let spent = self.spent.entry(today).or_default();
            *spent -= (self.unknown - self.hidden).min(*spent);
        }
        self.reconciled += self.hidden;
        (self.unknown, self.hidden) = Default::default();
        (self.window, self.window_began_on) = (self.window + 1, today);
    }

    pub fn cancel(&mut self, job: &str) {
        self.cancelled.insert(job.into());
        for task in self.tasks.values_mut().filter(|task| task.job == job && task.place == Place::Waiting) {
            task.place = Place::Ended("cancelled");
        }
    }

    fn wait_again(&mut self, id: &str) {
        let task = self.tasks.get_mut(id).unwrap();
        task.place =
            if self.cancelled.contains(&task.job) { Place::Ended("cancelled") } else { Place::Waiting };
    }
}
