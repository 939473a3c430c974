//! Amounts of credit, held as integers of a millionth so that sums are exact.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MICROS: i64 = 1_000_000;

/// An amount of the provider's credits. It is read and written as a decimal number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Credits(i64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a number of credits from 0 to 9000000000")]
pub struct InvalidCredits(String);

impl Credits {
    pub const ZERO: Self = Self(0);
    /// The most that a script can count exactly: Lua's numbers are doubles.
    pub const MAX: Self = Self(9_000_000_000 * MICROS);

    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    pub const fn whole(credits: i64) -> Self {
        Self(credits * MICROS)
    }

    /// Rounds to the nearest millionth. `None` unless the amount is within `MAX` of zero.
    pub fn from_f64(credits: f64) -> Option<Self> {
        (credits.abs() <= Self::MAX.to_f64()).then(|| Self((credits * MICROS as f64).round() as i64))
    }

    pub const fn micros(self) -> i64 {
        self.0
    }

    pub fn to_f64(self) -> f64 {
        self.0 as f64 / MICROS as f64
    }

    /// This amount times `factor`, to the nearest millionth and at most `MAX`.
    pub fn scaled(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as i64).min(Self::MAX)
    }

    fn unsigned(credits: f64) -> Option<Self> {
        Self::from_f64(credits).filter(|_| credits >= 0.0)
    }
}

impl fmt::Display for Credits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let (whole, part) = ((self.0 / MICROS).abs(), (self.0 % MICROS).abs());
        f.pad(format!("{sign}{whole}.{part:06}").trim_end_matches('0').trim_end_matches('.'))
    }
}

impl FromStr for Credits {
    type Err = InvalidCredits;

    fn from_str(text: &str) -> Result<Self, InvalidCredits> {
        text.trim().parse().ok().and_then(Self::unsigned).ok_or_else(|| InvalidCredits(text.into()))
    }
}

impl Serialize for Credits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 % MICROS {
            0 => serializer.serialize_i64(self.0 / MICROS),
            _ => serializer.serialize_f64(self.to_f64()),
        }
    }
}

impl<'de> Deserialize<'de> for Credits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let credits = f64::deserialize(deserializer)?;
        Self::unsigned(credits).ok_or_else(|| serde::de::Error::custom(InvalidCredits(credits.to_string())))
    }
}

impl Add for Credits {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Credits {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Credits {
    type Output = Self;

    fn mul(self, count: u64) -> Self {
        Self(self.0.saturating_mul(i64::try_from(count).unwrap_or(i64::MAX)))
    }
}

impl AddAssign for Credits {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Credits {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Credits {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_back_as_written() {
        for text in ["0", "1", "100", "0.25", "0.00003", "8999999999.5"] {
            assert_eq!(text.parse::<Credits>().unwrap().to_string(), text);
        }
        assert_eq!(Credits::from_micros(-500_000).to_string(), "-0.5");
    }

    #[test]
    fn tenths_add_up_exactly() {
        let tenth: Credits = "0.1".parse().unwrap();
        assert_eq!(std::iter::repeat_n(tenth, 30).sum::<Credits>(), Credits::whole(3));
    }

    #[test]
    fn amounts_out_of_range_are_refused() {
        for text in ["-1", "NaN", "inf", "1e10", "ten", ""] {
            assert_eq!(text.parse::<Credits>(), Err(InvalidCredits(text.into())));
        }
    }
}
