//! What tells this process's fleet and account from others.

use std::fs;
use std::path::Path;

use anyhow::Result;
use creditfleet_coordinator::Identity;
use creditfleet_store::Store;
use creditfleet_store::private::PrivateRedis;
use creditfleet_store::upstream::Upstream;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use super::{Context, host_name};

impl Context {
    pub fn upstream(&self) -> Upstream {
        Upstream::of(&self.config)
    }

    /// A host that only sends jobs need not know the fleet's base URL. If it names one, that must be the fleet's.
    pub async fn upstream_to_submit_to(&self, store: &Store) -> Result<Upstream> {
        let (fleets, profile) = (store.state().await?.upstream, &self.config.profile);
        let names_none = profile.base_url.as_ref() == Some(&self.config.base_url);
        Ok(if names_none && fleets.provider() == Some(&profile.name) { fleets } else { self.upstream() })
    }

    /// Refuses to send work to a running fleet whose calls go elsewhere than this config's.
    pub async fn check_upstream(&self) -> Result<()> {
        if let Some(url) = self.fleet_url() {
            self.open(Some(url)).await?.store.check_upstream(&self.upstream()).await?;
        }
        Ok(())
    }

    pub fn identity(&self, store: &Store) -> Result<Identity> {
        let (upstream, key) = (self.upstream(), self.api_key()?);
        let hash = Sha256::digest([upstream.as_str(), key.expose_secret().trim()].join("\0"));
        // Enough to show a change, and too little to single a key out.
        let account = hash[..4].iter().map(|byte| format!("{byte:02x}")).collect();

        let configured = self.config.redis.as_ref().map(|_| format!("Redis at {}", store.link().describe()));
        // A configured Redis takes the place of the folder's private one, unless that is still in use.
        let is_anothers = configured.is_some() && PrivateRedis::running(&self.data).is_some();
        let private = (!is_anothers).then(|| self.private_home());
        Ok(Identity { account, homes: configured.into_iter().chain(private).collect() })
    }

    fn private_home(&self) -> String {
        let whole = |path: &Path| fs::canonicalize(Path::new(".").join(path)).unwrap_or_else(|_| path.into());
        let folder = whole(self.data.parent().unwrap_or(&self.data));
        let ledger = self.config.database.strip_prefix("sqlite://").map(|path| whole(Path::new(path)));
        // A folder that holds its ledger can be moved with it.
        let is_within =
            |ledger: &Path| ledger.parent().is_some_and(|at| at == folder || at == whole(&self.data));
        match ledger.as_deref().is_some_and(is_within) {
            true => "the private Redis of the ledger's own folder".into(),
            false => format!("the private Redis of {} on {}", folder.display(), host_name()),
        }
    }
}
