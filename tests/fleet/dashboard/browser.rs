//! Headless Chromium. Screenshots go to target/tmp.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use creditfleet_testkit::{free_port, wait_for};
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use crate::support::{Fleet, Process};

pub struct Browser<'a> {
    fleet: &'a Fleet,
    client: Client,
    _driver: Process,
}

impl<'a> Browser<'a> {
    pub fn open(fleet: &'a Fleet, url: &str) -> Self {
        let port = free_port();
        let _driver = fleet.launch(Command::new("chromedriver").arg(format!("--port={port}")));
        wait_for("chromedriver", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let arguments =
            ["--headless", "--no-sandbox", "--disable-dev-shm-usage", "--disable-background-networking"];
        let options = json!({"goog:chromeOptions": {"args": arguments, "prefs": {"download.default_directory": fleet.path("saved")}}}).as_object().unwrap().clone();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let driver = format!("http://127.0.0.1:{port}");
        let client = fleet.runtime.block_on(builder.capabilities(options).connect(&driver)).unwrap();
        let browser = Self { fleet, client, _driver };
        fleet.runtime.block_on(browser.client.goto(url)).unwrap();
        browser
    }

    pub fn ask(&self, expression: &str) -> Value {
        self.fleet.runtime.block_on(self.client.execute(&format!("return {expression}"), Vec::new())).unwrap()
    }

    #[track_caller]
    pub fn until_shown(&self, id: &str, words: &str) {
        let text = format!("document.getElementById('{id}')?.innerText ?? ''");
        wait_for(&format!("`{words}` in #{id}"), || self.ask(&text).as_str().unwrap().contains(words));
    }

    pub fn follow(&self, link: &str) {
        let click = async || self.client.find(Locator::Css(link)).await?.click().await;
        // The page may be swapped for a fresh copy between finding and clicking.
        wait_for(link, || self.fleet.runtime.block_on(click()).is_ok());
    }

    pub fn type_in(&self, field: &str, text: &str) {
        let typing = async || self.client.find(Locator::Css(field)).await?.send_keys(text).await;
        wait_for(field, || self.fleet.runtime.block_on(typing()).is_ok());
    }

    pub fn confirm(&self, button: &str) {
        self.follow(button);
        wait_for("the question", || self.fleet.runtime.block_on(self.client.accept_alert()).is_ok());
    }

    pub fn go(&self, url: &str) {
        self.fleet.runtime.block_on(self.client.goto(url)).unwrap();
    }

    pub fn sign_in(&self, key: &str) {
        self.type_in("#key", key);
        self.follow("#sign-in button");
    }

    pub fn photograph_both(&self, page: &str) {
        self.photograph(&format!("{page}-narrow.png"), 390, 2400);
        self.photograph(&format!("{page}-wide.png"), 1280, 1400);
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
        let squeezed = "[...document.querySelectorAll('tr:not(:has(td)) th')].filter(th => th.offsetHeight > 80).map(th => th.innerText)";
        assert_eq!(self.ask(squeezed), json!([]), "{name}");
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        let _ = self.fleet.runtime.block_on(self.client.clone().close());
    }
}
