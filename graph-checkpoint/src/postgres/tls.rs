//! TLS, with `sslmode` and the certificate files meaning what they mean to libpq.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt, fs};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::fault::Fault;
use super::url::Url;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// A parameter of the URL, or else its variable, such as `PGSSLMODE`. An empty one counts as unset.
fn setting(url: &Url, name: &str) -> Option<String> {
    let variable = || env::var(format!("PG{}", name.to_ascii_uppercase())).ok();
    url.parameter(name).map(str::to_owned).or_else(variable).filter(|value| !value.is_empty())
}

/// Reads the certificates, and tells the driver whether to insist on TLS.
pub(super) fn configure(url: &Url) -> Result<(SslMode, MakeRustlsConnect), Fault> {
    let roots = setting(url, "sslrootcert");
    let trusts_system = roots.as_deref() == Some("system");
    let mut mode = match setting(url, "sslmode").as_deref() {
        None if trusts_system => Mode::VerifyFull,
        Some("disable") => Mode::Disable,
        None | Some("allow" | "prefer") => Mode::Prefer,
        Some("require") => Mode::Require,
        Some("verify-ca") => Mode::VerifyCa,
        Some("verify-full") => Mode::VerifyFull,
        Some(_) => {
            let remedy = "use disable, prefer, require, verify-ca or verify-full";
            return Err(Fault::storage("`sslmode` has an unknown value", remedy));
        }
    };
    let has_name = url.config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)));
    if !has_name && url.config.get_hostaddrs().is_empty() {
        // A Unix socket has no TLS.
        mode = Mode::Disable;
    }

    let own_roots = || Some(env::home_dir()?.join(".postgresql/root.crt")).filter(|file| file.exists());
    let file = if trusts_system { None } else { roots.map(PathBuf::from).or_else(own_roots) };
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but the alternative is a far heavier build"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let unverified = Verifier { roots: None, checks_name: false, algorithms };
    let verifier: Arc<dyn ServerCertVerifier> = match (mode, file) {
        (Mode::Disable, _) => Arc::new(unverified),
        (_, Some(file)) => Arc::new(Verifier {
            roots: Some(Roots::read(&file)?),
            checks_name: mode == Mode::VerifyFull,
            algorithms,
        }),
        (Mode::VerifyFull, None) => Arc::new(
            rustls_platform_verifier::Verifier::new(provider.clone())
                .map_err(|error| unusable("sslrootcert", error))?,
        ),
        // Anyone can get a certificate from a public authority, so that alone would prove nothing.
        (_, None) if trusts_system || mode == Mode::VerifyCa => {
            let remedy = "name your authority's certificate in `sslrootcert`, or use sslmode=verify-full";
            return Err(Fault::storage(
                "the system's certificates are trusted only with verify-full",
                remedy,
            ));
        }
        (_, None) => Arc::new(unverified),
    };

    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable("sslmode", error))?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let mut config = match setting(url, "sslcert").filter(|_| mode > Mode::Disable) {
        Some(file) => {
            let key = read_pem("sslkey", setting(url, "sslkey").as_ref().unwrap_or(&file).as_ref())?;
            let key = PrivateKeyDer::from_pem_slice(&key).map_err(|error| unusable("sslkey", error))?;
            let chain = certificates("sslcert", file.as_ref())?;
            builder.with_client_auth_cert(chain, key).map_err(|error| unusable("sslkey", error))?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    let demand = match mode {
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    };
    Ok((demand, MakeRustlsConnect::new(config)))
}

fn unusable(parameter: &str, why: impl fmt::Display) -> Fault {
    Fault::storage(format!("`{parameter}` cannot be used ({why})"), "give the path of a readable PEM file")
}

/// Without the byte order mark that Windows' editors add, which would hide the first line.
fn read_pem(parameter: &str, file: &Path) -> Result<Vec<u8>, Fault> {
    let bytes = fs::read(file).map_err(|error| unusable(parameter, error))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned().into_bytes())
}

fn certificates(parameter: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>, Fault> {
    match CertificateDer::pem_slice_iter(&read_pem(parameter, file)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if certificates.is_empty() => Err(unusable(parameter, "it holds no certificate")),
        read => read.map_err(|error| unusable(parameter, error)),
    }
}

#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl Roots {
    fn read(file: &Path) -> Result<Self, Fault> {
        let (mut store, certificates) = (RootCertStore::empty(), certificates("sslrootcert", file)?);
        match store.add_parsable_certificates(certificates.iter().cloned()) {
            (0, _) => Err(unusable("sslrootcert", "none of its certificates can be read")),
            _ => Ok(Self { store, certificates }),
        }
    }
}

/// Checks as much as the mode asks for. With no roots, the connection is encrypted but the server unproven.
#[derive(Debug)]
struct Verifier {
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots.store,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            // A self-signed certificate usually calls itself an authority, which rustls refuses in a server once
            // it has checked the dates. Here the user has named this very one.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if roots.certificates.iter().any(|root| root.as_ref() == certificate.as_ref()) => {}
            verdict => verdict?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
