//! The fleet at one instant.

use creditfleet_model::money::Money;
use creditfleet_model::record::Figures;
use creditfleet_model::{Cost, Credits};
use creditfleet_rules::money::admission::Pace;
use creditfleet_rules::money::budget::Funds;
use creditfleet_rules::pace::recent::Traffic;
use jiff::Timestamp;

use crate::account::{Account, Budget, Condition, FIRST, Provider};
use crate::fields::{instant, record};
use crate::job::Job;
use crate::stream::position;
use crate::upstream::Upstream;

record! {
    /// The fleet's records, with the counts that stand beside them. Times are microseconds of Redis's clock,
    /// and amounts are worth.
    pub struct State {
        pub now: u64,
        /// Names this life of the Redis data.
        pub epoch: String,
        /// A coordinator has set the fleet up.
        pub restored: bool,
        /// The id of the fleet's ledger.
        pub ledger: String,
        pub upstream: Upstream,
        pub leader_until: u64,
        pub lease: u64,
        pub grace_until: u64,
        pub quietest_worker: u64,
        /// The workers that can take calls.
        pub takers: u64,
        pub upgraded_at: u64,

        pub providers: Vec<Provider>,
        /// The names that the account with which the fleet began has, and has had before.
        first_account: String,
        pub first_account_was: String,
        /// What worth is, and what it costs: see lua/modules/frame/amounts.lua.
        measure: String,
        currency: String,
        money_a_worth: f64,
        pub concurrency: u64,
        /// What stopped the latest claim.
        pub binding: String,
        /// The reason of a pause by hand.
        pub pause: String,

        pub inbox: u64,
        pub unadmitted: u64,
        /// Admitted tasks without a result, those in flight included.
        pub open: u64,
        pub in_flight: u64,
        pub succeeded: u64,
        pub failed: u64,
        pub skipped: u64,
        pub rejected: u64,
        pub cancelled: u64,
        pub duplicates: u64,
        /// Tasks that were given another's answer, and what those answers had cost.
        pub reused: u64,
        pub saved: Credits,
        /// Lanes whose tasks wait to be served a stored answer.
        pub answered: u64,
        /// Lanes whose tasks an answer has made, and which wait to be priced.
        pub made: u64,
        /// Groups of calls that are on their way to a Batch API, or there.
        pub lots: u64,
        /// Running jobs that may give credits back.
        pub bounded_jobs: u64,
        /// The tags that allowances go by, each on a line.
        pub allowance_tags: String,
        /// Such as 20400302.
        pub(crate) today: u64,
        pub has_twins: bool,
        pub open_jobs: u64,
        pub starting: u64,
        /// Budgets whose credits some tasks wait for.
        pub lacking: u64,
        /// Something has changed for work that lacks credits.
        pub has_news_of_credits: bool,
        /// Some tasks wait only for their turn, for a time or for the coordinator.
        has_lanes_to_serve: bool,
        pub sweeping: u64,
        pub next_timer: u64,

        pub reserved: Credits,
        /// What is reserved for open calls.
        pub credits_in_flight: Credits,
        /// Rises with each change of a price. Reservations are up to date once `covered` equals it.
        pub repriced: u64,
        pub covered: u64,
        pub day: Budget,
        pub month: Budget,

        /// Entries that SQL has yet to store.
        pub journal: u64,
        pub results_full: bool,
        pub keep_bytes: u64,
        pub written_bytes: u64,
        pub stored_bytes: u64,
        pub trimmed_bytes: u64,
        pub results_stored: String,
        pub failed_stored: u64,
        pub dead_stored: u64,
    }
}

impl State {
    pub fn time(&self) -> Timestamp {
        instant(self.now)
    }

    pub fn has_leader(&self) -> bool {
        self.leader_until > self.now
    }

    /// Admitted tasks that are not in flight, and whatever is still in the inbox.
    pub fn waiting(&self) -> u64 {
        self.open.saturating_sub(self.in_flight) + self.inbox
    }

    /// Whether nothing can happen to the admitted tasks until there are credits for them.
    pub fn all_wait_for_credits(&self) -> bool {
        let is_moving =
            self.in_flight + self.journal > 0 || self.has_lanes_to_serve || self.has_news_of_credits;
        self.lacking > 0 && !is_moving
    }

    /// Failed tasks that no replay has superseded.
    pub fn dead(&self) -> u64 {
        (self.dead_stored + self.failed).saturating_sub(self.failed_stored)
    }

    /// Whether SQL has every result of a job that has finished. This state must have been read after the job.
    pub fn has_stored(&self, job: &Job) -> bool {
        let stored_ms = position(&self.results_stored).0 as i64;
        self.journal == 0 || job.finished_at.is_none_or(|at| stored_ms > at.as_millisecond())
    }

    /// Why nothing is sent, if the fleet is paused.
    pub fn pause(&self) -> Option<&str> {
        match self.accounts().filter(|account| account.empty_at > 0).count() {
            _ if !self.pause.is_empty() => Some(&self.pause),
            1 if self.accounts().count() == 1 => Some("the account is out of credits"),
            empty @ 2.. if self.accounts().count() == empty => Some("every account is out of credits"),
            _ => self.results_full.then_some("results.keep is full of results that wait for the database"),
        }
    }

    pub fn provider(&self, name: &str) -> Option<&Provider> {
        self.providers.iter().find(|provider| provider.name == name)
    }

    /// The fleet's provider, if it has only one.
    pub fn sole_provider(&self) -> Option<&Provider> {
        self.providers.first().filter(|_| self.providers.len() == 1)
    }

    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.providers.iter().flat_map(|provider| &provider.accounts)
    }

    pub fn account(&self, title: &str) -> Option<&Account> {
        self.accounts().find(|account| account.title == title)
    }

    pub(crate) fn id_of(&self, title: &str) -> String {
        if title == self.first_account { FIRST } else { title }.into()
    }

    pub fn has_several_accounts(&self) -> bool {
        self.accounts().nth(1).is_some()
    }

    /// What people call the account, which is no name where there is no other.
    pub fn name_of(&self, account: &Account) -> String {
        if self.has_several_accounts() { format!("account {}", account.title) } else { "the account".into() }
    }

    pub fn money(&self) -> Option<Money> {
        let mut prices = self.accounts().map(|account| account.payer().per_credit);
        let is_the_most = prices.next().is_some_and(|first| prices.any(|other| other != first));
        (!self.measure.is_empty()).then(|| Money {
            per_credit: self.money_a_worth / 1000.0,
            currency: self.currency.clone(),
            is_the_most,
        })
    }

    /// Whether every provider's balances are fresh enough to refuse or skip on.
    pub fn balance_is_fresh(&self) -> bool {
        self.providers.iter().all(|provider| provider.balance_is_fresh)
    }

    /// The sum over all accounts of a figure in their credits, as worth.
    pub fn sum(&self, figure: impl Fn(&Account) -> f64) -> f64 {
        self.providers
            .iter()
            .map(|provider| provider.weight * provider.accounts.iter().map(&figure).sum::<f64>())
            .sum()
    }

    pub fn count(&self, figure: impl Fn(&Account) -> u64) -> u64 {
        self.accounts().map(figure).sum()
    }

    /// Of all accounts together.
    pub fn pace(&self) -> Pace {
        Pace {
            credits_per_second: self.sum(|account| account.credit_rate),
            requests_per_second: self
                .accounts()
                .map(Account::request_limit)
                .sum::<Option<f64>>()
                .filter(|&sum| sum > 0.0),
        }
    }

    /// The fleet without its spares, and without accounts that cannot serve while others of their provider can.
    pub fn at_work(&self) -> Self {
        let mut state = self.clone();
        for Provider { accounts, .. } in &mut state.providers {
            let can_serve = |account: &Account| account.condition() == Condition::Ok;
            if accounts.iter().any(can_serve) {
                accounts.retain(can_serve);
            }
            let price = accounts.first().and_then(|account| account.payer().per_credit);
            accounts.retain(|account| account.payer().per_credit == price);
        }
        state
    }

    /// Of the accounts that are at work at those providers.
    pub fn pace_at(&self, providers: &[String]) -> Pace {
        let mut state = self.at_work();
        state.providers.retain(|provider| providers.contains(&provider.name));
        state.pace()
    }

    pub fn traffic(&self) -> Traffic {
        Traffic {
            at_us: self.now,
            calls: self.count(|account| account.answered_calls),
            throttled: self.count(|account| account.throttled_calls),
            latency_us: self.count(|account| account.latency_total),
        }
    }

    pub fn funds(&self) -> Funds {
        let (providers, money) = (self.providers.iter().map(Provider::purses).collect(), self.money());
        Funds {
            providers,
            daily: self.day.cap(money.as_ref()),
            monthly: self.month.cap(money.as_ref()),
            reserved: self.reserved,
        }
    }

    pub fn spent_today(&self) -> Credits {
        self.day.spent().against(self.day.limit(), self.money().as_ref())
    }

    pub fn spent_this_month(&self) -> Credits {
        self.month.spent().against(self.month.limit(), self.money().as_ref())
    }

    /// Of all accounts together. Between several providers they are money, at each account's present price.
    pub fn figures(&self) -> Figures {
        let sum = |figure: fn(&Account) -> Credits| {
            let worth =
                |account: &Account| match account.payer().per_credit.filter(|_| self.providers.len() > 1) {
                    Some(per_credit) => Cost::of(figure(account), per_credit).millionths(),
                    None => figure(account),
                };
            self.accounts().map(worth).sum()
        };
        Figures {
            confirmed: sum(|account| account.confirmed),
            unknown: sum(|account| account.unknown),
            reconciled: sum(|account| account.reconciled),
            assumed: sum(|account| account.assumed),
            unexplained: sum(|account| account.unexplained),
        }
    }
}
