//! The keys by which programs use the gateway. Only their hashes are stored.

use std::collections::BTreeMap;

use creditfleet_model::tag::parse_tags;
use creditfleet_model::task::Priority;
use creditfleet_provider::profile::serving::{KEY_PREFIX, key_hash};
use jiff::Timestamp;
use uuid::Uuid;

use crate::sql::{Row, values};
use crate::{Error, Ledger};

const ID_LENGTH: usize = 12;
const IN_FORCE: &str =
    "SELECT hash, name, tags, priority, admin, created_at_ms FROM fleet_keys WHERE revoked_at_ms IS NULL";

/// What a key may do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyTerms {
    pub name: String,
    /// Each of its tasks has these.
    pub tags: BTreeMap<String, String>,
    /// The most urgent that its tasks may be.
    pub priority: Priority,
    pub is_admin: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetKey {
    pub hash: String,
    pub terms: KeyTerms,
    pub created_at: Timestamp,
}

impl FleetKey {
    /// Tells it from every other key, also from a revoked one of the same name. It is no secret.
    pub fn id(&self) -> &str {
        self.hash.get(..ID_LENGTH).unwrap_or(&self.hash)
    }

    pub fn new_task_id(&self) -> String {
        format!("{}-{}", self.id(), Uuid::new_v4().simple())
    }

    /// Whether that is the id of one of its calls.
    pub fn made(&self, task_id: &str) -> bool {
        task_id.split_once('-').is_some_and(|(key, _)| key == self.id())
    }
}

impl Ledger {
    /// Returns the new key, or `None` if a key in force has that name.
    pub async fn create_key(&self, terms: &KeyTerms) -> Result<Option<String>, Error> {
        let secret = format!("{KEY_PREFIX}{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let sql = "INSERT INTO fleet_keys (hash, name, tags, priority, admin, created_at_ms)
            VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING RETURNING hash";
        let tags = serde_json::to_string(&terms.tags).map_err(Error::fatal)?;
        let row = values![
            key_hash(&secret),
            terms.name.clone(),
            tags,
            terms.priority,
            terms.is_admin,
            Timestamp::now()
        ];
        let created = self.pool.write(sql, row).await?;
        Ok((!created.is_empty()).then_some(secret))
    }

    /// Returns whether a key of that name was in force.
    pub async fn revoke_key(&self, name: &str) -> Result<bool, Error> {
        let sql = "UPDATE fleet_keys SET revoked_at_ms = $2 WHERE name = $1 AND revoked_at_ms IS NULL RETURNING hash";
        let revoked = self.pool.write(sql, values![name.to_owned(), Timestamp::now()]).await?;
        Ok(!revoked.is_empty())
    }

    /// The keys in force, by name.
    pub async fn keys(&self) -> Result<Vec<FleetKey>, Error> {
        self.pool.read(&format!("{IN_FORCE} ORDER BY name"), [], read).await
    }

    /// The key that someone has presented, if it is in force.
    pub async fn key(&self, secret: &str) -> Result<Option<FleetKey>, Error> {
        Ok(self.pool.read(&format!("{IN_FORCE} AND hash = $1"), values![key_hash(secret)], read).await?.pop())
    }
}

fn read(mut row: Row) -> Result<FleetKey, Error> {
    let (hash, name) = (row.get("hash")?, row.get("name")?);
    let tags = parse_tags(&row.get::<String>("tags")?).map_err(Error::fatal)?;
    let terms = KeyTerms { name, tags, priority: row.get("priority")?, is_admin: row.get("admin")? };
    Ok(FleetKey { hash, terms, created_at: row.get("created_at_ms")? })
}
