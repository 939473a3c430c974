//! `gateway`: the process that programs call in place of the provider.

use std::net::SocketAddr;

use anyhow::{Context as _, Result};
use clap::Subcommand;
use creditfleet_config::Source;
use creditfleet_gateway::Gateway;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;

use super::keys;
use super::serve::await_ledger_alone;
use crate::context::Context;
use crate::exit::Exit;
use crate::{logging, signals};

#[derive(Subcommand)]
pub enum Command {
    /// Take calls in the provider's own shape over HTTP, and pass them through the fleet
    #[command(after_help = "Example:\n  CREDITFLEET_REDIS=redis://127.0.0.1 creditfleet gateway")]
    Gateway {
        /// Listen here, in place of `gateway.listen`
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<SocketAddr>,
    },
    /// Create, list and revoke the keys by which programs use the gateway
    #[command(subcommand, after_help = "Example:\n  creditfleet keys create tracker --tag client=acme")]
    Keys(keys::Command),
}

pub async fn run(source: Source, command: Command) -> Result<Exit> {
    let context = Context::load(source)?;
    match command {
        Command::Gateway { listen } => {
            logging::service(context.config.log);
            serve(listen.unwrap_or(context.config.gateway.listen), context).await
        }
        Command::Keys(command) => {
            logging::foreground(context.config.log);
            context.spare_an_older_fleet().await?;
            keys::run(&context, command).await
        }
    }
}

async fn serve(address: SocketAddr, context: Context) -> Result<Exit> {
    let shutdown = signals::shutdown()?;
    let (store, listener) = (context.shared_store("gateway")?, listen(address)?);
    if let Some(ledger) =
        shutdown.run_until_cancelled(await_ledger_alone(&store, &context.config.database)).await
    {
        let gateway = Gateway { store, ledger: ledger?, config: context.watch() };
        tracing::info!("gateway at http://{}/", listener.local_addr()?);
        creditfleet_gateway::run(listener, gateway, shutdown).await;
    }
    Ok(Exit::Done)
}

/// Each caller takes a file, and many systems allow 1,024 until asked for more.
pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    creditfleet_gateway::listen(address)
        .with_context(|| format!("cannot listen on {address}; set `gateway.listen` to a free address"))
}
