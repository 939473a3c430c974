//! A connection for each open call, over HTTP/2 as over HTTP/1.
//!
//! Calls that shared an HTTP/2 connection would queue behind the server's limit on streams, at no sign of when they
//! leave, and replies that wait for memory would use up the window that the others need. A reqwest client has only one
//! such connection to a host, so each open call has a client of its own.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::{Client, ClientBuilder};

/// Servers commonly close an idle connection after 5 s. A request that crosses with that close
/// is lost with an unknown charge, so we close first.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);
/// How much of an HTTP/2 reply may come before it is read. It allows 5 MB a second from a server 100 ms away.
const UNREAD_BYTES: u32 = 512 << 10;

pub struct Connections {
    config: Box<dyn Fn() -> ClientBuilder + Send + Sync>,
    /// The last to come back is the first to go out, since its connection is the likeliest to be open.
    idle: Mutex<Vec<Client>>,
}

impl Connections {
    /// Fails if no client can be built with these settings.
    pub fn new(config: impl Fn() -> ClientBuilder + Send + Sync + 'static) -> reqwest::Result<Self> {
        let connections = Self { config: Box::new(config), idle: Mutex::default() };
        connections.give_back(connections.take()?);
        Ok(connections)
    }

    pub fn take(&self) -> reqwest::Result<Client> {
        if let Some(client) = self.idle().pop() {
            return Ok(client);
        }
        (self.config)()
            .pool_idle_timeout(IDLE_CONNECTION)
            .http2_initial_stream_window_size(UNREAD_BYTES)
            .build()
    }

    /// For a client whose exchange came to its end. Any other is dropped, and its connection with it.
    pub fn give_back(&self, client: Client) {
        self.idle().push(client);
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Client>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
