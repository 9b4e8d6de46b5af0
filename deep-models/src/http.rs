//! The HTTP set-up of the model clients, which deep-harness's tools share. It is no part of the public API.

use std::net::IpAddr;
use std::sync::Arc;

use reqwest::{Client, ClientBuilder, Url};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

/// A shorter part of a path, such as `v1` or `openai`, is no key.
const MIN_KEY_BYTES: usize = 8;

/// Loading the system's roots is slow, and fails where there are none, so plain HTTP goes without.
pub fn client_builder(needs_roots: bool) -> Result<ClientBuilder, String> {
    // rustls deprecates ring for lacking post-quantum key exchange; we accept that for the simple build.
    #[allow(deprecated)]
    let ring = rustls::crypto::ring::default_provider();
    let tls = ClientConfig::builder_with_provider(Arc::new(ring))
        .with_safe_default_protocol_versions()
        .and_then(|tls| match needs_roots {
            true => tls.with_platform_verifier(),
            false => Ok(tls.with_root_certificates(RootCertStore::empty())),
        })
        .map_err(|why| {
            format!("cannot set up TLS ({why}); install the system's CA certificates, or set SSL_CERT_FILE")
        })?;
    Ok(Client::builder()
        .tls_backend_preconfigured(tls.with_no_client_auth())
        .user_agent(concat!("deepgraph/", env!("CARGO_PKG_VERSION"))))
}

/// For the one server at `url`. No proxy is used for this machine.
pub fn client_builder_for(url: &Url) -> Result<ClientBuilder, String> {
    let builder = client_builder(url.scheme() == "https")?;
    Ok(if is_loopback(url) { builder.no_proxy() } else { builder })
}

/// What of a URL's path could be a key, as gateways put it there. Nothing tells a key from a name, so each long part
/// counts. One that could be an ordinary word comes with its slash, so that hiding it does not garble a sentence.
pub fn secrets_in_path(url: &Url) -> impl Iterator<Item = String> {
    let long = url.path().split('/').filter(|part| part.len() >= MIN_KEY_BYTES);
    long.map(|part| match part.len() < 16 && part.bytes().all(|byte| byte.is_ascii_lowercase()) {
        true => format!("/{part}"),
        false => part.to_owned(),
    })
}

/// A URL for a message: without its login, its query, and what of its path could be a key.
pub fn shown_url(url: &Url) -> String {
    let path = url
        .path()
        .trim_end_matches('/')
        .split('/')
        .map(|part| if part.len() >= MIN_KEY_BYTES { "[hidden]" } else { part });
    format!("{}{}", url.origin().ascii_serialization(), path.collect::<Vec<_>>().join("/"))
}

/// The host, if it is written as an address. Parsing has made forms such as `0x7f.1` plain.
pub fn literal_address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// `0.0.0.0` counts, since a variable such as `OLLAMA_HOST` often says where the server listens.
pub(crate) fn is_loopback(url: &Url) -> bool {
    let address = literal_address(url).map(|ip| ip.to_canonical());
    url.host_str() == Some("localhost") || address.is_some_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

#[cfg(test)]
mod tests {
    #[test]
    fn this_machine_is_known_by_each_of_its_names() {
        let is_loopback = |host| super::is_loopback(&format!("http://{host}:1").parse().unwrap());
        assert!(
            ["LOCALHOST", "127.0.0.2", "0.0.0.0", "[::1]", "[::]", "[::ffff:127.0.0.1]"]
                .into_iter()
                .all(is_loopback)
        );
        assert!(!["localhost.test", "192.0.2.1"].into_iter().any(is_loopback));
    }
}
