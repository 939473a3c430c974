//! A Postgres URL, with its TLS options.

use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Error;

/// How long a server may stay silent at the TCP level before it counts as gone.
const SILENCE: Duration = Duration::from_secs(15);

pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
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
            (Some("disable"), _) | (None | Some("allow" | "prefer"), None) => {
                (SslMode::Disable, RootCertStore::empty())
            }
            (None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full"), _) => {
                (SslMode::Require, trusted(authority)?)
            }
            _ => return Err(Error::fatal("`sslmode` in `database` must be disable, require or verify-full")),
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

        #[allow(deprecated, reason = "the rest of creditfleet uses ring too")]
        let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().map_err(Error::fatal)?;
        Ok(Self {
            config,
            connect_timeout,
            tls: MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth()),
        })
    }
}

/// Stands in for the driver's message, which may quote part of a password.
fn malformed() -> Error {
    Error::fatal(
        "`database` is not a Postgres URL such as postgres://user:password@host:5432/name: \
         check its port and options, and percent-encode any @ or % in the password",
    )
}

/// The authorities in a PEM file, or else the system's.
fn trusted(file: Option<&str>) -> Result<RootCertStore, Error> {
    let certificates = match file {
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| Error::fatal(format!("cannot read `sslrootcert` {file}: {error}")))?,
    };
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates) {
        (0, _) => Err(Error::fatal("no authority to trust for Postgres: set `sslrootcert` to a PEM file")),
        _ => Ok(roots),
    }
}
