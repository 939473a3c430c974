//! Running the rate controller on each tick.

use creditfleet_rules::pace::aimd::Forgiving;
use creditfleet_store::leader::Leader;
use creditfleet_store::state::State;

use crate::Error;
use crate::term::{Duty, Term};

/// A smaller change is not worth a script.
const LEAST_CHANGE: f64 = 0.0005;

pub struct Pacing {
    controller: Forgiving,
    /// When the latest throttled call that has had its cut was sent.
    answered: u64,
}

impl Pacing {
    pub fn new(state: &State) -> Self {
        Self { controller: Forgiving::new(state.rate), answered: state.throttled_sent_at }
    }

    pub async fn round(&mut self, leader: &Leader, state: &State) -> Result<(), Error> {
        let rates = self.controller.observe(state.sample(), state.excused_calls, state.ceiling);
        let cut = std::mem::replace(&mut self.answered, state.throttled_sent_at) < self.answered;
        let moved = |new: f64, old: f64, most: f64| {
            new != old && (new == most || (new - old).abs() > old * LEAST_CHANGE)
        };
        if cut
            || moved(rates.credits_per_second, state.rate, state.ceiling)
            || moved(rates.request_share, state.request_share, 1.0)
        {
            leader.pace(rates, cut).await?;
        }
        if cut {
            tracing::info!("throttled: the rate is now {:.2} credits a second", rates.credits_per_second);
        }
        Ok(())
    }
}

pub async fn run(term: &Term) -> Duty {
    let mut state = term.state();
    let mut pacing = Pacing::new(&state);
    loop {
        pacing.round(&term.leader, &state).await?;
        state = term.next_tick().await;
    }
}
