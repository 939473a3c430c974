//! Rank checks on the built-in profiles, with replies in their vendors' shapes.

use creditfleet_model::chain::{Asked, Chain};
use serde_json::{Value, json};

use super::*;
use crate::catalog::Catalog;
use crate::profile::Profile;
use crate::quote::Quote;

const GOTO: &str = "https://www.google.com/goto?url=CAESabc";
const LIVE: &str = "serp/google/organic/live/advanced";

#[derive(Debug)]
struct Check {
    catalog: Catalog,
    endpoint: String,
    payload: String,
    chain: Chain,
}

impl Check {
    /// `sought` is a site, or an `until`.
    fn new(profile: &str, payload: Value, sought: &str, pages: Option<&str>) -> Result<Self, String> {
        let profile = Profile::builtin(profile).unwrap();
        let (catalog, endpoint) = (profile.catalog.clone(), profile.search.unwrap());
        let (until, rank) = if sought.starts_with('/') { (Some(sought), None) } else { (None, Some(sought)) };
        let mut payload = payload.to_string();
        let chain =
            catalog.find(&endpoint)?.begin(Asked::parse([pages, until, rank, None])?, &mut payload, None)?;
        Ok(Self { catalog, endpoint, payload, chain: Chain::from_json(&chain.unwrap().to_json())? })
    }

    fn step(&self, body: &Value, is_whole: bool) -> Step {
        let Self { catalog, endpoint, payload, chain } = self;
        let guide = Quote::of(catalog, endpoint, payload, Some(chain)).unwrap().guide;
        let guide = &serde_json::from_str(&json!(guide).to_string()).unwrap();
        Link { id: "t", endpoint, payload, chain, guide }.step(&body.to_string(), is_whole)
    }

    fn next(self, body: &Value) -> Self {
        let Sequel { payload, chain, .. } = self.step(body, true).sequels.remove(0);
        Self { payload, chain, ..self }
    }
}

fn serpapi(sought: &str) -> Check {
    Check::new("serpapi", json!({"q": "tea"}), sought, Some("3")).unwrap()
}

fn others(count: usize) -> Vec<Value> {
    (0..count).map(|number| json!({"link": format!("https://site{number}.test/")})).collect()
}

fn why_unreadable(step: Step) -> String {
    let Step { doubt: Some(Doubt::Unreadable(why)), stopped: None, sequels, .. } = step else {
        panic!("{step:?}")
    };
    assert!(sequels.is_empty());
    why
}

#[test]
fn a_hit_is_judged_by_its_target_or_else_by_what_is_shown() {
    let (site, folder) = ("example.com", "https://blogs.example/Acme/");
    let (found, missed, unread) = (Some(true), Some(false), None);
    for (sought, link, shown, verdict) in [
        (site, GOTO, "https://www.example.com › shop › tea", found),
        (site, "/goto?url=CAESabc", "shop.example.com", found),
        (site, "https://www.google.co.uk/url?sa=t&url=https%3A%2F%2Fexample.com%2Fa", "", found),
        (site, "/url?q=https://rival.test/&sa=U", "example.com", missed),
        (site, "https://www.bing.com/ck/a?u=a1aHR0", "https://example.com/tea", found),
        (site, "https://rival.test/url?q=https://example.com/", "", missed),
        (site, GOTO, "https://rival.test › example.com", missed),
        (site, GOTO, "10K+ followers", unread),
        (site, GOTO, "4.5", unread),
        (site, GOTO, "https://www.exam...", unread),
        (site, GOTO, "", unread),
        (site, "", "", unread),
        ("google.com", GOTO, "https://rival.test", missed),
        ("google.com", "https://support.google.com/a", "", found),
        (folder, "https://www.blogs.example/acme", "", found),
        (folder, "https://blogs.example/acme/post?a=1", "", found),
        (folder, "https://blogs.example/acme-fans/", "", missed),
        (folder, "https://blogs.example/", "", missed),
        (folder, "https://rival.blogs.example/acme/", "", missed),
        (folder, GOTO, "https://blogs.example › acme › post", found),
        (folder, GOTO, "https://blogs.example › rival", missed),
        (folder, GOTO, "https://blogs.example › ... › acme", unread),
        (folder, GOTO, "https://blogs.example › Acme Tea", unread),
        (folder, GOTO, "blogs.example", unread),
        ("/link host example.com", GOTO, "example.com", found),
        ("/link contains example.com", GOTO, "https://example.com › shop", found),
        ("/link contains goto", GOTO, "https://rival.test", missed),
        ("/link contains example.com/shop", GOTO, "https://example.com › shop", found),
        ("/link is https://example.com/shop/tea", GOTO, "https://example.com › shop", unread),
        ("/link is https://example.com/shop/tea", GOTO, "https://rival.test › shop", missed),
        ("/displayed_link is new", GOTO, "new", found),
    ] {
        let hits = [others(2), vec![json!({"link": link, "displayed_link": shown})]].concat();
        let check = Check::new("serpapi", json!({}), sought, Some("1")).unwrap();
        let step = check.step(&json!({"organic_results": hits}), true);
        let seen = match (&step.stopped, step.unread) {
            (Some(Stopped::Found { at: 3, value }), Some(0)) if !value.contains("/goto") => found,
            (Some(Stopped::Pages), Some(0)) => missed,
            (Some(Stopped::Pages), Some(1)) => unread,
            _ => panic!("{sought} in {link} {shown}: {step:?}"),
        };
        assert_eq!(seen, verdict, "{sought} in {link} {shown}");
    }
}

#[test]
fn a_page_that_shows_nothing_says_what_it_has() {
    let mostly_hidden = [others(1), vec![json!({"link": GOTO}); 2]].concat();
    for (sought, body, named) in [
        ("example.com", json!({"organic_results": mostly_hidden}), "2 of its 3 hits"),
        (
            "/url host example.com",
            json!({"organic_results": others(3)}),
            "no item has /url. The first has /link",
        ),
        (
            "example.com",
            json!({"local_results": others(3)}),
            "no list at /organic_results. It has /local_results",
        ),
    ] {
        let why = why_unreadable(serpapi(sought).step(&body, true));
        assert!(why.contains(named), "{why}");
    }
    let part = json!({"organic_results": others(3)});
    assert!(why_unreadable(serpapi("example.com").step(&part, false)).contains("only part"));
    assert!(matches!(serpapi("site1.test").step(&part, false).stopped, Some(Stopped::Found { at: 2, .. })));
}

#[test]
fn each_vendors_no_results_is_an_empty_page() {
    for (profile, body) in [
        ("serpbase", json!({"status": 0, "credits_charged": 1})),
        ("serper", json!({"credits": 1})),
        ("serper", json!({"organic": []})),
        ("serpapi", json!({"error": "Google hasn't returned any results for this query."})),
        ("dataforseo", json!({"tasks": [{"status_code": 40102, "result": [{"items": null}]}]})),
        ("firecrawl", json!({"success": true, "data": {"web": []}})),
    ] {
        let payload = json!({"q": "a", "keyword": "a", "query": "a", "location_code": 2840});
        let check = Check::new(profile, payload, "example.com", None).unwrap();
        let step = check.step(&body, true);
        assert_eq!((step.doubt, step.stopped), (Some(Doubt::Empty), Some(Stopped::End)), "{profile}");
        assert!(check.catalog.find(&check.endpoint).unwrap().is_an_empty_page(body.to_string().as_bytes()));
    }
}

#[test]
fn pages_of_another_size_neither_overlap_nor_leave_a_gap() {
    for (num, count, start) in
        [(20, 19, 20), (100, 97, 100), (100, 9, 10), (5, 5, 5), (5, 10, 10), (10, 8, 10)]
    {
        let check = Check::new("serpapi", json!({"num": num.to_string()}), "example.com", None).unwrap();
        let next = check.next(&json!({"organic_results": others(count)}));
        assert_eq!(serde_json::from_str::<Value>(&next.payload).unwrap()["start"], start, "{count} of {num}");
    }
}

#[test]
fn the_same_links_again_are_the_end_whatever_else_differs() {
    let page = |number: u32| {
        let hidden = json!({"link": format!("{GOTO}{number}"), "displayed_link": "b.test", "title": "B"});
        json!({"organic_results": [{"link": "https://a.test/", "position": number, "title": number}, hidden]})
    };
    let step = serpapi("example.com").next(&page(1)).step(&page(2), true);
    assert_eq!((step.stopped, step.doubt), (Some(Stopped::End), None));
}

#[test]
fn all_the_depth_is_asked_for_at_once_and_adverts_do_not_count() {
    let ask = |more: Value, pages| {
        let mut payload = json!({"keyword": "tea", "location_code": 2840});
        payload.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Check::new("dataforseo", payload, "example.com", pages)
    };
    let check = ask(json!({}), Some("3")).unwrap();
    let quote = Quote::of(&check.catalog, LIVE, &check.payload, Some(&check.chain)).unwrap();
    assert_eq!((quote.price.to_string(), quote.is_bounded), ("0.006".into(), false));
    assert!(ask(json!({}), None).unwrap().payload.contains(r#""depth":100"#));
    assert!(ask(json!({"depth": 50}), None).unwrap().payload.contains(r#""depth":50"#));
    assert!(ask(json!({"depth": 50}), Some("3")).unwrap_err().contains("keep one"));
    assert!(ask(json!({}), Some("21")).unwrap_err().contains("at most 20 pages"));

    let reply = |items: Value| json!({"tasks": [{"status_code": 20000, "result": [{"items": items}]}]});
    let advert = json!({"type": "paid", "url": "https://example.com/ad"});
    let (rival, own) = (
        json!({"type": "organic", "url": "https://a.test/"}),
        json!({"type": "organic", "url": GOTO, "domain": "example.com"}),
    );
    let stopped = |items| check.step(&reply(items), true).stopped;
    assert_eq!(
        stopped(json!([advert, rival, own])),
        Some(Stopped::Found { at: 2, value: "example.com".into() })
    );
    assert_eq!(stopped(json!([advert, rival])), Some(Stopped::Pages));
    assert!(
        why_unreadable(check.step(&reply(json!([{"kind": "organic"}])), true)).contains("no item has /type")
    );
}

#[test]
fn a_search_that_could_not_be_counted_is_refused() {
    for (profile, payload, sought, named) in [
        ("serper", json!({"page": 3}), "example.com", "`page` is 3"),
        ("serper", json!({"page": 0}), "/link host example.com", "`page` is 0"),
        ("serpapi", json!({"start": "10"}), "example.com", "`start` is"),
        ("serpapi", json!({}), "social.example/profile?id=7", "has a query"),
        ("serpapi", json!({}), "Acme Ltd", "not a domain"),
    ] {
        assert!(Check::new(profile, payload, sought, None).unwrap_err().contains(named), "{named}");
    }
    assert!(Check::new("serpapi", json!({"start": 0}), "example.com", None).is_ok());
}

#[test]
fn every_built_in_search_has_hits_and_a_price_list_inherits_them() {
    for name in Profile::BUILTIN {
        let profile = Profile::builtin(name).unwrap();
        let catalog = &profile.catalog;
        assert!(
            catalog.iter().all(|(_, entry)| entry.paging.as_ref().is_none() || entry.hits.is_some()),
            "{name}"
        );
        assert_eq!(&Catalog::parse(&catalog.to_yaml()).unwrap(), catalog);
    }
    let inherited = |entry: &str| {
        let mut own = Catalog::parse(&format!("search: {entry}")).unwrap();
        own.inherit(&Profile::builtin("serpapi").unwrap().catalog);
        own.find("search").unwrap().hits.is_some()
    };
    assert!(inherited("2") && inherited("{price: 2, paging: {field: start, items: /organic_results}}"));
    assert!(!inherited("{price: 2, paging: {field: start, items: /local_results}}"));
}
