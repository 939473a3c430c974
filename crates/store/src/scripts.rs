//! Running the Lua scripts, and the errors that they answer with.

use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use redis::{Cmd, RedisError};

use crate::upstream::Upstream;
use crate::wire::{Attachments, Done, Request, packed, requests};
use crate::{Result, Store};

const LOOK_EVERY: Duration = Duration::from_millis(50);

static BUNDLE: LazyLock<String> = LazyLock::new(creditfleet_lua::bundle);
static HASH: LazyLock<String> = LazyLock::new(|| redis::Script::new(&BUNDLE).get_hash().into());

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Redis: {0}")]
    Redis(RedisError),
    #[error("another coordinator leads")]
    Deposed,
    #[error(
        "this fleet's Redis data has format version {0}, which a newer creditfleet wrote; upgrade this one"
    )]
    NewerFormat(String),
    #[error(
        "an older creditfleet is still running this fleet. Stop its workers and coordinators first, and this one will migrate their data"
    )]
    OldProcesses,
    #[error(
        "this process calls {ours}, but its fleet calls {}. Give it the fleet's `provider` and `base_url` (look at CREDITFLEET_BASE_URL too), or a folder and a fleet of its own. To move the fleet, stop its processes and start `coordinator` or `serve` with the new values",
        fleets.beside(ours)
    )]
    OtherUpstream { ours: Upstream, fleets: Upstream },
    #[error("Redis holds {0} that cannot be read")]
    Unreadable(&'static str),
}

impl Error {
    /// Whether trying again cannot help.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::NewerFormat(_) | Self::OtherUpstream { .. })
    }

    /// Whether Redis refused a write because it is at `maxmemory`.
    pub fn is_full(&self) -> bool {
        let refusals = match self {
            Self::Redis(error) => error.clone().into_server_errors(),
            _ => None,
        };
        refusals.is_some_and(|refusals| refusals.iter().any(|(_, refusal)| refusal.code() == "OOM"))
    }
}

impl From<RedisError> for Error {
    fn from(error: RedisError) -> Self {
        match error.code() {
            Some("DEPOSED") => Self::Deposed,
            Some("NEWERFORMAT") => Self::NewerFormat(error.detail().unwrap_or_default().into()),
            _ => Self::Redis(error),
        }
    }
}

requests! {
    "migrate" Migrate {} -> Done;
}

impl Store {
    pub(crate) async fn run<R: Request>(&self, request: &R) -> Result<R::Reply> {
        Ok(self.exchange(request, "", Attachments::default()).await?.0)
    }

    /// Returns the reply and its attachments. Data of an older format is migrated first, unless its processes
    /// are alive. Those that have just been killed look so, but do not call in again.
    pub(crate) async fn exchange<R: Request>(
        &self,
        request: &R,
        leader_token: &str,
        attachments: Attachments<'_>,
    ) -> Result<(R::Reply, Vec<Bytes>)> {
        let cmd = self.command(request, leader_token, attachments);
        let mut heard = None;
        loop {
            let error = match self.evaluate::<R>(&cmd).await {
                Err(Error::Redis(error)) if error.code() == Some("OLDERFORMAT") => match self.migrate().await
                {
                    Err(Error::Redis(error)) => error,
                    migrated => {
                        migrated?;
                        continue;
                    }
                },
                Err(Error::Redis(error)) => error,
                reply => return reply,
            };
            let Some(alive_at) = error.detail().filter(|_| error.code() == Some("OLDPROCESSES")) else {
                return Err(Error::Redis(error));
            };
            if heard.get_or_insert_with(|| alive_at.to_owned()) != alive_at {
                return Err(Error::OldProcesses);
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Any number of processes may do this at once, and one that is killed leaves the rest to the next.
    async fn migrate(&self) -> Result<()> {
        tracing::info!("upgrading the fleet's Redis data to the current format");
        while !self.migrate_one_step().await? {}
        Ok(())
    }

    /// Returns whether the data now has the current format.
    pub async fn migrate_one_step(&self) -> Result<bool> {
        Ok(self.evaluate::<Migrate>(&self.command(&Migrate {}, "", Attachments::default())).await?.0.done)
    }

    fn command<R: Request>(&self, request: &R, leader_token: &str, attachments: Attachments<'_>) -> Cmd {
        let (request, key) = (packed(request), self.keys().state());
        // Replies make a command large, so it is given its room at once.
        let bytes =
            attachments.0.iter().map(|attachment| attachment.len()).sum::<usize>() + request.len() + 512;
        let mut cmd = Cmd::with_capacity(attachments.0.len() + 7, bytes);
        cmd.arg(("EVALSHA", &*HASH, 1, key, R::SCRIPT, request, leader_token));
        for attachment in attachments.0 {
            cmd.arg(attachment);
        }
        cmd
    }

    async fn evaluate<R: Request>(&self, cmd: &Cmd) -> Result<(R::Reply, Vec<Bytes>)> {
        let (named, attached): (Bytes, _) = match self.link().query(cmd).await {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                let mut load = redis::cmd("SCRIPT");
                load.arg(("LOAD", &*BUNDLE));
                self.link().query_at::<()>(&self.keys().state(), &load).await?;
                self.link().query(cmd).await?
            }
            reply => reply?,
        };
        Ok((unpacked(&named, "a script's reply")?, attached))
    }
}

/// Reads what a script has packed. `what` names it in the error.
pub(crate) fn unpacked<'a, T: serde::Deserialize<'a>>(bytes: &'a [u8], what: &'static str) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|cause| unreadable(what, &cause))
}

pub(crate) fn unreadable(what: &'static str, cause: &dyn std::error::Error) -> Error {
    tracing::error!("{what} cannot be read: {cause}");
    Error::Unreadable(what)
}
