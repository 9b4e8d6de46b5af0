//! TLS, for the server's own address and for the requests that it makes.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::{Error, Result};

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, and is much simpler to build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Both are PEM. No error quotes them, since they may have been swapped.
pub(crate) fn server_config(certificates: &[u8], key: &[u8]) -> Result<Arc<ServerConfig>> {
    let chain =
        CertificateDer::pem_slice_iter(certificates).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if chain.is_empty() {
        return Err(Error::settings("the TLS certificate is not valid; give PEM that has BEGIN CERTIFICATE"));
    }
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
        Error::settings("the TLS key is not valid; give PEM that has BEGIN PRIVATE KEY, without a password")
    })?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            Error::settings(format!(
                "the TLS key cannot be used ({error}); give that of the first certificate"
            ))
        })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

/// Loading the system's roots is slow, and fails where there are none, so plain HTTP goes without.
pub(crate) fn client_config(needs_roots: bool) -> Result<ClientConfig, String> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.and_then(|builder| match needs_roots {
        true => builder.with_platform_verifier(),
        false => Ok(builder.with_root_certificates(RootCertStore::empty())),
    });
    let remedy = "install the system's CA certificates, or set SSL_CERT_FILE";
    Ok(builder.map_err(|why| format!("cannot set up TLS ({why}); {remedy}"))?.with_no_client_auth())
}

/// An error with its causes, since that of a request says little by itself.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
