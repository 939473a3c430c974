use creditfleet_model::Credits;
use creditfleet_model::chain::{Asked, Chain};

use super::*;
use crate::catalog::Catalog;
use crate::quote::Quote;

const CATALOG: &str = "
search: { price: 1, paging: { field: page, items: /organic } }
offsets: { price: 1, paging: { field: start, first: 0, step: 10, items: /organic } }
reviews: { price: 2, paging: { field: token, cursor: /next, items: /organic } }
detail: { price: 3, requires: [id] }
scrape: { price: 1, cases: [{ when: { proxy: true }, price: 25 }], per: { field: depth } }
";

struct Task {
    id: String,
    endpoint: String,
    payload: String,
    chain: Chain,
}

impl Task {
    fn new(endpoint: &str, payload: &str, [pages, until, then]: [&str; 3]) -> Result<Self, String> {
        let [pages, until, then] = [pages, until, then].map(|text| (!text.is_empty()).then_some(text));
        let tags = r#"{"domain":"https://www.Example.com/","odd":"{tag.domain}"}"#;
        let (catalog, mut payload) = (Catalog::parse(CATALOG).unwrap(), payload.to_owned());
        let asked = Asked::parse([pages, until, None, then])?;
        let chain = catalog.find(endpoint)?.begin(asked, &mut payload, Some(tags))?.unwrap();
        let task = Self { id: "t".into(), endpoint: endpoint.into(), payload, chain };
        task.quote().map(|_| task)
    }

    fn quote(&self) -> Result<Quote, String> {
        assert_eq!(Chain::from_json(&self.chain.to_json()).unwrap(), self.chain);
        Quote::of(&Catalog::parse(CATALOG).unwrap(), &self.endpoint, &self.payload, Some(&self.chain))
    }

    fn answer(&self, body: &str) -> (Option<Stopped>, Vec<Self>) {
        let (Self { id, endpoint, payload, chain }, quote) = (self, self.quote().unwrap());
        let step = Link { id, endpoint, payload, chain, guide: &quote.guide.unwrap() }.step(body, true);
        assert!(step.sequels.iter().map(|sequel| sequel.most).sum::<Option<Credits>>() <= quote.later);
        let task = |Sequel { id, endpoint, payload, chain, .. }| Self { id, endpoint, payload, chain };
        (step.stopped, step.sequels.into_iter().map(task).collect())
    }
}

fn page(links: &[&str], next: &str) -> String {
    let items: Vec<_> = links.iter().map(|link| serde_json::json!({ "link": link })).collect();
    serde_json::json!({ "organic": items, "next": next }).to_string()
}

#[test]
fn pages_go_on_from_the_task_as_written() {
    for (endpoint, first, second) in [
        ("search", r#"{"q":12345678901234567890123}"#, r#"{"q":12345678901234567890123,"page":2}"#),
        ("search", r#"{"page":"4"}"#, r#"{"page":"5"}"#),
        ("offsets", "{}", r#"{"start":10}"#),
        ("reviews", "{}", r#"{"token":"a\"b"}"#),
    ] {
        let (_, next) = Task::new(endpoint, first, ["2", "", ""]).unwrap().answer(&page(&["x"], "a\"b"));
        assert_eq!((&next[0].payload[..], next[0].chain.parent.as_deref()), (second, Some("t")));
        assert_eq!(next[0].answer(&page(&["y"], "c")).0, Some(Stopped::Pages));
    }
}

#[test]
fn the_position_counts_through_the_pages() {
    let first = Task::new("search", "{}", ["5", "/link host {tag.domain}", ""]).unwrap();
    let (_, next) = first.answer(&page(&["https://notexample.com/?u=https://example.com", "a.test"], ""));
    let (stopped, after) =
        next[0].answer(&page(&["example.com.evil.test", "HTTP://Shop.example.com./x"], ""));
    assert_eq!(stopped, Some(Stopped::Found { at: 4, value: "HTTP://Shop.example.com./x".into() }));
    assert!(after.is_empty());
}

#[test]
fn each_operator_finds_what_it_should() {
    for (until, link, is_found) in [
        ("/link is ÉCOLE", "école", true),
        ("/link is cole", "école", false),
        ("/link contains green Tea", "Green tea leaves", true),
        ("/link host münchen.de", "https://www.xn--mnchen-3ya.de/", true),
        ("/link host example.com", "https://example.com@evil.test/", false),
        ("/link host example.com", "/example.com", false),
        ("/link is {tag.odd}", "{tag.domain}", true),
        ("/link contains {payload.q}", "tea", true),
    ] {
        let (stopped, _) =
            Task::new("search", r#"{"q":"TEA"}"#, ["", until, ""]).unwrap().answer(&page(&[link], ""));
        assert_eq!(matches!(stopped, Some(Stopped::Found { .. })), is_found, "{until}");
    }
}

#[test]
fn pages_end_when_the_provider_has_no_more() {
    let (_, second) = Task::new("reviews", "{}", ["9", "", ""]).unwrap().answer(&page(&["1"], "a"));
    let (_, third) = second[0].answer(&page(&["2"], "b"));
    for last in [page(&[], "c"), page(&["3"], ""), page(&["3"], "a"), page(&["3"], "b"), page(&["2"], "c")] {
        let (stopped, after) = third[0].answer(&last);
        assert_eq!((stopped, after.len()), (Some(Stopped::End), 0), "{last}");
    }
}

#[test]
fn a_child_keeps_types_and_its_items_text_stays_text() {
    let then = r#"{"endpoint":"detail","limit":3,"payload":{"id":"{/id}","q":["{x} {/name}"],"n":1.10}}"#;
    let body = r#"{"organic":[{"id":12345678901234567890123,"name":"\",\"{/id}"},{"name":"b"},{"id":"c","name":7},{}]}"#;
    let (stopped, children) = Task::new("search", "{}", ["", "", then]).unwrap().answer(body);
    assert_eq!((stopped, children.len()), (None, 3));
    assert_eq!(children[0].payload, r#"{"id":12345678901234567890123,"q":["{x} \",\"{/id}"],"n":1.10}"#);
    assert!(children[1].quote().unwrap_err().contains("nothing at /id"));
    assert_eq!(children[2].payload, r#"{"id":"c","q":["{x} 7"],"n":1.10}"#);
    assert_ne!(children[0].id, children[2].id);
}

#[test]
fn the_worst_case_counts_every_page_and_child() {
    let later = |then: &str| Task::new("search", "{}", ["3", "", then]).unwrap().quote().unwrap().later;
    let scrape = |payload| format!(r#"{{"endpoint":"scrape","limit":2,"payload":{payload}}}"#);
    assert_eq!(later(""), Some(Credits::whole(2)));
    assert_eq!(later(&scrape(r#"{"url":"{/link}"}"#)), Some(Credits::whole(2 + 3 * 2)));
    assert_eq!(later(&scrape(r#"{"proxy":"{/proxy}"}"#)), Some(Credits::whole(2 + 3 * 2 * 25)));
    assert_eq!(later(&scrape(r#"{"depth":"{/depth}"}"#)), None);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let nested = |depth| {
        let level = r#"{"endpoint":"search","payload":{},"then":"#;
        format!("{}null{}", level.repeat(depth), "}".repeat(depth))
    };
    assert!(Task::new("search", "{}", ["", "", &nested(3)]).is_ok());
    for (endpoint, asked, named) in [
        ("search", ["1001", "", ""], "1 to 1000"),
        ("search", ["2", "/link host", ""], "POINTER OP VALUE"),
        ("search", ["2", "link host a.test", ""], "not a JSON pointer"),
        ("search", ["2", "/link hots a.test", ""], "did you mean `host`"),
        ("search", ["2", "/link host {tag.site}", ""], "the tag `site`"),
        ("search", ["2", "/link host {domain}", ""], "neither {tag.NAME}"),
        ("search", ["2", "/link host Acme Ltd", ""], "not a domain"),
        ("scrape", ["2", "", ""], "does not page"),
        ("scrape", ["", "", r#"{"endpoint":"search","payload":{}}"#], "`each` must say"),
        ("search", ["", "", r#"{"endpoint":"detal","payload":{}}"#], "did you mean `detail`"),
        ("search", ["", "", r#"{"endpoint":"detail","payload":{}}"#], "no `id`"),
        ("search", ["", "", r#"{"endpoint":"detail","payload":{"id":"{/id"}}"#], "closing brace"),
        ("search", ["", "", r#"{"endpoint":"search","payload":{},"limit":101}"#], "1 to 100"),
        ("search", ["", "", &nested(4)], "more than 3 deep"),
    ] {
        let said = Task::new(endpoint, "{}", asked).err().unwrap();
        assert!(said.contains(named), "{said}");
    }
}
