//! Dropping old bodies.

use jiff::Timestamp;

use crate::sql::{Row, fitting, values};
use crate::{Error, Ledger};

/// Appends wait for an expiry, so one call does only this much.
const MAX_ROWS: u64 = 5000;
const MAX_BYTES: u64 = 64 << 20;

const OLDEST: &str = "FROM bodies WHERE finished_at_ms < $1 ORDER BY finished_at_ms LIMIT $2";

impl Ledger {
    /// Drops some of the bodies of results that finished before then, and says how many. Call it again
    /// until that is 0. With nothing to drop it takes no lock.
    pub async fn expire_bodies(&self, before: Timestamp) -> Result<u64, Error> {
        let sql = format!("SELECT octet_length(body) {OLDEST}");
        let sizes = self.pool.read(&sql, values![before, MAX_ROWS], Row::only).await?;
        let count = fitting(sizes, MAX_BYTES) as u64;
        if count == 0 {
            return Ok(0);
        }
        let sql = format!("DELETE FROM bodies WHERE seq IN (SELECT seq {OLDEST}) RETURNING seq");
        let dropped = self.pool.write(&sql, values![before, count]).await?.len();
        Ok(dropped as u64)
    }
}
