//! What a reply's headers say about waiting: `Retry-After` and announced limits.

use std::time::Duration;

use creditfleet_model::reply::AnnouncedLimit;
use creditfleet_model::units::parse_duration;
use jiff::Timestamp;

use super::Response;
use super::format::{LimitHeaders, ResetFormat};

const MAX_WAIT_SECONDS: f64 = 3600.0;

/// 2001 in Unix seconds, and 31 years as a wait: no real value is near it.
const LEAST_UNIX_SECONDS: f64 = 1e9;
const LEAST_UNIX_MILLISECONDS: f64 = 1e12;

pub(super) fn retry_after(response: &Response<'_>) -> Option<Duration> {
    let text = response.header("retry-after")?;
    number(text).or_else(|| date(text).map(|at| seconds_until(at, response))).map(capped)
}

pub(super) fn announced_limit(names: &LimitHeaders, response: &Response<'_>) -> AnnouncedLimit {
    // With several policies, as in `100, 100;w=60`, the first number is the one in force.
    let first_number = |name: &str| number(response.header(name)?.split([',', ';']).next()?);
    let requests_per_second = names.window.and_then(|window| {
        first_number(&names.header.0).filter(|&limit| limit > 0.0).map(|limit| limit / window.as_secs_f64())
    });
    let exhausted_for = first_number(&names.remaining.0)
        .filter(|&remaining| remaining == 0.0)
        .and_then(|_| seconds_to_reset(names.reset_format, response.header(&names.reset.0)?, response))
        .map(capped);
    AnnouncedLimit { requests_per_second, exhausted_for, is_by_model: names.by_model }
}

fn seconds_to_reset(format: ResetFormat, text: &str, response: &Response<'_>) -> Option<f64> {
    let duration = || parse_duration(text).ok().map(|wait| wait.as_secs_f64());
    let until = |unix_seconds| seconds_until(unix_seconds, response);
    match format {
        ResetFormat::Seconds => number(text),
        ResetFormat::UnixSeconds => number(text).map(until),
        ResetFormat::UnixMilliseconds => number(text).map(|ms| until(ms / 1000.0)),
        ResetFormat::Duration => duration(),
        ResetFormat::Auto => number(text)
            .filter(|&n| n < LEAST_UNIX_SECONDS)
            .or_else(|| moment(text).map(until))
            .or_else(duration),
    }
}

/// Unix seconds, from Unix seconds or milliseconds or a date.
pub(super) fn moment(text: &str) -> Option<f64> {
    number(text).map(|n| if n < LEAST_UNIX_MILLISECONDS { n } else { n / 1000.0 }).or_else(|| date(text))
}

/// By the provider's own clock where it shows it, since ours may be far off.
fn seconds_until(unix_seconds: f64, response: &Response<'_>) -> f64 {
    let now = response.header("date").and_then(date);
    unix_seconds - now.unwrap_or_else(|| response.received_at.as_duration().as_secs_f64())
}

fn date(text: &str) -> Option<f64> {
    let http = httpdate::parse_http_date(text).ok().and_then(|time| Timestamp::try_from(time).ok());
    http.or_else(|| text.parse().ok()).map(|at| at.as_duration().as_secs_f64())
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

fn capped(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.clamp(0.0, MAX_WAIT_SECONDS))
}
