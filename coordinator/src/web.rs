//! The dashboard, `/metrics` and `/healthz`. They only read, so a standby serves them too.
//!
//! | Module | Job |
//! | --- | --- |
//! | `access` | who may look |
//! | `dashboard`, `trend` | the page, and its chart of the rate |
//! | `metrics` | the fleet for Prometheus |

mod access;
mod dashboard;
mod metrics;
mod trend;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};
use creditfleet_core::config::Config;
use creditfleet_ledger::Ledger;
use creditfleet_store::Store;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use access::Gate;
use trend::Trend;

/// How long a request waits for Redis or the database.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long a shutdown waits for requests that are under way.
const GRACE: Duration = Duration::from_millis(250);

pub struct Site {
    pub store: Store,
    pub ledger: Ledger,
    pub config: Config,
}

/// Serves until `shutdown`, through any outage of Redis or the database.
pub async fn serve(listener: TcpListener, site: Site, shutdown: CancellationToken) -> io::Result<()> {
    let gate = Gate::new(site.config.dashboard_token.clone(), listener.local_addr()?);
    let (site, trend) = (Arc::new(site), Arc::new(Trend::default()));
    let routes = Router::new()
        .route("/", get(dashboard::page).with_state((site.clone(), trend.clone())))
        .route("/dashboard.css", get(dashboard::style))
        .route("/dashboard.js", get(dashboard::script))
        .route("/metrics", get(metrics::serve))
        .layer(middleware::from_fn_with_state(Arc::new(gate), access::guard))
        .route("/healthz", get(health))
        .with_state(site.clone());
    let grace_is_over = async {
        shutdown.cancelled().await;
        sleep(GRACE).await;
    };
    tokio::select! {
        done = axum::serve(listener, routes).with_graceful_shutdown(shutdown.clone().cancelled_owned()) => done,
        () = grace_is_over => Ok(()),
        never = trend.follow(&site.store) => match never {},
    }
}

async fn health(State(site): State<Arc<Site>>) -> (StatusCode, &'static str) {
    match patiently(site.store.state()).await {
        Ok(_) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n"),
    }
}

/// A reading, or why there is none.
async fn patiently<T, E: ToString>(reading: impl Future<Output = Result<T, E>>) -> Result<T, String> {
    match timeout(PATIENCE, reading).await {
        Ok(done) => done.map_err(|error| error.to_string()),
        Err(_) => Err(format!("no answer within {} s", PATIENCE.as_secs())),
    }
}
