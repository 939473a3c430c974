//! Where the key and the payload go.

use creditfleet_model::reply::Outcome;

use crate::mock::{KEY, Mock, builtin, profile, whole};

#[tokio::test]
async fn the_key_goes_where_the_profile_says_and_nowhere_else() {
    let cases = [
        ("key: {scheme: Token}", "POST /a authorization: Token KEY {\"q\":1}"),
        ("key: {header: Api-Key}", "POST /a api-key: KEY {\"q\":1}"),
        ("key: {query: k}\nrequest: {method: PUT}", "PUT /a?k=KEY {\"q\":1}"),
        ("key: {body: k}", "POST /a {\"k\":\"KEY\",\"q\":1}"),
        ("key: {body: k}\nrequest: {payload: form}", "POST /a k=KEY&q=1"),
        ("key: none", "POST /a {\"q\":1}"),
    ];
    for (yaml, expected) in cases {
        let sent = Mock::new(profile(yaml)).await.send("a", r#"{"q":1}"#).await;
        let headers =
            sent.headers.iter().map(|(name, value)| format!("{name}: {} ", value.to_str().unwrap()));
        let keyed: String = headers.filter(|header| header.contains(KEY)).collect();
        let seen = format!("{} {keyed}{}", sent.line, String::from_utf8_lossy(&sent.body));
        assert_eq!(seen.replace(KEY, "KEY"), expected);
    }
}

#[tokio::test]
async fn a_key_that_goes_with_the_payload_goes_with_the_balance_call_too() {
    for method in ["POST", "GET"] {
        let yaml =
            format!("key: {{body: k}}\nrequest: {{method: {method}}}\nbalance: {{path: me, total: /n}}");
        let mock = Mock::new(profile(&yaml)).await;
        mock.balance(200, r#"{"n":"7"}"#).await.unwrap();
        let sent = mock.last();
        assert!(format!("{} {:?}", sent.line, sent.body).contains(KEY), "{}", sent.line);
    }
}

#[tokio::test]
async fn values_in_a_query_stay_values() {
    let mock = Mock::new(builtin("serpapi")).await;
    let payload = r#"{"q":"a&api_key=b #c+d%20\r\n咖啡","x=y&z":9223372036854775807,"list":[1,"b"],"no":null,
                      "object":{"a":true},"api_key":"mine","API_KEY[]":"mine"}"#;
    let line = mock.send("search", payload).await.line;
    let query = line.strip_prefix("GET /search?").unwrap();
    let pairs: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).collect();
    let expected = [
        ("api_key", KEY),
        ("list", "1"),
        ("list", "b"),
        ("object", r#"{"a":true}"#),
        ("q", "a&api_key=b #c+d%20\r\n咖啡"),
        ("x=y&z", "9223372036854775807"),
    ];
    assert_eq!(pairs, expected.map(|(name, value)| (name.into(), value.into())));
}

#[tokio::test]
async fn a_payload_may_repeat_a_fixed_parameter_but_not_change_it() {
    let cases = [
        (
            "request: {method: GET, query: {engine: bing}, headers: {Version: 2}}",
            "GET /a?engine=bing&n=1.10",
            "",
        ),
        (
            "request: {body: {engine: bing}, headers: {Version: 2}}",
            "POST /a",
            r#"{"engine":"bing","n":1.10}"#,
        ),
    ];
    for (yaml, line, body) in cases {
        let mock = Mock::new(profile(yaml)).await;
        mock.send("a", r#"{"engine":"bing","n":1.10}"#).await.check(line, ("version", "2"), body);
        let refused = whole(mock.client.call("a", r#"{"Engine":"google"}"#.into()).await);
        assert_eq!(refused.detail, "not sent: the payload changes `Engine`, which the profile fixes");
        assert!(mock.received().is_empty());
    }
}

#[tokio::test]
async fn no_path_leads_above_the_base_url() {
    let mock = Mock::new(builtin("firecrawl")).await;
    for path in ["../admin", "%2e%2e/admin", "/admin", "a?b=1", &mock.url] {
        assert_eq!(whole(mock.client.call(path, "{}".into()).await).outcome, Outcome::Invalid, "{path}");
    }
    assert!(mock.received().is_empty());
}
