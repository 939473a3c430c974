//! Each kind of profile: the provider gets the request that the caller made, with its own key.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use creditfleet_model::Credits;
use creditfleet_provider::profile::serving::Serving;
use creditfleet_provider::profile::{Headers, Profile, Protocol, Response};
use creditfleet_testkit::Redis;
use serde_json::json;

use super::{Gateway, new_key};
use crate::support::{Fleet, KEY};

/// A success for every profile.
const ANSWER: &str = r#"{"status":0,"status_code":20000,"tasks":[{"status_code":20000}],"success":true}"#;

/// Answers a profile's balance call in its shape and any other with [`ANSWER`]. Those it passes on as text.
fn provider(profile: &Profile, kind: &'static str) -> (String, Receiver<String>) {
    let (listener, serving) = (TcpListener::bind("127.0.0.1:0").unwrap(), Serving::new(profile));
    let (url, (tell, calls)) = (format!("http://{}/base", listener.local_addr().unwrap()), channel());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut stream, mut text) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut text).is_ok_and(|length| length > 2) {}
            let length = text.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let _ = stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut text);
            let body = match serving.balance_path().filter(|path| text.contains(&format!(" /base/{path}"))) {
                Some(_) => serving.balance(Credits::whole(1000)).1,
                None if tell.send(text).is_ok() => ANSWER.into(),
                None => return,
            };
            let head = format!("HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nConnection: close");
            let _ = write!(stream.get_mut(), "{head}\r\n\r\n{body}");
        }
    });
    (url, calls)
}

/// `KEY` in a request stands for the fleet key, and in what is `expected` for the provider's.
fn passes(
    provider_name: &str,
    (line, header, body): (&str, &str, &str),
    expected: &[&str],
) -> (Fleet, Redis, Gateway) {
    let own = Profile::builtin(provider_name)
        .is_none()
        .then(|| format!("{{name: own, catalog: {{run: 1}}, {provider_name}}}"));
    let profile = own
        .as_ref()
        .map_or_else(|| Profile::builtin(provider_name), |text| Profile::parse(text).ok())
        .unwrap();
    let kind = if provider_name == "scrapingbee" { "text/html; charset=utf-8" } else { "application/json" };
    let (url, calls) = provider(&profile, kind);
    let (mut fleet, redis) = Fleet::shared(
        json!({"base_url": url, "provider": if own.is_some() { "own.yaml" } else { provider_name }}),
    );
    fleet.write("own.yaml", &own.unwrap_or_default());
    let (gateway, key) = (Gateway::start(&mut fleet, json!({})), new_key(&fleet, "app"));
    let _processes = fleet.start(1);

    let [line, header, body] = [line, header, body].map(|part| part.replace("KEY", &key));
    let header = match header.strip_prefix("Authorization: Basic ") {
        Some(login) => basic(login),
        None => header,
    };
    let reply = gateway.send(&line, &[&header, "Cookie: private"], &body).reply();
    assert_eq!((&reply.is_ok().body[..], reply.header("content-type")), (ANSWER, Some(kind)));
    let call = calls.try_recv().unwrap();
    assert!(expected.iter().all(|part| call.contains(&part.replace("KEY", KEY))), "{call}");
    assert!(!call.contains("private") && !call.contains(&key), "{call}");
    assert!(!format!("{:?}", super::results(&redis)).contains(&key));
    (fleet, redis, gateway)
}

fn basic(login: &str) -> String {
    let protocol = Protocol::new(&Profile::builtin("dataforseo").unwrap(), login);
    let (name, value) = protocol.headers().iter().find(|(name, _)| name == "authorization").unwrap();
    format!("{name}: {value}")
}

#[test]
fn json_with_the_key_in_a_header() {
    let body = r#"{ "q":"tea", "id": 12345678901234567890123 }"#;
    passes(
        "serper",
        ("POST /search", "X-API-Key: KEY", body),
        &["POST /base/search ", "x-api-key: KEY", body],
    );
}

#[test]
fn json_below_the_vendors_own_base_path() {
    let body = r#"{"url":"https://example.com","parsers":[]}"#;
    let request = ("POST /v2/scrape", "Authorization: Bearer KEY", body);
    passes("firecrawl", request, &["POST /base/scrape ", "Bearer KEY", body]);
}

#[test]
fn a_query_with_the_key_in_it() {
    let request = ("GET /search.json?q=caf%C3%A9+%26+tea&api_key=KEY&tbs=a&tbs=b", "Accept: */*", "");
    passes("serpapi", request, &["GET /base/search?api_key=KEY&q=caf%C3%A9+%26+tea&tbs=a&tbs=b "]);
}

#[test]
fn a_page_from_the_base_url_itself() {
    let request = ("GET /api/v1/?url=https://example.com&api_key=KEY", "Accept: */*", "");
    passes("scrapingbee", request, &["GET /base", "?url=https%3A%2F%2Fexample.com ", "Bearer KEY"]);
}

#[test]
fn an_array_with_basic_credentials() {
    let (line, body) =
        ("POST /v3/serp/google/organic/live/advanced", r#"[{"keyword":"tea","location_code":2840}]"#);
    let expected = ["POST /base/serp/google/organic/live/advanced ", &basic(KEY), body];
    passes("dataforseo", (line, "Authorization: Basic me:KEY", body), &expected);
}

#[test]
fn json_with_the_key_in_it() {
    let request = ("POST /base/run", "Accept: */*", r#"{"token":"KEY","q":1}"#);
    passes("key: {body: token}", request, &[r#"{"q":1,"token":"KEY"}"#]);
}

#[test]
fn a_form_cannot_change_what_the_profile_fixes() {
    let profile = "key: {body: token}, request: {payload: form, body: {plan: basic}}";
    let request = ("POST /run", "Accept: */*", "q=a+b&token=KEY");
    let (fleet, _redis, gateway) = passes(profile, request, &["plan=basic&q=a+b&token=KEY"]);
    let body = format!("Plan=gold&token={}", new_key(&fleet, "other"));
    gateway.send("POST /run", &[], &body).reply().refuses(400, "bad_request", "the profile fixes");
}

#[test]
fn each_profile_reads_the_balance_that_the_gateway_writes() {
    struct NoHeaders;
    impl Headers for NoHeaders {
        fn get(&self, _: &str) -> Option<&str> {
            None
        }
    }
    let response = Response { status: 200, headers: &NoHeaders, received_at: jiff::Timestamp::now() };
    let profiles = Profile::BUILTIN.iter().filter_map(|name| Profile::builtin(name));
    for profile in profiles.filter(|profile| profile.balance_interval().is_some()) {
        let credits = Credits::from_micros(12_500_000);
        let (_, body) = Serving::new(&profile).balance(credits);
        let read = Protocol::new(&profile, KEY).balance(&response, body.as_bytes());
        assert_eq!(read.map(|balance| balance.total()), Ok(credits), "{body}");
    }
    let (_, body) = Serving::new(&Profile::builtin("serpbase").unwrap()).balance(Credits::whole(7));
    assert_eq!(
        body,
        r#"{"status":0,"expiring_credits":0,"expiring_expires_at":0,"permanent_credits":7,"credits":7}"#
    );
}
