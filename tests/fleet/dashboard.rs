//! The dashboard in headless Chromium. Screenshots go to target/tmp.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use creditfleet_sandbox::{Canned, Options};
use creditfleet_testkit::{Redis, free_port, wait_for};
use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use crate::support::{Fleet, Process, balance};

const HOSTILE: &str = "<img/src=x/onerror=alert(1)>";

struct Browser<'a> {
    fleet: &'a Fleet,
    client: Client,
    _driver: Process,
}

impl<'a> Browser<'a> {
    fn open(fleet: &'a Fleet, url: &str) -> Self {
        let port = free_port();
        let _driver = fleet.launch(Command::new("chromedriver").arg(format!("--port={port}")));
        wait_for("chromedriver", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let arguments =
            ["--headless", "--no-sandbox", "--disable-dev-shm-usage", "--disable-background-networking"];
        let options = json!({"goog:chromeOptions": {"args": arguments}}).as_object().unwrap().clone();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let driver = format!("http://127.0.0.1:{port}");
        let client = fleet.runtime.block_on(builder.capabilities(options).connect(&driver)).unwrap();
        let browser = Self { fleet, client, _driver };
        fleet.runtime.block_on(browser.client.goto(url)).unwrap();
        browser
    }

    fn ask(&self, expression: &str) -> Value {
        self.fleet.runtime.block_on(self.client.execute(&format!("return {expression}"), Vec::new())).unwrap()
    }

    #[track_caller]
    fn until_shown(&self, id: &str, words: &str) {
        let text = format!("document.getElementById('{id}')?.innerText ?? ''");
        wait_for(&format!("`{words}` in #{id}"), || self.ask(&text).as_str().unwrap().contains(words));
    }

    fn photograph(&self, name: &str, width: u32, height: u32) {
        self.fleet.runtime.block_on(self.client.set_window_size(width, height)).unwrap();
        let picture = self.fleet.runtime.block_on(self.client.screenshot()).unwrap();
        std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name), picture).unwrap();
        assert_eq!(
            self.ask("document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{name} scrolls sideways"
        );
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        let _ = self.fleet.runtime.block_on(self.client.clone().close());
    }
}

#[test]
fn the_page_follows_a_fleet_and_shows_hostile_text_as_text() {
    let redis = Redis::start();
    let options = Options { credit_limit: Some(50.0), null_share: 0.1, ..balance(150) };
    let mut fleet = Fleet::against(options, json!({"redis": redis.url(), "dashboard_token": "sesame"}));
    let site = fleet.listen();
    let refusal = json!({"status": 1000, "error": HOSTILE}).to_string();
    fleet.sandbox.intercept(move |call| {
        (call.query() == "ranks 4").then(|| Canned { body: refusal.clone().into(), ..Canned::refusal(1000) })
    });
    let mut processes = fleet.start(2);
    let browser = Browser::open(&fleet, &site.replace("//", "//anyone:sesame@"));
    browser.until_shown("health", "Nothing is wrong");
    browser.until_shown("available", "150");

    fleet.tasks("ranks", 200);
    fleet.cli(&format!("submit ranks.jsonl --job {HOSTILE} --policy degrade --wait"), 4);
    browser.until_shown("jobs", HOSTILE);
    browser.until_shown("jobs", "50 skipped (budget)");
    browser.until_shown("dead", HOSTILE);
    browser.until_shown("spending", "google/search");
    browser.until_shown("windows", "reconciled");
    fleet.cli("pause --reason lunch", 0);
    browser.until_shown("binding", "paused: lunch");
    browser.until_shown("health", "Needs attention");

    assert_eq!(browser.ask("document.images.length"), 0);
    assert_eq!(browser.ask("document.querySelectorAll('#rate path.throttle').length > 0"), true);
    assert_eq!(browser.ask("getComputedStyle(document.querySelector('main')).display"), "grid");
    let outside =
        "performance.getEntriesByType('resource').filter(it => new URL(it.name).origin != location.origin)";
    assert_eq!(browser.ask(outside), json!([]));
    browser.photograph("dashboard-wide.png", 1280, 1400);
    browser.photograph("dashboard-narrow.png", 390, 2400);

    processes.remove(0);
    wait_for("the warning", || browser.ask("document.getElementById('stale').hidden") == false);
}
