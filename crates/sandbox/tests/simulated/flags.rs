use creditfleet_sandbox::Options;

use crate::options;

#[test]
fn the_default_is_what_no_flags_give() {
    assert_eq!(format!("{:?}", Options::default()), format!("{:?}", options("").unwrap()));
}

#[test]
fn nonsense_is_refused_by_the_flags_name() {
    let cases = [
        ("--balance", "-1"),
        ("--null-share", "50"),
        ("--credit-limit", "NaN"),
        ("--request-limit", "0"),
        ("--latency", "20"),
        ("--expires-in", "99999d"),
        ("--price", "google/search"),
        ("--price", "../a=1"),
        ("--request-window", "500"),
        ("--token-window", "0/1m"),
    ];
    for (flag, value) in cases {
        let said = options(&format!("{flag}={value}")).unwrap_err().to_string();
        assert!(said.contains(flag) && said.contains(value), "{said}");
    }
}
