//! Start the sandbox, read its books, and change it while it runs.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use axum::serve::ListenerExt;
use creditfleet_model::Credits;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::provider::Provider;
use crate::{Books, Call, Canned, Options, http};

/// Clones share one account and one set of books.
#[derive(Clone)]
pub struct Sandbox(Arc<Mutex<Provider>>);

impl Sandbox {
    pub fn new(options: Options) -> Self {
        Self(Arc::new(Mutex::new(Provider::new(options))))
    }

    /// Serves until `shutdown`, which answers the open calls at once. It may be run again after that.
    pub async fn run(self, listener: TcpListener, shutdown: CancellationToken) -> io::Result<()> {
        // Setting the option fails only on a connection that is gone already.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let routes = http::routes(self, shutdown.clone());
        axum::serve(listener, routes).with_graceful_shutdown(shutdown.cancelled_owned()).await
    }

    pub fn books(&self) -> Books {
        self.provider().books(Instant::now())
    }

    /// Adds permanent credits.
    pub fn top_up(&self, credits: Credits) {
        self.provider().wallet.top_up(credits);
    }

    pub fn set_balance(&self, permanent: Credits) {
        self.provider().wallet.set_permanent(permanent, Instant::now());
    }

    /// An endpoint that had no price begins to exist.
    pub fn set_price(&self, endpoint: &str, price: Credits) {
        self.provider().prices.insert(endpoint.into(), price);
    }

    pub fn set_credit_limit(&self, limit: Option<f64>) {
        self.provider().options.credit_limit = limit;
    }

    /// `hook` sees each call first, but no balance read. A reply that it returns is sent instead, and
    /// nothing is billed. It replaces the hook before it, and may use this sandbox's other methods.
    pub fn intercept(&self, hook: impl Fn(&Call) -> Option<Canned> + Send + Sync + 'static) {
        self.provider().hook = Some(Arc::new(hook));
    }

    pub(crate) fn provider(&self) -> MutexGuard<'_, Provider> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
