//! TLS to Postgres, with or without a check of who answers.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Error;

/// Without `roots`, any certificate is taken.
pub fn connector(roots: Option<RootCertStore>) -> Result<MakeRustlsConnect, Error> {
    #[allow(deprecated, reason = "the rest of creditfleet uses ring too")]
    let provider = rustls::crypto::ring::default_provider();
    let anyone = Arc::new(Anyone(provider.signature_verification_algorithms));
    let tls = ClientConfig::builder_with_provider(provider.into());
    let tls = tls.with_safe_default_protocol_versions().map_err(Error::fatal)?;
    let tls = match roots {
        Some(roots) => tls.with_root_certificates(roots),
        None => tls.dangerous().with_custom_certificate_verifier(anyone),
    };
    Ok(MakeRustlsConnect::new(tls.with_no_client_auth()))
}

/// The authorities in a PEM file, or else the system's.
pub fn trusted(file: Option<&str>) -> Result<RootCertStore, Error> {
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

/// The server must still hold its certificate's key, on which SCRAM's channel binding rests.
#[derive(Debug)]
struct Anyone(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
