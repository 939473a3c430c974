//! A Postgres URL, with its TLS options.

use std::time::Duration;

use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Connection, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;
use crate::Error;

type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;

/// How long a server may stay silent at the TCP level before it counts as gone.
const SILENCE: Duration = Duration::from_secs(15);

pub struct Address {
    config: Config,
    tls: MakeRustlsConnect,
    /// Time to try each host, and then to log in: the driver bounds only the first.
    pub connect_timeout: Duration,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, Error> {
        // As the driver has it, a `?` before the `@` is part of the password.
        let host = url.find('@').unwrap_or(0);
        let (base, query) = url.split_at(url[host..].find('?').map_or(url.len(), |mark| host + mark));
        // The driver would take the rest of such a password for a host's name.
        if base.matches('@').count() > 1 {
            return Err(malformed());
        }
        // It knows neither `sslrootcert` nor the modes that verify.
        let (mut mode, mut authority, mut others) = (None, None, Vec::new());
        for option in query.trim_start_matches('?').split('&') {
            match option.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => authority = Some(value),
                _ => others.push(option),
            }
        }
        let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(|_| malformed())?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(Error::fatal("`database` names no Postgres host"));
        }

        let (mode, roots) = match (mode, authority) {
            (Some("disable"), _) => (SslMode::Disable, None),
            (None | Some("allow" | "prefer"), None) => (SslMode::Prefer, None),
            (Some("no-verify"), None) => (SslMode::Require, None),
            (None | Some("allow" | "prefer" | "no-verify" | "require" | "verify-ca" | "verify-full"), _) => {
                (SslMode::Require, Some(tls::trusted(authority)?))
            }
            _ => {
                return Err(Error::fatal(
                    "`sslmode` in `database` must be disable, prefer, no-verify, require or verify-full",
                ));
            }
        };
        config.ssl_mode(mode).keepalives_idle(SILENCE).keepalives_interval(SILENCE / 3);
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(SILENCE);
        }
        let patience = config.get_connect_timeout().copied().unwrap_or(SILENCE / 3);
        config.connect_timeout(patience);
        let connect_timeout = patience.saturating_mul(config.get_hosts().len() as u32 + 1);
        if config.get_application_name().is_none() {
            config.application_name("creditfleet");
        }

        Ok(Self { config, connect_timeout, tls: tls::connector(roots)? })
    }

    /// As in Postgres's own clients, `prefer` goes on without TLS where the server offers it but then fails or
    /// forbids it.
    pub async fn connect(&self) -> Result<(Client, Connection<Socket, Stream>), tokio_postgres::Error> {
        let blames_tls = |error: &tokio_postgres::Error| {
            let is_forbidden = error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
            is_forbidden || error.to_string().contains("TLS handshake")
        };
        match self.config.connect(self.tls.clone()).await {
            Err(error) if self.config.get_ssl_mode() == SslMode::Prefer && blames_tls(&error) => {
                self.config.clone().ssl_mode(SslMode::Disable).connect(self.tls.clone()).await
            }
            connected => connected,
        }
    }
}

/// Stands in for the driver's message, which may quote part of a password.
fn malformed() -> Error {
    Error::fatal(
        "`database` is not a Postgres URL such as postgres://user:password@host:5432/name: \
         check its port and options, and percent-encode any @ or % in the password",
    )
}
