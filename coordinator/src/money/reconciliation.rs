//! Closing an account's period each `reconcile.window`: the fall in the balance against the books.

use creditfleet_model::Credits;
use creditfleet_model::record::{Figures, Reconciliation};
use creditfleet_rules::money::lag::History;
use creditfleet_store::account::Account;
use creditfleet_store::leader::Observed;
use creditfleet_store::state::State;

use crate::Error;
use crate::term::{Term, micros};

const UNEXPLAINED_ALERT: &str = "unexplained";

pub struct Reconciler {
    opened_at: u64,
    /// What the last period showed. One in which nothing moved is not kept.
    last: Option<(Option<Credits>, Figures)>,
}

impl Reconciler {
    pub fn new(account: &Account) -> Self {
        Self { opened_at: account.closed_at.max(account.base_at), last: None }
    }

    /// The first reading is at once, so that there is a baseline before anything is spent.
    pub fn is_due(&self, term: &Term, account: &Account, now: u64) -> bool {
        (account.metered && account.base_at == 0)
            || now >= self.opened_at + micros(term.config().reconcile.window)
    }

    /// The account and the state are from just after the reading, which began at `began`. There is none where the provider
    /// has no balance call.
    pub async fn close(
        &mut self,
        term: &Term,
        history: &History,
        began: u64,
        (account, state): (&Account, &State),
        observed: Option<&Observed>,
    ) -> Result<(), Error> {
        let aged_at = began.saturating_sub(micros(term.config().reconcile.billing_lag));
        let balance = observed.map(|observed| observed.reading.balance.total());
        let mut books = account.books(history.at(aged_at));
        books.disturbance = observed.and_then(|observed| observed.disturbance).or(books.disturbance);
        let mut closing = books.close(balance);
        closing.set_against(account.unbilled, &books.figures);

        let closes_all = closing.note.is_some() && balance.is_some();
        let closed_at = if closes_all { state.now } else { history.complete_until(aged_at) };
        let shown = Some((balance, closing.figures));
        let row = Reconciliation {
            account: account.title.clone(),
            closed_at: state.time(),
            balance,
            totals: closing.figures,
            note: closing.note.map(String::from),
        };
        // An unknown charge that was not billed leaves the totals as they were, but a statement must see it closed.
        let kept =
            (shown != self.last || closing.figures.unknown < account.figures().unknown).then_some(&row);
        if !term.leader.reconcile((account, state.now), &closing, closed_at, kept).await? {
            return Ok(());
        }
        (self.opened_at, self.last) = (state.now, shown);

        let unexplained = closing.figures.unexplained - account.unexplained;
        let whose = if state.has_several_accounts() {
            format!(" of account {}", account.title)
        } else {
            String::new()
        };
        let text = format!(
            "The balance{whose} fell by {unexplained} credits that no call of this fleet accounts for. Is the key used elsewhere?"
        );
        Ok(term
            .leader
            .raise(&account.alert(UNEXPLAINED_ALERT), if unexplained > Credits::ZERO { &text } else { "" })
            .await?)
    }
}
