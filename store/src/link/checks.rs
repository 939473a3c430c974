//! Whether the server is fit to keep a fleet's books.
//!
//! Everything is read from `INFO`, which hosted services allow where they forbid `CONFIG`.

use redis::{InfoDict, RedisError, RedisResult};

use super::{Link, LinkError};

const OLDEST_MAJOR_VERSION: u32 = 7;

impl Link {
    /// The settings by which the primary that holds `key` could lose data, each with what follows.
    /// Empty if the server does not let us look.
    pub async fn warnings(&self, key: &str) -> Vec<String> {
        let Ok(info) = self.info(key).await else { return Vec::new() };
        let mut warnings = Vec::new();
        if let Some(policy) = info.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction") {
            warnings.push(format!(
                "Redis has the eviction policy {policy}: when it is full it deletes keys, so tasks, results \
                 and the record of what was spent can vanish. Set `maxmemory-policy noeviction`."
            ));
        }
        if info.get::<u8>("aof_enabled") == Some(0) {
            warnings.push(
                "Redis has no append-only persistence: a restart loses the tasks and charges since its last \
                 snapshot, and finished calls may be made and paid for again. Set `appendonly yes`."
                    .to_owned(),
            );
        }
        warnings
    }

    /// Fails if the primary that holds `key` is too old or cannot be used. One that hides its
    /// version passes.
    pub async fn check_version(&self, key: &str) -> Result<(), LinkError> {
        let info = match self.info(key).await {
            Ok(info) => info,
            Err(error) if is_forbidden(&error) => return Ok(()),
            Err(cause) => return Err(LinkError::Unusable { address: self.describe(), cause }),
        };
        // Valkey reports the Redis version that it is compatible with.
        let version: String = info.get("redis_version").unwrap_or_default();
        let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        if major.is_some_and(|major| major < OLDEST_MAJOR_VERSION) {
            return Err(LinkError::TooOld { address: self.describe(), version });
        }
        Ok(())
    }

    async fn info(&self, key: &str) -> RedisResult<InfoDict> {
        self.query_at(key, &redis::cmd("INFO")).await
    }
}

/// Whether the command is barred by an ACL, or has been renamed away.
fn is_forbidden(error: &RedisError) -> bool {
    error.code() == Some("NOPERM")
        || error.detail().is_some_and(|detail| detail.starts_with("unknown command"))
}
