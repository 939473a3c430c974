//! What a cut says about the provider's limit.
//!
//! Between two throttles a busy fleet takes nearly all that the provider gives, so the credits accepted over
//! that span measure the limit. The rate at the throttle does not: it overshoots by the provider's burst.

/// The plateau as a share of a limit that is only guessed at, that was measured, or measured over many calls.
const UNDER_GUESS: f64 = 0.9;
const UNDER_MEASURE: f64 = 0.985;
const UNDER_FINE_MEASURE: f64 = 0.99;
const FINE_MEASURE_CALLS: f64 = 5000.0;
/// A span measures the limit only if the fleet used this share of its allowance.
const MEASURED_SHARE: f64 = 0.85;
/// About this much of the provider's allowance goes unused while the rate climbs back from a cut.
const DIP_SECONDS: f64 = 0.2;
/// One throttle in 2,000 calls is 0.05%. A cut costs half a second, so a fast fleet waits longer than that.
const PATIENCE_CALLS: f64 = 2000.0;
const PATIENCE_SECONDS: (f64, f64) = (40.0, 120.0);

/// What happened over a stretch of the controller's clock, in credits unless named otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub seconds: f64,
    pub calls: f64,
    pub allowed: f64,
    pub sent: f64,
    pub throttled: f64,
}

impl Span {
    pub fn add(&mut self, other: &Self) {
        self.seconds += other.seconds;
        self.calls += other.calls;
        self.allowed += other.allowed;
        self.sent += other.sent;
        self.throttled += other.throttled;
    }

    /// Several samples can share an instant while the clock is stopped, hence the least length.
    pub fn per_second(&self, credits: f64) -> f64 {
        credits / self.seconds.max(0.05)
    }

    /// Whether this share of the allowance was used, give or take the calls being saved up for.
    pub fn used(&self, share: f64) -> bool {
        self.sent + 2.0 * self.price() > share * self.allowed
    }

    fn price(&self) -> f64 {
        self.sent / self.calls.max(1.0)
    }

    pub fn too_short(&self) -> bool {
        self.sent - self.throttled <= 3.0 * self.price()
    }

    /// Throttled nearly whole, which says that the provider is in trouble rather than where its limit is.
    fn refused(&self) -> bool {
        self.throttled > 0.75 * self.sent
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub at_us: u64,
    /// The rate that was halved. The limit is no higher.
    pub from: f64,
    /// The limit is taken to be no lower, however little the span averaged.
    pub least: f64,
    /// The fleet was using its allowance.
    pub busy: bool,
    /// From the cut before to this one. Throttles still on their way are added as they arrive.
    pub span: Option<Span>,
}

/// Where the rate goes after a cut.
pub(super) struct Plan {
    pub limit: f64,
    pub plateau: f64,
    pub patience_seconds: f64,
    /// The cut said little about the limit, so the rate soon returns to where it last ran well.
    pub hurry: bool,
}

impl Cut {
    pub fn plan(&self) -> Plan {
        // A span that was partly idle measures the work, not the limit.
        let telling = |span: &Span| !span.refused() && !span.too_short() && span.used(MEASURED_SHARE);
        let Some(span) = self.span.filter(telling) else {
            let hurry = !self.busy || self.span.is_some_and(|span| span.refused() && span.seconds >= 1.0);
            return Plan { limit: self.from, plateau: UNDER_GUESS * self.from, patience_seconds: 0.0, hurry };
        };
        let accepted = span.per_second(span.sent - span.throttled);
        let limit = (accepted * (1.0 + DIP_SECONDS / (span.seconds + 1.0))).max(self.least).min(self.from);
        let longest = (PATIENCE_CALLS * span.price() / limit).clamp(PATIENCE_SECONDS.0, PATIENCE_SECONDS.1);
        // A span of two seconds can be a quarter out; one of ten is good to a few percent.
        let earned = 2.0 * span.seconds.powi(2) * longest / PATIENCE_SECONDS.0;
        let under = if span.calls > FINE_MEASURE_CALLS { UNDER_FINE_MEASURE } else { UNDER_MEASURE };
        Plan { limit, plateau: under * limit, patience_seconds: earned.min(longest), hurry: false }
    }
}
