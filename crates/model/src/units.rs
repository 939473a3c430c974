//! Durations and sizes as people write them.

use std::time::Duration;

use jiff::SpanRelativeTo;
use jiff::fmt::friendly::SpanParser;
use serde::{Deserialize, Deserializer, Serializer, de};

use crate::suggest::excerpt;
use crate::yaml;

/// Reads `100ms`, `1.5s`, `5m`, `48h`, `30d` or `6m0s`. A day is 24 hours, and `0` needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if text.trim() == "0" {
        return Ok(Duration::ZERO);
    }
    SpanParser::new()
        .parse_span(text.trim())
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from)
        .map_err(|_| format!("`{}` is not a duration such as 100ms, 1.5s, 5m, 48h or 30d", excerpt(text)))
}

/// Reads a number of bytes, such as `4096`, `256MB` or `1.5 GiB`. A KB is 1,024 bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let shift = match unit {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        "t" | "tb" | "tib" => Some(40),
        _ => None,
    };
    let bytes = number.trim().parse::<f64>().ok().zip(shift).map(|(n, shift)| n * 2f64.powi(shift));
    bytes
        .filter(|bytes| (0.0..2f64.powi(53)).contains(bytes))
        .map(|bytes| bytes as u64)
        .ok_or_else(|| format!("`{}` is not a size such as 512KB, 256MB or 2GB", excerpt(text)))
}

/// A duration for people, in at most two units: `250ms`, `1.5s`, `2m 5s`, `3d 4h`.
pub fn show_duration(duration: Duration) -> String {
    let two = |large, unit, small, small_unit| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit} {small}{small_unit}"),
    };
    match duration.as_secs() {
        _ if duration.is_zero() => "0s".into(),
        0 => format!("{}ms", duration.as_millis()),
        1..10 => format!("{}s", (duration.as_millis() / 100) as f64 / 10.0),
        s @ 10..60 => format!("{s}s"),
        s @ 60..3600 => two(s / 60, "m", s % 60, "s"),
        s @ 3600..86_400 => two(s / 3600, "h", s / 60 % 60, "m"),
        s => two(s / 86_400, "d", s / 3600 % 24, "h"),
    }
}

/// Nobody can foresee more than a year.
pub const FORESEEABLE_DAYS: f64 = 366.0;

/// How long credits will last, for people.
pub fn show_days(days: f64) -> String {
    match days {
        ..10.0 => format!("{days:.1} days"),
        ..FORESEEABLE_DAYS => format!("{days:.0} days"),
        _ => "over a year".into(),
    }
}

/// For `deserialize_with`.
pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    yaml::from_text(deserializer, parse_duration)
}

/// For `deserialize_with`, together with `default`. A null is `None`.
pub fn optional_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.as_deref().map(parse_duration).transpose().map_err(de::Error::custom)
}

/// For `deserialize_with`.
pub fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    yaml::from_text(deserializer, parse_size)
}

/// For `serialize_with`: text that [`duration`] reads back exactly.
pub fn exact_duration<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{duration:?}"))
}

/// A rate for people: with one decimal, or two digits if it is small.
pub fn figure(rate: f64) -> String {
    let decimals = if rate > 0.0 { (1 - rate.log10().floor() as i32).clamp(1, 9) as usize } else { 0 };
    let text = format!("{rate:.decimals$}");
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read() {
        let cases = [("0", 0), ("100ms", 100), ("1.5s", 1500), ("6m0s", 360_000), ("30d", 2_592_000_000)];
        for (text, ms) in cases {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(ms)));
        }
        for text in ["", "5", "-1s", "1s ago", "soon", "1mo"] {
            assert!(parse_duration(text).unwrap_err().contains(&format!("`{text}`")));
        }
    }

    #[test]
    fn sizes_are_read() {
        for (text, bytes) in [("4096", 4096), ("256MB", 256 << 20), ("1.5 GiB", 3 << 29)] {
            assert_eq!(parse_size(text), Ok(bytes));
        }
        for text in ["", "MB", "-1KB", "5 miles", "1e99"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn days_are_no_more_exact_than_they_can_be() {
        assert_eq!([3.52, 42.4, 111_110.1].map(show_days), ["3.5 days", "42 days", "over a year"]);
    }

    #[test]
    fn shown_durations_read_back() {
        for text in ["0s", "250ms", "1.5s", "3s", "42s", "2m 5s", "5m", "1h 1m", "3d 4h"] {
            assert_eq!(show_duration(parse_duration(text).unwrap()), text);
        }
    }
}
