//! Running the rate controller on each tick.

use creditfleet_rules::pace::aimd::Forgiving;

use crate::term::{Duty, Term};

/// A smaller change is not worth a script.
const LEAST_CHANGE: f64 = 0.0005;

pub async fn run(term: &Term) -> Duty {
    let mut state = term.state();
    let (mut controller, mut answered) = (Forgiving::new(state.rate), state.throttled_sent_at);
    loop {
        let rates = controller.observe(state.sample(), state.excused_calls, state.ceiling);
        let cut = std::mem::replace(&mut answered, state.throttled_sent_at) < answered;
        let moved = |new: f64, old: f64, most: f64| {
            new != old && (new == most || (new - old).abs() > old * LEAST_CHANGE)
        };
        if cut
            || moved(rates.credits_per_second, state.rate, state.ceiling)
            || moved(rates.request_share, state.request_share, 1.0)
        {
            term.leader.pace(rates, cut).await?;
        }
        if cut {
            tracing::info!("throttled: the rate is now {:.2} credits a second", rates.credits_per_second);
        }
        state = term.next_tick().await;
    }
}
