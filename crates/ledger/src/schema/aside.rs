//! Copying a SQLite ledger aside before it is migrated.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::FORMAT;
use crate::Error;

/// Processes of this release that start together get in each other's way for a moment.
const TRIES: usize = 40;
const PAUSE: Duration = Duration::from_millis(25);

/// Copies a ledger of an older format to `PATH.format-N`. This fails while any other connection is open, since that may
/// be an older process's.
pub async fn copy(path: &str) -> Result<(), Error> {
    let path = Path::new(".").join(path);
    tokio::task::spawn_blocking(move || {
        let is_busy = |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        let patience = ConstantBuilder::new().with_delay(PAUSE).with_jitter().with_max_times(TRIES);
        let shown = path.strip_prefix(".").unwrap_or(&path).display();
        match (|| lock_if_outdated(&path)).retry(patience).when(is_busy).call() {
            Ok(None) => Ok(()),
            Ok(Some((connection, format))) => write(&connection, &path, format).map_err(|cause| {
                Error::fatal(format!(
                    "the ledger {shown} was not migrated, because it could not be copied aside: {cause}"
                ))
            }),
            Err(error) if is_busy(&error) => Err(Error::passing(format!(
                "the ledger {shown} has an older format, and another process has it open. Stop the older \
                 creditfleet's processes first, and this one will migrate it"
            ))),
            Err(error) => Err(Error::fatal(format!("SQLite ledger {shown}: {error}"))),
        }
    })
    .await
    .map_err(Error::passing)?
}

/// The only connection to the ledger, and its format, unless it has been migrated meanwhile.
fn lock_if_outdated(path: &Path) -> rusqlite::Result<Option<(Connection, u64)>> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(Duration::ZERO)?;
    let format = connection.query_row("SELECT format FROM ledger", [], |row| row.get::<_, u32>(0))?.into();
    if format >= FORMAT {
        return Ok(None);
    }
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")?;
    Ok(Some((connection, format)))
}

/// The copy gets its name only once it is whole. Like the ledger, it is for its user alone.
fn write(connection: &Connection, path: &Path, format: u64) -> io::Result<()> {
    let beside = |ending: &str| PathBuf::from(format!("{}.format-{format}{ending}", path.display()));
    let partial = beside(".partial");
    File::options().write(true).create(true).truncate(true).mode(0o600).open(&partial)?;
    if let Err(error) = connection.execute("VACUUM INTO ?", [partial.to_string_lossy()]) {
        let _ = fs::remove_file(&partial);
        return Err(io::Error::other(error));
    }
    File::open(&partial)?.sync_all()?;
    fs::rename(partial, beside(""))
}
