//! Opening a ledger: its tables, id, format and owner.

mod aside;
mod owner;

use std::sync::Arc;

use crate::sql::{Pool, Row, values};
use crate::{Error, Ledger};

/// A ledger's format is the number of these that it has been through. Released ones never change.
const MIGRATIONS: [&str; 3] = [
    include_str!("../migrations/1.sql"),
    include_str!("../migrations/2.sql"),
    include_str!("../migrations/3.sql"),
];
const FORMAT: u64 = MIGRATIONS.len() as u64;

const IDENTIFY: &str = "SELECT format, id FROM ledger";

impl Ledger {
    /// Opens the ledger at a `sqlite://` or `postgres://` URL, creating or migrating it as needed.
    pub async fn open(database: &str) -> Result<Ledger, Error> {
        let pool = Pool::new(database)?;
        pool.create_file().await?;
        let found = find(&pool).await?;
        up_to_date(database, pool, found).await
    }

    /// Opens the ledger only if it has been created.
    pub async fn open_existing(database: &str) -> Result<Option<Ledger>, Error> {
        let pool = Pool::new(database)?;
        if pool.lacks_file() {
            return Ok(None);
        }
        match find(&pool).await? {
            None => Ok(None),
            found => up_to_date(database, pool, found).await.map(Some),
        }
    }

    /// Whether opening the ledger would migrate it from an older format.
    pub async fn is_outdated(database: &str) -> Result<bool, Error> {
        let pool = Pool::new(database)?;
        Ok(!pool.lacks_file() && find(&pool).await?.is_some_and(|found| found.format < FORMAT))
    }
}

pub struct Identity {
    format: u64,
    pub id: String,
}

impl Identity {
    /// Reads `format` and `id`, and refuses a format that this program does not know.
    pub fn read(row: &mut Row) -> Result<Self, Error> {
        match row.get("format")? {
            format @ ..=FORMAT => Ok(Self { format, id: row.get("id")? }),
            format => Err(Error::fatal(format!(
                "the ledger has format {format}, which is newer than the format {FORMAT} that this \
                 creditfleet knows: upgrade creditfleet"
            ))),
        }
    }
}

async fn find(pool: &Pool) -> Result<Option<Identity>, Error> {
    if pool.read(pool.dialect().find_ledger, [], Ok).await?.is_empty() {
        return Ok(None);
    }
    Ok(pool.read(IDENTIFY, [], |mut row| Identity::read(&mut row)).await?.pop())
}

async fn up_to_date(database: &str, mut pool: Pool, found: Option<Identity>) -> Result<Ledger, Error> {
    let id = match (found, database.strip_prefix("sqlite://")) {
        (Some(Identity { format: FORMAT, id }), _) => id,
        (Some(_), Some(path)) => {
            // A new pool has no connection that would be in the copy's way.
            pool = Pool::new(database)?;
            aside::copy(path).await?;
            migrate(&pool).await?
        }
        _ => migrate(&pool).await?,
    };
    Ok(Ledger { pool: Arc::new(pool), id: id.into() })
}

/// Gives the ledger's id. It looks again under the lock, because another process may have been quicker.
async fn migrate(pool: &Pool) -> Result<String, Error> {
    let (dialect, transaction) = (pool.dialect(), pool.begin().await?);
    let session = &transaction.session;
    session.script(dialect.lock_schema).await?;
    let found = match session.query(dialect.find_ledger, []).await?.is_empty() {
        true => None,
        false => session.query(IDENTIFY, []).await?.first_mut().map(Identity::read).transpose()?,
    };
    let Identity { format, id } =
        found.unwrap_or_else(|| Identity { format: 0, id: uuid::Uuid::new_v4().to_string() });

    for (migration, own) in MIGRATIONS.iter().zip(dialect.own_migrations).skip(format as usize) {
        let spelled =
            dialect.types.iter().fold(migration.to_string(), |sql, (word, to)| sql.replace(word, to));
        session.script(&(spelled + own)).await?;
    }
    let stamp = match format {
        0 => "INSERT INTO ledger (id, format, last_seq) VALUES ($1, $2, 0)",
        _ => "UPDATE ledger SET format = $2 WHERE id = $1",
    };
    session.query(stamp, values![id.clone(), FORMAT]).await?;
    transaction.commit().await?;
    Ok(id)
}
