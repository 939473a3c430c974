//! `sandbox`: the simulated provider as a process.

use std::net::SocketAddr;

use anyhow::{Context as _, Result};
use clap::Args;
use creditfleet_sandbox::{Options, Sandbox};
use tokio::net::TcpListener;

use crate::exit::Exit;
use crate::output::say;
use crate::signals;

#[derive(Args)]
pub struct Flags {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8900")]
    listen: SocketAddr,
    #[command(flatten)]
    options: Options,
}

pub async fn run(Flags { listen, options }: Flags) -> Result<Exit> {
    let shutdown = signals::shutdown()?;
    let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    let url = format!("http://{}", listener.local_addr()?);
    say(format!("The sandbox is at {url}, and its books at {url}/sandbox/books. To rehearse against it:"));
    say(format!("  export CREDITFLEET_BASE_URL={url} CREDITFLEET_API_KEY=sandbox"));
    Sandbox::new(options).run(listener, shutdown).await?;
    Ok(Exit::Done)
}
