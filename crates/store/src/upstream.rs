//! Where a fleet's calls go, and keeping out the processes whose calls would go elsewhere.

use std::fmt;
use std::time::Duration;

use creditfleet_config::Config;
use creditfleet_model::base_url::{Source, parse_base_url};
use tokio::time::sleep;

use crate::fields::Field;
use crate::{Error, Result, Store};

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// A provider and its base URL, as `HASH ORIGIN PROFILE`. The URL's path may hold a secret, so it is only in the hash.
/// The empty one is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Upstream(String);

impl Upstream {
    pub fn of(config: &Config) -> Self {
        let origin = parse_base_url(&config.base_url).map(|url| url.origin().ascii_serialization());
        let hash = Source::of(&config.base_url).0;
        Self(format!("{hash:016x} {} {}", origin.unwrap_or_default(), config.profile.name))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn provider(&self) -> Option<&str> {
        self.0.splitn(3, ' ').nth(2)
    }

    /// Whether this is known, and is not `ours`.
    pub fn differs_from(&self, ours: &Self) -> bool {
        !self.0.is_empty() && self != ours
    }

    /// Names it so that it can be told from `other`.
    pub fn beside(&self, other: &Self) -> String {
        let reads_alike = self.to_string() == other.to_string();
        format!("{self}{}", if reads_alike { " with another path in its base URL" } else { "" })
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.splitn(3, ' ').collect::<Vec<_>>()[..] {
            [_, origin, provider] => write!(f, "{provider} at {origin}"),
            _ => f.write_str("an unknown provider"),
        }
    }
}

impl Field for Upstream {
    type Sent = String;

    fn received(text: String) -> Self {
        Self(text)
    }

    fn read(text: String) -> Self {
        Self(text)
    }
}

impl Store {
    /// Fails if a coordinator with another upstream leads. One that has been killed keeps its lease for a while, so
    /// this waits to see the lease renewed or run out.
    pub async fn check_upstream(&self, ours: &Upstream) -> Result<()> {
        let mut seen = None;
        loop {
            let state = self.state().await?;
            if !state.has_leader() || !state.upstream.differs_from(ours) {
                return Ok(());
            } else if *seen.get_or_insert(state.leader_until) != state.leader_until {
                return Err(Error::OtherUpstream { ours: ours.clone(), fleets: state.upstream });
            }
            sleep(LOOK_EVERY).await;
        }
    }
}
