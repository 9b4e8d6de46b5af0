//! The server's side of TLS.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::{Error, Result};

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, and is much simpler to build")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Both are PEM. No error quotes them, since they may have been swapped.
pub(crate) fn config(certificates: &[u8], key: &[u8]) -> Result<Arc<ServerConfig>> {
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
