//! Whether the server is fit to keep a fleet's books.
//!
//! Everything is read from `INFO`, which hosted services allow where they forbid `CONFIG`.

use redis::{InfoDict, RedisError, RedisResult};

use super::{Link, LinkError};

const OLDEST_MAJOR_VERSION: u32 = 7;

impl Link {
    /// What is known to go wrong on the kind of server that holds `key`, and the settings by which it could lose
    /// data. The settings are left out if the server does not let us look.
    pub async fn warnings(&self, key: &str) -> Vec<String> {
        let info = self.info(key).await.unwrap_or_else(|_| InfoDict::new(""));
        let mut warnings = Vec::from_iter(unfit_kind(&self.describe(), &info).map(String::from));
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

fn unfit_kind(address: &str, info: &InfoDict) -> Option<&'static str> {
    if info.contains_key(&"dragonfly_version") {
        Some(
            "This server is Dragonfly, on which creditfleet is not tested. It refuses the keys that creditfleet's \
             scripts work out as they run, unless it is started with `--default_lua_flags=allow-undeclared-keys`. \
             Use Redis or Valkey if you can.",
        )
    } else if address.contains(".serverless.") && address.contains(".cache.amazonaws.com") {
        Some(
            "This server is ElastiCache Serverless, on which creditfleet is not tested. It takes at most 3,999 \
             arguments in a command, which a large job can pass. Use a node-based ElastiCache cluster.",
        )
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_that_only_resemble_redis_are_named() {
        let kind = |address, info| unfit_kind(address, &InfoDict::new(info)).unwrap_or_default();
        assert!(
            kind("redis://cache", "redis_version:7.4.0\r\ndragonfly_version:df-v1.30.0")
                .contains("Dragonfly")
        );
        assert!(kind("rediss://a-b1.serverless.use1.cache.amazonaws.com:6379", "").contains("3,999"));
        assert_eq!(kind("rediss://a.b1.use1.cache.amazonaws.com:6379", "redis_version:7.1.0"), "");
    }
}
