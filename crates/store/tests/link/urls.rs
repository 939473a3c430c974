use creditfleet_store::link::Link;

#[test]
fn a_description_keeps_the_place_and_drops_the_secrets() {
    for (url, shown) in [
        ("redis://cache", "redis://cache"),
        (" redis://:hunter2@cache:6380/3\n", "redis://cache:6380/3"),
        ("redis://hunter2@cache", "redis://cache"),
        ("rediss://app:hun@ter2@[::1]:6380/?ca=/ca.pem", "rediss://app@[::1]:6380"),
        ("unix:///run/redis.sock?pass=hunter2", "redis+unix:///run/redis.sock"),
        (
            "redis+sentinel://app:hunter2@a,b:2/main/1?sentinel_password=hunter2",
            "redis+sentinel://app@a,b:2/main/1",
        ),
        ("rediss+cluster://:hunter2@a:1,b:2", "rediss+cluster://a:1,b:2"),
    ] {
        let link = Link::new(url).unwrap();
        assert_eq!(link.describe(), shown);
        assert!(!format!("{link:?}").contains("ter2"));
    }
}

#[test]
fn a_bad_url_is_refused_with_its_cause_and_without_its_password() {
    for (url, cause) in [
        ("", "must start with"),
        (":hunter2@cache:6379", "must start with"),
        ("http://:hunter2@cache", "must start with"),
        ("redis://", "HOST"),
        ("redis://:hunter2@cache:99999", "HOST"),
        ("redis://app:12/hunter2@cache", "percent-encoded"),
        ("redis://app:12#hunter2@cache", "percent-encoded"),
        ("redis://app:hunter2?x@cache", "percent-encoded"),
        ("redis://app:12?hunter2@cache", "only parameters"),
        ("redis://:hunter2@cache/main", "must be a number"),
        ("redis://:hunter2@a,b", "several hosts"),
        ("redis://:hunter2@cache?ca=/ca.pem", "needs TLS"),
        ("redis+sentinel://:hunter2@a,b", "name the service"),
        ("redis+cluster://:hunter2@a,b/1", "only database 0"),
        ("redis+unix://cache?pass=hunter2&db=x", "PATH"),
    ] {
        let error = Link::new(url).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
    }
}
