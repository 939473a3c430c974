//! Reading each account's balance.

use std::collections::BTreeMap;
use std::time::Duration;

use creditfleet_client::BalanceError;
use creditfleet_model::Credits;
use creditfleet_model::reply::Balance;
use creditfleet_rules::money::budget::Purse;
use creditfleet_rules::money::lag::{Disturbance, History, Reading, Totals};
use creditfleet_store::account::Account;
use creditfleet_store::leader::{Observed, Unreadable};
use creditfleet_store::state::State;
use futures_util::future::try_join_all;
use tokio::sync::Barrier;
use tokio::time::sleep;

use crate::Error;
use crate::money::reconciliation::Reconciler;
use crate::term::{Duty, Term, micros};

/// It stands while the provider refuses the coordinator's key.
const BAD_KEY_ALERT: &str = "key";
const BALANCE_ALERT: &str = "balance";
/// How long work waits for an account whose first reading is slow, where there are others.
const FIRST_READINGS: Duration = Duration::from_secs(2);

const SECOND: u64 = 1_000_000;
const ROUTINE_US: u64 = 30 * SECOND;
/// How often an empty account, or one that keeps refusing calls, is looked at.
const WATCHFUL_US: u64 = 2 * SECOND;

struct Reader<'a> {
    term: &'a Term,
    /// The account's name.
    name: String,
    /// As its profile says.
    refunds_within: Option<Duration>,
    history: History,
    /// Reaches back as far as the provider gives refunds.
    refundable: History,
    reconciler: Reconciler,
    tried_at: u64,
    /// Failed readings in a row. `None` until the first of this term.
    failures: Option<u64>,
    /// The account's `refusals` and `calls` at the last reading.
    refusals: u64,
    calls: u64,
}

/// What the alerts say, if the coordinator has had every account's key refused.
pub fn refused_keys(state: &State, alerts: &BTreeMap<String, String>) -> Option<String> {
    let texts: Option<Vec<_>> =
        state.accounts().map(|account| Some(&alerts.get(&account.alert(BAD_KEY_ALERT))?[..])).collect();
    texts.filter(|texts| !texts.is_empty()).map(|texts| texts.join(" "))
}

pub async fn run(term: &Term) -> Duty {
    let names = |state: &State| Vec::from_iter(state.accounts().map(|account| account.title.clone()));
    loop {
        let state = term.state();
        let (listed, tried) = (names(&state), Barrier::new(state.accounts().count()));
        let readers =
            Vec::from_iter(state.accounts().map(|account| Reader::new(term, account).follow(&tried)));
        let following = try_join_all(readers);
        let relisted = async {
            if listed.len() > 1 {
                sleep(FIRST_READINGS).await;
                term.balance_tried.cancel();
            }
            term.until(|state| names(state) != listed).await
        };
        tokio::select! {
            Err(error) = following => return Err(error),
            _ = relisted => {}
        }
    }
}

impl<'a> Reader<'a> {
    fn new(term: &'a Term, account: &Account) -> Self {
        Self {
            term,
            name: account.title.clone(),
            refunds_within: None,
            history: History::new(Totals {
                confirmed: account.aged_confirmed,
                exposure: account.aged_exposure,
            }),
            refundable: History::new(account.totals()),
            reconciler: Reconciler::new(account),
            tried_at: account.balance_at,
            failures: None,
            refusals: 0,
            calls: 0,
        }
    }

    /// `tried` is passed once each account has had its first step.
    async fn follow(mut self, tried: &Barrier) -> Duty {
        let term = self.term;
        self.step(&term.state()).await?;
        let waiting = async {
            tried.wait().await;
            term.balance_tried.cancel();
            std::future::pending().await
        };
        let stepping = async {
            loop {
                self.step(&*term.next_tick().await).await?;
            }
        };
        tokio::select! {
            never = waiting => never,
            ended = stepping => ended,
        }
    }

    async fn step(&mut self, state: &State) -> Result<(), Error> {
        let (term, config) = (self.term, self.term.config());
        let Some(account) = state.account(&self.name) else { return Ok(()) };
        let Some(provider) = config.provider(&account.provider) else { return Ok(()) };
        self.refunds_within = provider.profile.refunds_within();
        self.record(account);
        let Some(interval) = provider.profile.balance_interval() else {
            if self.reconciler.is_due(term, account, state.now) {
                self.reconciler.close(term, &self.history, state.now, (account, state), None).await?;
            }
            return Ok(());
        };
        let age = state.now.saturating_sub(self.tried_at);
        let resting = micros(interval).max(self.failures.unwrap_or(0).min(5) * SECOND);
        if age >= resting && self.is_due(account, state, age) { self.read().await } else { Ok(()) }
    }

    fn is_due(&self, account: &Account, state: &State, age: u64) -> bool {
        let refused = account.doubts_the_account && account.refusals != self.refusals;
        // Calls that were open during a reading may count twice in it, until the next.
        let gone_quiet = self.calls > 0 && state.open == 0;
        age >= ROUTINE_US
            || self.failures.is_some_and(|failures| failures > 0)
            || self.term.balances_wanted.borrow().contains(&self.name)
            || account.balance_asked_at.max(account.empty_at) > self.tried_at
            || self.reconciler.is_due(self.term, account, state.now)
            || gone_quiet
            || (age >= WATCHFUL_US && (refused || account.empty_at > 0))
    }

    fn record(&mut self, account: &Account) {
        self.history.record(
            account.booked_at,
            account.totals(),
            micros(self.term.config().reconcile.billing_lag),
        );
        if let Some(within) = self.refunds_within {
            self.refundable.record(account.booked_at, account.totals(), micros(within));
        }
    }

    /// The charges of which a part may yet come back. `None` where the provider gives no refunds.
    fn refundable(&self, account: &Account, now: u64) -> Option<Credits> {
        Some(account.totals().since(&self.refundable.at(now.saturating_sub(micros(self.refunds_within?)))))
    }

    /// The totals one billing lag before `now`.
    fn aged(&self, now: u64) -> Totals {
        self.history.at(now.saturating_sub(micros(self.term.config().reconcile.billing_lag)))
    }

    async fn read(&mut self) -> Result<(), Error> {
        let term = self.term;
        let earlier = term.store.state().await?;
        let read = match term.clients(&term.config()).get(&self.name) {
            Ok(keyed) => keyed.client.balance().await,
            Err(why) => Err(BalanceError::Other(format!("the coordinator cannot read the balance: {why}"))),
        };
        let state = term.store.state().await?;
        let Some((before, after)) = earlier.account(&self.name).zip(state.account(&self.name)) else {
            return Ok(());
        };
        (self.tried_at, self.refusals, self.calls) = (state.now, after.refusals, before.calls + after.calls);
        self.report(read.as_ref().err(), after, &state).await?;
        let Ok(balance) = read else { return Ok(()) };

        self.record(before);
        let aged = self.aged(earlier.now);
        let observed = self.observe(balance, aged, before, after, &state);
        term.leader.record_balance(&self.name, &observed).await?;
        term.balances_wanted.send_modify(|wanted| _ = wanted.remove(&self.name));
        if self.reconciler.is_due(term, after, state.now) {
            self.record(after);
            let mut after = after.clone();
            if let Some(recent) = self.refundable(&after, state.now) {
                after.base_balance += after.books(aged).refunded(balance.total(), recent);
            }
            self.reconciler
                .close(term, &self.history, earlier.now, (&after, &state), Some(&observed))
                .await?;
        }
        term.nudge();
        Ok(())
    }

    /// `before` and `after` are the account on either side of the reading, and `state` is the fleet after it.
    fn observe(
        &self,
        balance: Balance,
        aged: Totals,
        before: &Account,
        after: &Account,
        state: &State,
    ) -> Observed {
        let young = before.totals().since(&aged);
        let mut reading =
            Reading { balance, booked: before.booked, confirmed: before.confirmed, unseen: young };
        let disturbance = before.reading().and_then(|last| last.disturbance(&balance, state.time()));
        if let Some(last) = before.reading() {
            let open = after.credits_in_flight + (after.booked - before.booked).max(Credits::ZERO);
            reading.unseen = last.carry_to(&reading, disturbance.is_some(), young, open);
        } else if before.read_booked > Credits::ZERO {
            // The key has changed, perhaps within one account. What the last reading showed is not counted again.
            let unread = before.unseen + before.booked - before.read_booked;
            reading.unseen = unread.clamp(Credits::ZERO, young);
        }
        let reserved = state.provider(&after.provider).map_or(state.reserved, |provider| provider.reserved);
        let done_at =
            state.pace_at(std::slice::from_ref(&after.provider)).done_at(state.time(), reserved, state.open);
        let rise = before.reading().map(|last| balance.total() - last.balance.total());
        let is_refund = disturbance == Some(Disturbance::TopUp) && rise <= self.refundable(after, state.now);
        let purse = Purse { balance: Some(balance), ..Purse::default() };
        Observed {
            reading,
            expiring_counts: purse.counts_expiring(self.term.config().budget.count_expiring, done_at),
            aged,
            disturbance: disturbance.filter(|_| !is_refund),
        }
    }

    async fn report(
        &mut self,
        failure: Option<&BalanceError>,
        account: &Account,
        state: &State,
    ) -> Result<(), Error> {
        let (leader, config) = (&self.term.leader, self.term.config());
        let whose =
            if state.has_several_accounts() { format!(" of account {}", self.name) } else { String::new() };
        match failure {
            None if self.failures == Some(0) => {}
            None => {
                leader.clear(&account.alert(BAD_KEY_ALERT)).await?;
                leader.clear(&account.alert(BALANCE_ALERT)).await?;
            }
            Some(BalanceError::BadKey) => {
                let place = config
                    .accounts()
                    .find(|(_, own)| own.name == self.name)
                    .map(|(_, own)| own.key.to_string());
                let text =
                    format!("The provider refuses the API key{whose}. Check {}.", place.unwrap_or_default());
                leader.raise(&account.alert(BAD_KEY_ALERT), &text).await?;
            }
            Some(error) if self.failures.is_some_and(|failures| failures > 0) => {
                leader
                    .raise(
                        &account.alert(BALANCE_ALERT),
                        &format!("New work{whose} may have to wait: {error}"),
                    )
                    .await?;
            }
            Some(error) => tracing::warn!("{error}"),
        }
        if let Some(error) = failure {
            let why = if matches!(error, BalanceError::BadKey) { Unreadable::Key } else { Unreadable::Other };
            leader.record_no_balance(&self.name, why).await?;
        }
        self.failures = Some(failure.map_or(0, |_| self.failures.unwrap_or(0) + 1));
        Ok(())
    }
}
