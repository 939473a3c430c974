//! The highest level that passes: doubling until one is refused, then halving the gap.

use serde::Serialize;

/// The search ends once the gap is within one part in this many of the level.
const PRECISION: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tried {
    Passed,
    Refused,
    /// The fleet's budget did not cover the trial.
    Unfunded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Refused,
    MaxCredits,
    Budget,
    /// The highest level there is to try passed.
    Top,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Finding {
    pub highest_passed: Option<u64>,
    pub end: End,
}

pub struct Search {
    top: u64,
    passed: u64,
    refused: Option<u64>,
    is_unfunded: bool,
}

impl Search {
    pub fn new(top: u64) -> Self {
        Self { top, passed: 0, refused: None, is_unfunded: false }
    }

    /// The level to try, which is at most `affordable`.
    pub fn next(&self, affordable: u64) -> Option<u64> {
        let wanted = match self.refused {
            _ if self.is_unfunded => return None,
            Some(refused) if refused - self.passed <= self.passed / PRECISION => return None,
            Some(refused) => self.passed.midpoint(refused),
            None => (self.passed * 2).clamp(1, self.top),
        };
        Some(wanted.min(affordable)).filter(|&level| level > self.passed)
    }

    pub fn record(&mut self, level: u64, tried: Tried) {
        match tried {
            Tried::Passed => self.passed = level,
            Tried::Refused => self.refused = Some(level),
            Tried::Unfunded => self.is_unfunded = true,
        }
    }

    pub fn finding(&self) -> Finding {
        let end = match self.refused {
            Some(_) => End::Refused,
            None if self.is_unfunded => End::Budget,
            None if self.passed == self.top => End::Top,
            None => End::MaxCredits,
        };
        Finding { highest_passed: Some(self.passed).filter(|&level| level > 0), end }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(limit: u64, mut credits: u64) -> Finding {
        let mut search = Search::new(512);
        while let Some(level) = search.next(credits) {
            credits = credits.checked_sub(level).expect("a trial is affordable");
            search.record(level, if level <= limit { Tried::Passed } else { Tried::Refused });
        }
        search.finding()
    }

    #[test]
    fn finds_small_limits_exactly_and_large_ones_closely() {
        for limit in 1..512 {
            let found = search(limit, 10_000);
            let passed = found.highest_passed.unwrap();
            assert!(
                found.end == End::Refused && passed <= limit && limit - passed <= limit / 17,
                "{limit}: {found:?}"
            );
        }
    }

    #[test]
    fn says_why_it_stopped_short() {
        assert_eq!(search(100, 20).end, End::MaxCredits);
        assert_eq!(search(1000, 10_000).end, End::Top);
        assert_eq!(search(0, 10).highest_passed, None);
    }
}
