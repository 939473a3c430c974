//! Undoing the cuts that a suspect has caused.

use std::collections::VecDeque;

use super::{Controller, Rates, Sample};

/// A task becomes suspect within a few cuts of its first.
const CUTS_REMEMBERED: usize = 64;

/// A controller that remembers how it stood before each cut.
#[derive(Debug)]
pub struct Forgiving {
    controller: Controller,
    /// Oldest first, each with the number of throttled calls that had not been excused by then.
    before_cuts: VecDeque<(u64, Controller)>,
    throttled_calls: u64,
    excused_calls: u64,
}

impl Forgiving {
    pub fn new(rate: f64) -> Self {
        Self {
            controller: Controller::new(rate),
            before_cuts: VecDeque::new(),
            throttled_calls: 0,
            excused_calls: 0,
        }
    }

    /// As [`Controller::observe`]. `excused_calls` is the running total of the throttled calls that turned out to
    /// be a suspect's. Once they account for all throttles since some cut, that cut and the later ones are undone.
    pub fn observe(&mut self, sample: Sample, excused_calls: u64, ceiling: f64) -> Rates {
        if sample.throttled_sent_at_us > self.controller.answered_us && self.controller.last.is_some() {
            self.before_cuts.push_back((
                self.throttled_calls.saturating_sub(self.excused_calls),
                self.controller.clone(),
            ));
            if self.before_cuts.len() > CUTS_REMEMBERED {
                self.before_cuts.pop_front();
            }
        }
        let unexcused = sample.throttled_calls.saturating_sub(excused_calls);
        if excused_calls > self.excused_calls
            && let Some(first) = self.before_cuts.iter().position(|(then, _)| *then >= unexcused)
            && let Some((_, earlier)) = self.before_cuts.drain(first..).next()
        {
            self.controller = Controller { last: Some(sample), answered_us: sample.now_us, ..earlier };
        }
        (self.throttled_calls, self.excused_calls) = (sample.throttled_calls, excused_calls);
        self.controller.observe(sample, ceiling)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rate after each of a busy fleet's ticks, given how many calls are throttled and excused in it.
    fn rates(ticks: &[(u64, u64)]) -> Vec<f64> {
        let (mut controller, mut sample, mut excused) = (Forgiving::new(100.0), Sample::default(), 0);
        let tick = |&(throttled, newly_excused): &(u64, u64)| {
            sample.now_us += 50_000;
            (sample.sent_calls, sample.sent_credits) = (sample.sent_calls + 5, sample.sent_credits + 5.0);
            if throttled > 0 {
                sample.throttled_calls += throttled;
                (sample.throttled_credits, sample.throttled_sent_at_us) =
                    (sample.throttled_calls as f64, sample.now_us);
            }
            excused += newly_excused;
            controller.observe(sample, excused, 100.0).credits_per_second
        };
        ticks.iter().map(tick).collect()
    }

    #[test]
    fn a_suspects_cuts_are_undone() {
        assert_eq!(
            rates(&[(0, 0), (0, 0), (1, 0), (1, 0), (0, 2), (0, 0)]),
            [100.0, 100.0, 50.0, 25.0, 100.0, 100.0]
        );
    }

    #[test]
    fn a_cut_that_another_task_caused_stays() {
        assert_eq!(
            rates(&[(0, 0), (0, 0), (1, 0), (1, 0), (1, 0), (0, 2)]),
            [100.0, 100.0, 50.0, 25.0, 12.5, 50.0]
        );
    }
}
