//! A ledger belongs to one fleet.
//!
//! It knows its fleet by the epoch of the Redis data. Data that is new, as after a wipe, is the same fleet's if it has
//! the same name and home. A home is where a Redis is: its address, or the folder of a private one.

use crate::sql::{from_row, key, values};
use crate::{Error, Ledger};

const READ: &str =
    "SELECT fleet, epoch, home, (SELECT count(*) FROM cursors WHERE cursors.epoch = $1) AS written
    FROM ledger WHERE fleet IS NOT NULL";

from_row! {
    struct Owner {
        pub fleet: String,
        pub epoch: String,
        pub home: String,
        /// The epoch that asks has written here, so if it is not the owner's it has been replaced.
        pub has_written: bool = "written",
    }
}

impl Owner {
    /// Its name and home, unless it is the fleet that asks.
    fn if_other(self, fleet: &str, epoch: &str, homes: &[String]) -> Option<String> {
        let is_reborn = !self.has_written && self.fleet == fleet && homes.contains(&self.home);
        (self.epoch != epoch && !is_reborn).then(|| format!("`{}` ({})", self.fleet, self.home))
    }
}

impl Ledger {
    /// Names the owner, if that is another fleet. `homes` are the fleet's home, and any that it may have moved from.
    pub async fn other_owner(
        &self,
        fleet: &str,
        epoch: &str,
        homes: &[String],
    ) -> Result<Option<String>, Error> {
        let owner = self.pool.read(READ, values![key(epoch)], Owner::read).await?.pop();
        Ok(owner.and_then(|owner| owner.if_other(fleet, epoch, homes)))
    }

    /// Makes it this fleet's, or else names the other fleet that owns it. `adopt` takes it from any.
    pub async fn claim(
        &self,
        fleet: &str,
        epoch: &str,
        homes: &[String],
        adopt: bool,
    ) -> Result<Option<String>, Error> {
        let home = homes.first().cloned().unwrap_or_default();
        // Most claims change nothing, and those need not wait for a writer's lock.
        let owner = self.pool.read(READ, values![key(epoch)], Owner::read).await?.pop();
        if owner.is_some_and(|owner| owner.epoch == epoch && owner.home == home) {
            return Ok(None);
        }
        let transaction = self.pool.begin().await?;
        let session = &transaction.session;
        session.script("UPDATE ledger SET last_seq = last_seq").await?;
        let owner = session.query(READ, values![key(epoch)]).await?.pop().map(Owner::read).transpose()?;
        let other = owner.filter(|_| !adopt).and_then(|owner| owner.if_other(fleet, epoch, homes));
        if other.is_none() {
            let sql = "UPDATE ledger SET fleet = $1, epoch = $2, home = $3";
            session.query(sql, values![key(fleet), key(epoch), home]).await?;
        }
        transaction.commit().await?;
        Ok(other)
    }
}
