//! What a cut says about the provider's limit: it lies between a safe rate and the one that was refused.
//!
//! There are two ways to tell the safe rate, and the higher one counts. A token bucket lets a probe overshoot,
//! but over the stretch between two throttles it gives exactly its limit. A provider that counts by the second
//! saves nothing up, so the stretch's mean is too low, but it throttles a probe very near its limit.

use super::stretch::Stretch;

/// The safe rate as a share of a stretch's mean, of the rate at which a probe passed the limit, and of a refused
/// rate about which no more is known.
const UNDER_MEAN: f64 = 0.997;
const UNDER_PROBE: f64 = 0.982;
const UNDER_GUESS: f64 = 0.9;
/// Whatever was measured, the safe rate is at most this share of the refused one.
const UNDER_REFUSED: f64 = 0.99;
/// A stretch measures the limit only if the fleet used this share of its rate.
const MEASURED_SHARE: f64 = 0.85;
/// A rising rate is over a limit by the second for about this long before it is throttled.
const LAG_SECONDS: f64 = 1.3;

/// The limit is found once the safe rate is this near the refused one, once a probe this gentle is throttled,
/// or once the mean of a stretch this long is known.
const FOUND_SHARE: f64 = 0.965;
const FOUND_SLOPE: f64 = 0.012;
const FOUND_SECONDS: f64 = 10.0;
/// A probe that gets no further than this above a found limit confirms it, and may raise it only a little.
const CONFIRMING: f64 = 1.2;
const CREEP: f64 = 1.006;

/// A rest and a probe take about 26 s. At 30 calls a second, one throttle in that time is 0.13%.
const REST_SECONDS: f64 = 19.0;
const PROBE_SECONDS: f64 = 7.0;
const PROBE_HEIGHT: f64 = 1.03;
/// Until the limit is found there is no rest, and a probe takes this long to reach the refused rate.
const SEARCH_SECONDS: f64 = 8.0;
/// A throttle this early in a probe was earned by the safe rate itself.
const EARLY_SECONDS: f64 = 1.5;
/// A probe that is 10% past its mark grows by a further 8% a second.
const ACCELERATION: f64 = 0.8;
const STEEPEST_SLOPE: f64 = 0.7;
/// Where throttles are dear, a rest is this long and a probe is this many times slower.
const DEAR_REST_SECONDS: f64 = 110.0;
const DEAR_SLOWNESS: f64 = 5.0;

/// A rise of the rate, as it stood when it was throttled.
#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    from: f64,
    /// The growth a second, as a share of the rate.
    slope: f64,
    had_rested: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cut {
    pub at_us: u64,
    /// The rate that was throttled.
    pub refused: f64,
    pub probe: Option<Probe>,
    /// From the cut before to this one. Throttles still on their way are added as they arrive.
    pub stretch: Option<Stretch>,
    /// What `Retry-After` asked for, up to a second. A token bucket fills meanwhile.
    pub pause_seconds: f64,
    /// The cut said little about the limit, so the rate soon returns to where it last ran well.
    pub hurry: bool,
    /// The fleet makes few calls, or the provider asks for long pauses.
    pub is_dear: bool,
}

impl Cut {
    /// The mean rate that the provider accepted. A stretch that was partly idle measures the work, not the limit.
    pub fn mean(&self) -> Option<f64> {
        let telling =
            |stretch: &Stretch| stretch.accepted() > 1.5 * stretch.price() && stretch.used(MEASURED_SHARE);
        let stretch = self.stretch.filter(telling)?;
        // Counting whole calls adds half of one on average, and the bucket may have filled during the pause.
        Some(
            (stretch.accepted() - stretch.price() / 2.0)
                / (stretch.seconds.max(0.05) + self.pause_seconds / 2.0),
        )
    }

    pub fn safe(&self) -> f64 {
        let mean = self.mean();
        let least = match self.probe {
            Some(probe) if self.confirms(probe) => self.shown_by(probe).min(CREEP * probe.from),
            Some(probe) => self.shown_by(probe),
            None if mean.is_some() => self.refused / 2.0,
            None => UNDER_GUESS * self.refused,
        };
        least.max(UNDER_MEAN * mean.unwrap_or(0.0)).min(UNDER_REFUSED * self.refused)
    }

    /// The safe rate by the probe alone, which overshot the limit before it was throttled.
    fn shown_by(&self, probe: Probe) -> f64 {
        // Rising by s a second, a rate is sqrt(2 d s) over the limit once it has used up d seconds of slack.
        // The slack is half a call on average, and more if a pause has let a bucket fill.
        let paused = if probe.had_rested { 0.0 } else { 0.15 * self.pause_seconds };
        let slack_seconds = self.call_seconds() / 2.0 + paused;
        let overshoot = (2.0 * slack_seconds * probe.slope).sqrt().max(LAG_SECONDS * probe.slope);
        UNDER_PROBE * self.refused / (1.0 + overshoot)
    }

    /// The slower the fleet, the further a probe gets before it has sent one call too many.
    fn confirms(&self, probe: Probe) -> bool {
        probe.had_rested && self.refused < (CONFIRMING + self.call_seconds()) * probe.from
    }

    fn call_seconds(&self) -> f64 {
        self.stretch.map_or(0.0, |stretch| stretch.price() / self.refused)
    }

    fn is_found(&self) -> bool {
        self.safe() >= FOUND_SHARE * self.refused
            || match self.probe {
                Some(probe) => probe.slope < FOUND_SLOPE || self.confirms(probe),
                None => {
                    self.mean().is_some()
                        && self.stretch.is_some_and(|stretch| stretch.seconds > FOUND_SECONDS)
                }
            }
    }

    pub fn rest_seconds(&self) -> f64 {
        match (self.is_found(), self.is_dear) {
            (false, _) => 0.0,
            (true, false) => REST_SECONDS,
            (true, true) => DEAR_REST_SECONDS,
        }
    }

    /// A probe's growth a second at that rate. It is even up to a mark, and ever faster beyond.
    pub fn slope_at(&self, rate: f64) -> f64 {
        let safe = self.safe();
        let (mark, seconds) = if self.is_found() {
            (PROBE_HEIGHT * safe, PROBE_SECONDS)
        } else {
            (self.refused, SEARCH_SECONDS)
        };
        let slope = (mark / safe).ln() / seconds + ACCELERATION * (rate / mark).ln().max(0.0);
        let slowness = if self.is_dear && self.mean().is_some() { DEAR_SLOWNESS } else { 1.0 };
        (slope / slowness).min(STEEPEST_SLOPE)
    }

    /// The probe that is under way at that rate, so many seconds after calls began to pass again.
    pub fn probe_at(&self, rate: f64, seconds: f64) -> Option<Probe> {
        let probe = Probe { from: self.safe(), slope: self.slope_at(rate), had_rested: self.is_found() };
        (rate > probe.from && seconds > self.rest_seconds() + EARLY_SECONDS).then_some(probe)
    }
}
