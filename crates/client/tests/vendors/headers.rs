//! `Retry-After` and announced limits.

use std::time::Duration;

use crate::mock::{Mock, builtin, profile};

/// Unix second 1,800,000,000. Waits are measured on the provider's clock, however wrong ours is.
const DATE: (&str, &str) = ("Date", "Fri, 15 Jan 2027 08:00:00 GMT");

#[tokio::test]
async fn retry_after_is_seconds_or_a_date_and_at_most_an_hour() {
    let mock = Mock::new(builtin("plain")).await;
    let cases = [
        ("2", Some(2000)),
        ("0.25", Some(250)),
        ("Fri, 15 Jan 2027 08:00:30 GMT", Some(30_000)),
        ("Fri, 15 Jan 2027 07:00:00 GMT", Some(0)),
        ("86400", Some(3_600_000)),
        ("1e300", Some(3_600_000)),
        ("-1", None),
        ("NaN", None),
        ("soon", None),
        ("", None),
    ];
    for (text, ms) in cases {
        let reply = mock.call(429, &[DATE, ("Retry-After", text)], "").await;
        assert_eq!(reply.retry_after, ms.map(Duration::from_millis), "{text}");
    }
}

#[tokio::test]
async fn a_limit_counts_over_the_profiles_window() {
    let cases = [
        ("serpbase", "15", Some(15.0)),
        ("dataforseo", "1800", Some(30.0)),
        ("dataforseo", "120, 120;w=60", Some(2.0)),
        ("serpbase", "0", None),
        ("serpbase", "many", None),
        ("plain", "15", None),
    ];
    for (name, text, rate) in cases {
        let reply = Mock::new(builtin(name)).await.call(200, &[("X-RateLimit-Limit", text)], "{}").await;
        assert_eq!(reply.limit.requests_per_second, rate, "{name} {text}");
    }
}

#[tokio::test]
async fn an_exhausted_limit_holds_until_its_reset_in_any_format() {
    let cases = [
        ("seconds", "1.5", 1500),
        ("unix_seconds", "1800000020", 20_000),
        ("unix_milliseconds", "1800000000500", 500),
        ("duration", "6m0s", 360_000),
        ("auto", "2027-01-15T08:00:05Z", 5000),
        ("auto", "1900000000", 3_600_000),
    ];
    for (format, text, ms) in cases {
        for format in [format, "auto"] {
            let yaml = format!("limit: {{remaining: Left, reset: Reset, reset_format: {format}}}");
            let mock = Mock::new(profile(&yaml)).await;
            for (left, hold) in [("0", Some(Duration::from_millis(ms))), ("1", None)] {
                let reply = mock.call(200, &[DATE, ("Left", left), ("Reset", text)], "{}").await;
                assert_eq!(reply.limit.exhausted_for, hold, "{format} {text}");
            }
        }
    }
}

#[tokio::test]
async fn nothing_remaining_holds_nothing_without_a_reset() {
    let reply = Mock::new(builtin("serpbase")).await.call(200, &[("X-RateLimit-Remaining", "0")], "{}").await;
    assert_eq!(reply.limit.exhausted_for, None);
}
