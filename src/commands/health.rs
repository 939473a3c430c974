//! `health`: whether this host's process is well.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use clap::ValueEnum;

use crate::context::{Context, host_name};
use crate::exit::Exit;
use crate::output::say;

const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, ValueEnum)]
pub enum Role {
    /// The fleet lists a worker of this host that reports no problem
    Worker,
    /// The coordinator at `listen` answers, and reaches Redis
    Coordinator,
    /// The gateway at `gateway.listen` answers, and reaches Redis
    Gateway,
}

pub async fn run(context: &Context, role: Role) -> Result<Exit> {
    let check = async {
        match role {
            Role::Worker => worker(context).await,
            Role::Coordinator => answers(context.config.listen).await,
            Role::Gateway => answers(context.config.gateway.listen).await,
        }
    };
    tokio::time::timeout(PATIENCE, check).await.context("no answer in time")??;
    say("ok");
    Ok(Exit::Done)
}

async fn worker(context: &Context) -> Result<()> {
    let (host, workers) = (host_name(), context.shared_store("health worker")?.workers().await?);
    let ours =
        workers.into_iter().filter(|worker| worker.host == host).min_by_key(|worker| worker.problem.len());
    let problem = ours.with_context(|| format!("the fleet lists no worker on {host}"))?.problem;
    ensure!(problem.is_empty(), "{problem}");
    Ok(())
}

async fn answers(mut address: SocketAddr) -> Result<()> {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    let http = creditfleet_client::plain_http().no_proxy().build()?;
    http.get(format!("http://{address}/healthz")).send().await?.error_for_status()?;
    Ok(())
}
