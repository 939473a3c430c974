//! The example in docs/providers.md does what the page says.

use creditfleet_model::reply::Outcome::{BadKey, Invalid, OutOfCredits, Success, Throttled, Transient};
use creditfleet_provider::profile::Profile;

use crate::mock::{FREE, KEY, Mock};

const PAGE: &str = include_str!("../../../../docs/providers.md");

fn examples() -> impl Iterator<Item = &'static str> {
    PAGE.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0)
}

#[tokio::test]
async fn the_walk_ends_in_a_working_profile() {
    let mock = Mock::new(Profile::parse(examples().next().unwrap()).unwrap()).await;
    let sent = mock.send("geocode", r#"{"address":"1 Main St"}"#).await;
    sent.check("GET /v2/geocode?format=json&address=1+Main+St", ("x-token", KEY), "");
    mock.check(&[
        (200, r#"{"code":"ok","meta":{"id":"7f","cost":0.5},"results":[]}"#, Success, Some("0.5")),
        (200, r#"{"code":"bad_address","message":"?"}"#, Invalid, FREE),
        (200, r#"{"code":"busy"}"#, Transient, FREE),
        (403, r#"{"code":"quota"}"#, OutOfCredits, FREE),
        (403, r#"{"code":"denied"}"#, BadKey, FREE),
        (429, "", Throttled, FREE),
    ])
    .await;
    mock.check_prices("geocode", &[("{}", "0.5"), (r#"{"precision":"rooftop"}"#, "2")]);
    mock.check_balance(r#"{"quota":1000,"used":12.5}"#, "GET /v2/usage?format=json", "987.5").await;
}

#[test]
fn the_reference_examples_are_valid() {
    let parts: Vec<_> = examples().skip(1).map(|part| Profile::parse(&format!("name: a\n{part}"))).collect();
    assert!(!parts.is_empty() && parts.iter().all(Result::is_ok), "{parts:?}");
}

#[test]
fn a_typo_in_the_example_is_refused_as_the_page_shows() {
    let broken = examples().next().unwrap().replace("outcome: invalid", "outcome: invlid");
    let said = Profile::parse(&broken).unwrap_err().to_string();
    assert!(said.starts_with("line ") && PAGE.contains(&said), "{said}");
}
