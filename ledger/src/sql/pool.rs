//! A few connections, made when they are needed.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Dialect, Row, Session, Target, Value, postgres, sqlite};
use crate::Error;

const READERS: usize = 3;

pub struct Pool {
    target: Target,
    idle: Mutex<Vec<Session>>,
    readers: Semaphore,
    /// Apart from the readers, so that slow reports never hold up a write.
    writer: Semaphore,
}

/// A write in progress. Unless it is finished its connection is closed, which rolls it back.
pub struct Transaction<'a> {
    pub session: Session,
    pool: &'a Pool,
    _turn: SemaphorePermit<'a>,
}

impl Pool {
    pub fn new(url: &str) -> Result<Self, Error> {
        let (readers, writer) = (Semaphore::new(READERS), Semaphore::new(1));
        Ok(Self { target: Target::parse(url)?, idle: Mutex::default(), readers, writer })
    }

    pub fn dialect(&self) -> &'static Dialect {
        match self.target {
            Target::Sqlite(_) => &sqlite::DIALECT,
            Target::Postgres(_) => &postgres::DIALECT,
        }
    }

    /// Whether this is SQLite with no file yet.
    pub fn lacks_file(&self) -> bool {
        matches!(&self.target, Target::Sqlite(path) if matches!(path.try_exists(), Ok(false)))
    }

    /// Makes SQLite's file and its folders if they are missing.
    pub async fn create_file(&self) -> Result<(), Error> {
        if let Target::Sqlite(path) = &self.target {
            let connection = sqlite::Connection::create(path).await?;
            self.idle().push(Session::Sqlite(connection));
        }
        Ok(())
    }

    /// Runs one statement and reads each of its rows.
    pub async fn read<T>(
        &self,
        sql: &str,
        parameters: impl Into<Vec<Value>>,
        read: impl FnMut(Row) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let _turn = self.readers.acquire().await.map_err(Error::passing)?;
        let session = self.session().await?;
        let rows = session.query(sql, parameters).await?;
        self.idle().push(session);
        rows.into_iter().map(read).collect()
    }

    pub async fn begin(&self) -> Result<Transaction<'_>, Error> {
        let turn = self.writer.acquire().await.map_err(Error::passing)?;
        let session = self.session().await?;
        if let Session::Sqlite(connection) = &session {
            connection.limit_log().await?;
        }
        session.script(self.dialect().begin).await?;
        Ok(Transaction { session, pool: self, _turn: turn })
    }

    async fn session(&self) -> Result<Session, Error> {
        let kept = {
            let mut idle = self.idle();
            idle.retain(|session| !matches!(session, Session::Postgres(postgres) if postgres.is_closed()));
            idle.pop()
        };
        Ok(match (kept, &self.target) {
            (Some(session), _) => session,
            (None, Target::Sqlite(path)) => Session::Sqlite(sqlite::Connection::open(path).await?),
            (None, Target::Postgres(address)) => {
                Session::Postgres(postgres::Connection::open(address).await?)
            }
        })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Session>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Transaction<'_> {
    pub async fn commit(self) -> Result<(), Error> {
        self.finish("COMMIT").await
    }

    pub async fn roll_back(self) -> Result<(), Error> {
        self.finish("ROLLBACK").await
    }

    async fn finish(self, how: &str) -> Result<(), Error> {
        self.session.script(how).await?;
        self.pool.idle().push(self.session);
        Ok(())
    }
}
