//! Closing a period: comparing the fall in the balance with the books.
//!
//! Open calls and young charges blur a period's edge. So totals run from a baseline, `reconciled`
//! is booked at its upper bound, and later periods tighten it.

use creditfleet_model::Credits;
use creditfleet_model::record::Figures;

use crate::money::lag::{Disturbance, Totals};

const ZERO: Credits = Credits::ZERO;

/// The balance and the books at the instant from which totals run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Baseline {
    pub balance: Credits,
    pub confirmed: Credits,
    pub reconciled: Credits,
    pub unexplained: Credits,
    /// Booked before the baseline, but perhaps not in its balance.
    pub slack: Credits,
    /// Booked after the baseline, but perhaps already in its balance.
    pub overlap: Credits,
}

/// The books just after a reading of the balance.
#[derive(Clone, Copy, Debug, Default)]
pub struct Books {
    pub figures: Figures,
    pub exposure: Credits,
    /// The totals one billing lag before the reading began.
    pub aged: Totals,
    /// The cost of the calls that are open.
    pub open: Credits,
    /// The least that earlier periods have shown `reconciled` to be.
    pub reconciled_floor: Credits,
    pub baseline: Option<Baseline>,
    pub disturbance: Option<Disturbance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Closing {
    pub figures: Figures,
    pub reconciled_floor: Credits,
    /// The young and open charges.
    pub blur: Credits,
    pub new_baseline: Option<Baseline>,
    /// Why the balance could not settle the period.
    pub note: Option<&'static str>,
}

impl Closing {
    /// Sets what this period found unexplained against `unbilled` first: the charges that earlier periods closed
    /// without seeing them in the balance. `before` are the figures that the period began with.
    pub fn set_against(&mut self, unbilled: Credits, before: &Figures) {
        let billed_late = (self.figures.unexplained - before.unexplained).min(unbilled);
        self.figures.unexplained -= billed_late;
        self.figures.reconciled += billed_late;
        self.reconciled_floor += billed_late;
        if let Some(baseline) = &mut self.new_baseline {
            (baseline.reconciled, baseline.unexplained) = (self.figures.reconciled, self.figures.unexplained);
        }
    }
}

impl Books {
    /// How much of `balance` is charges given back since the baseline: what the books cannot account for, provided
    /// that the charges since then and the `recent` ones could. Added to the baseline, it leaves no top-up to be seen.
    pub fn refunded(&self, balance: Credits, recent: Credits) -> Credits {
        let Some(base) = self.baseline else { return ZERO };
        let surplus = self.reconciled_floor.max(base.reconciled) - self.reconciled_at_most(&base, balance);
        if surplus <= recent + self.figures.confirmed - base.confirmed { surplus.max(ZERO) } else { ZERO }
    }

    fn fall(&self, base: &Baseline, balance: Credits) -> Credits {
        base.balance - balance - (self.figures.unexplained - base.unexplained)
    }

    fn reconciled_at_most(&self, base: &Baseline, balance: Credits) -> Credits {
        base.reconciled + self.fall(base, balance) + base.overlap
            - (self.aged.confirmed - base.confirmed).max(ZERO)
    }

    /// `balance` is the total, and `None` where the provider has no balance call.
    pub fn close(&self, balance: Option<Credits>) -> Closing {
        let mut figures = self.figures;
        let young = Totals { confirmed: figures.confirmed, exposure: self.exposure }.since(&self.aged);
        let newly_aged =
            (figures.unknown - (self.exposure - self.aged.exposure)).clamp(ZERO, figures.unknown);
        let blur = young + self.open;
        let assuming = |amount, note, new_baseline| {
            let Figures { unknown, assumed, reconciled, .. } = self.figures;
            let figures = Figures { unknown: unknown - amount, assumed: assumed + amount, ..self.figures };
            Closing { figures, reconciled_floor: reconciled, blur, new_baseline, note }
        };
        let Some(balance) = balance else {
            return assuming(newly_aged, Some("no balance call"), None);
        };
        let baseline_at = |figures: Figures| {
            let Figures { confirmed, reconciled, unexplained, .. } = figures;
            Baseline { balance, confirmed, reconciled, unexplained, slack: young, overlap: self.open }
        };
        let starting_anew =
            |note| assuming(self.figures.unknown, Some(note), Some(baseline_at(self.figures)));
        let base = match (self.baseline, self.disturbance) {
            (None, _) => return starting_anew("first reading"),
            (_, Some(Disturbance::TopUp)) => return starting_anew("top-up"),
            (_, Some(Disturbance::Expiry)) => return starting_anew("expiry"),
            (Some(base), None) => base,
        };

        let (fall, at_most) = (self.fall(&base, balance), self.reconciled_at_most(&base, balance));
        if at_most < self.reconciled_floor.max(base.reconciled) {
            return starting_anew("top-up");
        }
        figures.unknown -= newly_aged;
        figures.reconciled = (figures.reconciled + newly_aged).min(at_most);
        let at_least = base.reconciled + fall
            - (figures.confirmed - base.confirmed)
            - self.open
            - figures.unknown
            - base.slack;
        figures.unexplained += (at_least - figures.reconciled).max(ZERO);
        Closing {
            figures,
            reconciled_floor: at_least.max(self.reconciled_floor).min(figures.reconciled),
            blur,
            // With nothing blurred the books are exact, which makes the best baseline.
            new_baseline: (blur == ZERO).then(|| baseline_at(figures)),
            note: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A provider whose charges reach the balance up to `LAG` steps late, and our books of it.
    #[derive(Default)]
    struct World {
        books: Books,
        balance: Credits,
        pending: Vec<(usize, Credits)>,
        totals: Vec<Totals>,
        taken: Credits,
    }

    const LAG: usize = 3;

    impl World {
        fn new() -> Self {
            let mut world = Self { balance: Credits::whole(100_000), ..Self::default() };
            world.close();
            world
        }

        fn step(&mut self, chance: &mut fastrand::Rng, calls: u32) {
            let now = self.totals.len();
            for _ in 0..calls {
                let (price, null) = (Credits::whole(chance.i64(1..=3)), chance.f64() < 0.3);
                if null {
                    self.books.figures.unknown += price;
                    self.books.exposure += price;
                } else {
                    self.books.figures.confirmed += price;
                }
                if !null || chance.bool() {
                    self.pending.push((now + chance.usize(0..LAG), price));
                    self.taken += price;
                }
            }
            self.balance -= self.pending.extract_if(.., |(due, _)| *due <= now).map(|(_, price)| price).sum();
            self.totals
                .push(Totals { confirmed: self.books.figures.confirmed, exposure: self.books.exposure });
        }

        fn run(&mut self, seed: u64, windows: u32, calls: u32) {
            let mut chance = fastrand::Rng::with_seed(seed);
            for _ in 0..windows {
                (0..5).for_each(|_| self.step(&mut chance, calls));
                self.close();
            }
        }

        fn close(&mut self) -> Option<&'static str> {
            self.books.aged = self.totals.iter().rev().nth(LAG).copied().unwrap_or_default();
            let closing = self.books.close(Some(self.balance));
            (self.books.figures, self.books.reconciled_floor) = (closing.figures, closing.reconciled_floor);
            (self.books.baseline, self.books.disturbance) =
                (closing.new_baseline.or(self.books.baseline), None);
            closing.note
        }

        fn accounted(&self) -> Credits {
            let figures = self.books.figures;
            figures.confirmed + figures.unknown + figures.reconciled + figures.assumed + figures.unexplained
        }
    }

    #[test]
    fn windows_close_under_load_and_end_exact() {
        for seed in 0..50 {
            let mut world = World::new();
            world.run(seed, 20, 10);
            let figures = world.books.figures;
            assert!(
                figures.reconciled > ZERO && world.accounted() >= world.taken,
                "seed {seed}: {figures:?}"
            );
            world.run(seed, 1, 0);
            let figures = world.books.figures;
            assert_eq!(figures.confirmed + figures.reconciled, world.taken, "seed {seed}");
            assert_eq!(
                (figures.unknown, figures.assumed, figures.unexplained),
                (ZERO, ZERO, ZERO),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn outside_spending_is_unexplained() {
        let mut world = World::new();
        world.run(1, 3, 10);
        world.run(1, 1, 0);
        world.balance -= Credits::whole(123);
        world.run(1, 2, 0);
        assert_eq!(world.books.figures.unexplained, Credits::whole(123));
    }

    #[test]
    fn a_top_up_smaller_than_past_reconciled_charges_is_still_seen() {
        let mut world = World::new();
        world.run(2, 100, 10);
        assert!(world.books.figures.reconciled > Credits::whole(500));
        world.balance += Credits::whole(200);
        assert_eq!(world.close(), Some("top-up"));
        world.run(3, 5, 10);
        world.run(3, 1, 0);
        assert!(world.books.figures.assumed > ZERO && world.accounted() >= world.taken);
        assert_eq!(world.books.figures.unexplained, ZERO);
    }

    #[test]
    fn expiry_is_not_spending() {
        let mut world = World::new();
        world.run(4, 2, 10);
        world.balance -= Credits::whole(5000);
        world.books.disturbance = Some(Disturbance::Expiry);
        assert_eq!(world.close(), Some("expiry"));
        world.run(4, 2, 0);
        assert_eq!(world.books.figures.unexplained, ZERO);
    }

    #[test]
    fn without_a_balance_aged_unknowns_are_assumed() {
        let figures = Figures { unknown: Credits::whole(9), ..Figures::default() };
        let aged = Totals { confirmed: ZERO, exposure: Credits::whole(5) };
        let closed =
            Books { figures, exposure: Credits::whole(9), aged, ..Books::default() }.close(None).figures;
        assert_eq!((closed.unknown, closed.assumed), (Credits::whole(4), Credits::whole(5)));
    }
}
