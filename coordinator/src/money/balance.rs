//! Reading the provider's balance.

use std::sync::atomic::Ordering;

use creditfleet_client::BalanceError;
use creditfleet_model::Credits;
use creditfleet_model::reply::Balance;
use creditfleet_rules::money::lag::{Disturbance, History, Reading, Totals};
use creditfleet_store::leader::Observed;
use creditfleet_store::state::State;

use crate::Error;
use crate::money::reconciliation::Reconciler;
use crate::term::{Duty, Term, micros};

/// The name of the alert that stands while the provider refuses the coordinator's key.
pub const BAD_KEY_ALERT: &str = "key";
const BALANCE_ALERT: &str = "balance";

const SECOND: u64 = 1_000_000;
const ROUTINE_US: u64 = 30 * SECOND;
/// How often an empty account, or one that keeps refusing calls, is looked at.
const WATCHFUL_US: u64 = 2 * SECOND;

struct Reader<'a> {
    term: &'a Term,
    history: History,
    /// Reaches back as far as the provider gives refunds.
    refundable: History,
    reconciler: Reconciler,
    tried_at: u64,
    /// Failed readings in a row. `None` until the first of this term.
    failures: Option<u64>,
    /// The state's `refusals` and `calls` at the last reading.
    refusals: u64,
    calls: u64,
}

pub async fn run(term: &Term) -> Duty {
    let mut state = term.state();
    let history = History::new(Totals { confirmed: state.aged_confirmed, exposure: state.aged_exposure });
    let (refundable, reconciler) = (History::new(state.totals()), Reconciler::new(&state));
    let mut reader = Reader {
        term,
        history,
        refundable,
        reconciler,
        tried_at: state.balance_at,
        failures: None,
        refusals: 0,
        calls: 0,
    };
    loop {
        reader.step(&state).await?;
        term.balance_tried.cancel();
        state = term.next_tick().await;
    }
}

impl Reader<'_> {
    async fn step(&mut self, state: &State) -> Result<(), Error> {
        let term = self.term;
        self.record(state);
        let Some(interval) = term.client.profile().balance_interval() else {
            if self.reconciler.is_due(term, state) {
                self.reconciler.close(term, &self.history, state.now, state, None).await?;
            }
            return Ok(());
        };
        let age = state.now.saturating_sub(self.tried_at);
        let resting = micros(interval).max(self.failures.unwrap_or(0).min(5) * SECOND);
        if age >= resting && self.is_due(state, age) { self.read().await } else { Ok(()) }
    }

    fn is_due(&self, state: &State, age: u64) -> bool {
        let refused = state.doubts_the_account && state.refusals != self.refusals;
        // Calls that were open during a reading may count twice in it, until the next.
        let gone_quiet = self.calls > 0 && state.open == 0;
        age >= ROUTINE_US
            || self.failures.is_some_and(|failures| failures > 0)
            || self.term.balance_wanted.load(Ordering::Relaxed)
            || state.balance_asked_at.max(state.empty_at) > self.tried_at
            || self.reconciler.is_due(self.term, state)
            || gone_quiet
            || (age >= WATCHFUL_US && (refused || state.empty_at > 0))
    }

    fn record(&mut self, state: &State) {
        self.history.record(
            state.booked_at,
            state.totals(),
            micros(self.term.config().reconcile.billing_lag),
        );
        if let Some(within) = self.term.client.profile().refunds_within() {
            self.refundable.record(state.booked_at, state.totals(), micros(within));
        }
    }

    /// The charges of which a part may yet come back. `None` where the provider gives no refunds.
    fn refundable(&self, state: &State) -> Option<Credits> {
        let within = micros(self.term.client.profile().refunds_within()?);
        Some(state.totals().since(&self.refundable.at(state.now.saturating_sub(within))))
    }

    /// The totals one billing lag before `state`.
    fn aged(&self, state: &State) -> Totals {
        self.history.at(state.now.saturating_sub(micros(self.term.config().reconcile.billing_lag)))
    }

    async fn read(&mut self) -> Result<(), Error> {
        let term = self.term;
        let before = term.store.state().await?;
        let read = term.client.balance().await;
        let mut after = term.store.state().await?;
        (self.tried_at, self.refusals, self.calls) = (after.now, after.refusals, before.calls + after.calls);
        self.report(read.as_ref().err()).await?;
        let Ok(balance) = read else { return Ok(()) };

        self.record(&before);
        let observed = self.observe(balance, &before, &after);
        term.leader.record_balance(&observed).await?;
        term.balance_wanted.store(false, Ordering::Relaxed);
        if self.reconciler.is_due(term, &after) {
            self.record(&after);
            if let Some(recent) = self.refundable(&after) {
                after.base_balance += after.books(self.aged(&before)).refunded(balance.total(), recent);
            }
            self.reconciler.close(term, &self.history, before.now, &after, Some(&observed)).await?;
        }
        term.nudge();
        Ok(())
    }

    /// `before` and `after` are the state on either side of the reading.
    fn observe(&self, balance: Balance, before: &State, after: &State) -> Observed {
        let config = &self.term.config();
        let aged = self.aged(before);
        let young = before.totals().since(&aged);
        let mut reading =
            Reading { balance, booked: before.booked, confirmed: before.confirmed, unseen: young };
        let disturbance = before.reading().and_then(|last| last.disturbance(&balance, after.time()));
        if let Some(last) = before.reading() {
            let open = after.credits_in_flight + (after.booked - before.booked).max(Credits::ZERO);
            reading.unseen = last.carry_to(&reading, disturbance.is_some(), young, open);
        } else if before.read_booked > Credits::ZERO {
            // The key has changed, perhaps within one account. What the last reading showed is not counted again.
            let unread = before.unseen + before.booked - before.read_booked;
            reading.unseen = unread.clamp(Credits::ZERO, young);
        }
        let mut funds = after.funds();
        funds.balance = Some(balance);
        let done_at = after.pace().done_at(after.time(), after.reserved, after.open);
        let rise = before.reading().map(|last| balance.total() - last.balance.total());
        let is_refund = disturbance == Some(Disturbance::TopUp) && rise <= self.refundable(after);
        Observed {
            reading,
            expiring_counts: funds.counts_expiring(config.budget.count_expiring, done_at),
            aged,
            disturbance: disturbance.filter(|_| !is_refund),
        }
    }

    async fn report(&mut self, failure: Option<&BalanceError>) -> Result<(), Error> {
        let leader = &self.term.leader;
        match failure {
            None if self.failures == Some(0) => {}
            None => {
                leader.clear(BAD_KEY_ALERT).await?;
                leader.clear(BALANCE_ALERT).await?;
            }
            Some(BalanceError::BadKey) => {
                leader
                    .raise(BAD_KEY_ALERT, "The provider refuses the API key. Check CREDITFLEET_API_KEY.")
                    .await?;
            }
            Some(error) if self.failures.is_some_and(|failures| failures > 0) => {
                leader.raise(BALANCE_ALERT, &format!("New work may have to wait: {error}")).await?;
            }
            Some(error) => tracing::warn!("{error}"),
        }
        self.failures = Some(failure.map_or(0, |_| self.failures.unwrap_or(0) + 1));
        Ok(())
    }
}
