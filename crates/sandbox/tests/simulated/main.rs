//! The sandbox, over HTTP.

mod billing;
mod calls;
mod flags;
mod limits;
mod services;

use creditfleet_sandbox::{Options, Sandbox};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

#[derive(clap::Parser)]
struct Flags {
    #[command(flatten)]
    options: Options,
}

fn options(flags: &str) -> Result<Options, clap::Error> {
    let words = ["sandbox"].into_iter().chain(flags.split_whitespace());
    <Flags as clap::Parser>::try_parse_from(words).map(|flags| flags.options)
}

struct Running {
    sandbox: Sandbox,
    url: String,
    http: reqwest::Client,
    shutdown: CancellationToken,
    server: JoinHandle<std::io::Result<()>>,
}

async fn start(flags: &str) -> Running {
    let (sandbox, shutdown) = (Sandbox::new(options(flags).unwrap()), CancellationToken::new());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = tokio::spawn(sandbox.clone().run(listener, shutdown.clone()));
    Running { sandbox, url, http: creditfleet_client::plain_http().build().unwrap(), shutdown, server }
}

impl Running {
    fn request(&self, path: &str, body: Value) -> reqwest::RequestBuilder {
        self.http.post(format!("{}/{path}", self.url)).header("X-API-Key", "key").json(&body)
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        self.request(path, body).send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
    }

    async fn get(&self, path: &str) -> Value {
        let request = self.http.get(format!("{}/{path}", self.url)).header("X-API-Key", "key");
        request.send().await.unwrap().json().await.unwrap()
    }

    async fn search(&self, q: &str) -> Value {
        self.post("google/search", json!({"q": q})).await
    }

    async fn batch(&self, items: u32) -> Value {
        self.post("google/search/batch", (0..items).map(|n| json!({"q": n.to_string()})).collect()).await
    }
}
