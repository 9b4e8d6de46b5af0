//! Where requests go, and the credentials that go with them.

use std::error::Error;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Response, Url, redirect};
use rustls_platform_verifier::BuilderVerifierExt;

use super::builder::config;
use crate::text::clip;
use crate::{ErrorKind, ModelError};

const DEFAULT_URL: &str = "https://api.openai.com/v1";
const OPENAI_HOST: &str = "api.openai.com";
const QUOTE_CHARS: usize = 400;
/// A shorter secret is a placeholder such as `x`, which is hidden only where it is a whole word.
const REAL_SECRET_BYTES: usize = 8;

pub(super) struct Endpoint {
    client: Client,
    url: Url,
    headers: HeaderMap,
    /// The URL without its user, password and query.
    shown_url: String,
    secrets: Vec<String>,
}

impl Endpoint {
    pub(super) fn new(
        base: Option<&str>,
        key: Option<&str>,
        connect_timeout: Duration,
    ) -> Result<Self, ModelError> {
        let url = completions_url(base.unwrap_or(DEFAULT_URL))?;
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(key) = key {
            headers.insert(AUTHORIZATION, bearer(key)?);
        } else if url.host_str() == Some(OPENAI_HOST) {
            return Err(config(
                "there is no API key; set OPENAI_API_KEY, or set OPENAI_BASE_URL to a server that needs none",
            ));
        }
        Ok(Self {
            client: client(&url, connect_timeout)?,
            shown_url: format!("{}{}", url.origin().ascii_serialization(), url.path()),
            secrets: secrets(&url, key),
            headers,
            url,
        })
    }

    pub(super) fn shown_url(&self) -> &str {
        &self.shown_url
    }

    /// Whether this is OpenAI's own API, directly or on Azure.
    pub(super) fn is_openai(&self) -> bool {
        self.url.host_str().is_some_and(|host| host == OPENAI_HOST || host.ends_with(".openai.azure.com"))
    }

    /// Sends a request and waits for the head of the response.
    pub(super) async fn post(&self, body: Vec<u8>, idle_timeout: Duration) -> Result<Response, ModelError> {
        let sending = self.client.post(self.url.clone()).headers(self.headers.clone()).body(body).send();
        match tokio::time::timeout(idle_timeout, sending).await {
            Ok(response) => response.map_err(|error| self.unreachable(error)),
            Err(_) => Err(self.silent(idle_timeout)),
        }
    }

    /// An error that reads "the model server at URL `happened`". Foreign text goes through [`Self::quote`].
    pub(super) fn error(&self, kind: ErrorKind, happened: impl AsRef<str>) -> ModelError {
        ModelError::new(kind, format!("the model server at {} {}", self.shown_url, happened.as_ref()))
    }

    pub(super) fn silent(&self, waited: Duration) -> ModelError {
        self.error(
            ErrorKind::Timeout,
            format!("sent nothing for {waited:?}; try again, or raise the idle timeout"),
        )
    }

    /// Makes a server's text fit for a message: no secrets, no control characters, not too long.
    pub(super) fn quote(&self, text: &str) -> String {
        // Secrets go first, or the cut could leave half of one.
        let hidden = self.secrets.iter().fold(text.trim().to_owned(), |text, secret| hide(&text, secret));
        clip(&hidden, QUOTE_CHARS).replace(char::is_control, " ")
    }

    /// The innermost cause, such as "Connection refused"; the outer ones only say that a request failed.
    pub(super) fn cause(&self, error: reqwest::Error) -> String {
        let error = error.without_url();
        self.quote(&causes(&error).last().map(ToString::to_string).unwrap_or_default())
    }

    fn unreachable(&self, error: reqwest::Error) -> ModelError {
        let (kind, remedy) = if causes(&error).any(|cause| cause.is::<rustls::Error>()) {
            (
                ErrorKind::Config,
                "check OPENAI_BASE_URL, and name a private certificate authority in SSL_CERT_FILE",
            )
        } else {
            (ErrorKind::Connection, "check that it is running and that OPENAI_BASE_URL is right")
        };
        self.error(kind, format!("cannot be reached ({}); {remedy}", self.cause(error)))
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        // An I/O error's `source` skips the error that it wraps.
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

fn completions_url(base: &str) -> Result<Url, ModelError> {
    // The text itself is not shown: it could hold a password, or be a key in the wrong variable.
    let invalid = |why: &str| {
        config(format!(
            "the base URL is invalid ({why}); set OPENAI_BASE_URL to one like http://localhost:8080/v1"
        ))
    };
    let mut url = Url::parse(base).map_err(|error| invalid(&error.to_string()))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(invalid("it must start with http:// or https://"));
    }
    let root = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
    url.set_path(&format!("{root}/chat/completions"));
    Ok(url)
}

fn bearer(key: &str) -> Result<HeaderValue, ModelError> {
    let mut value = HeaderValue::try_from(format!("Bearer {key}")).ok().filter(|_| key.is_ascii()).ok_or_else(|| {
        config("the API key holds a line break or a character that is not ASCII; copy it into OPENAI_API_KEY again")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn client(url: &Url, connect_timeout: Duration) -> Result<Client, ModelError> {
    let tls = tls(url.scheme() == "https").map_err(|error| {
        config(format!(
            "cannot set up TLS ({error}); install the system's CA certificates, or set SSL_CERT_FILE"
        ))
    })?;
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("deep-models/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(connect_timeout)
        // A redirect would take the conversation to a host that the user never named.
        .redirect(redirect::Policy::none());
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    builder.build().map_err(|error| config(format!("cannot set up the HTTP client: {}", error.without_url())))
}

/// Loading the system's roots is slow, and fails where there are none, so plain HTTP goes without.
fn tls(needs_roots: bool) -> Result<rustls::ClientConfig, rustls::Error> {
    // rustls deprecates ring for lacking post-quantum key exchange; we accept that for the simple build.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = if needs_roots {
        builder.with_platform_verifier()?
    } else {
        builder.with_root_certificates(rustls::RootCertStore::empty())
    };
    Ok(builder.with_no_client_auth())
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// What a server must not get to repeat in an error, longest first.
fn secrets(url: &Url, key: Option<&str>) -> Vec<String> {
    let in_query = url.query_pairs().map(|(_, value)| value.into_owned());
    let mut secrets: Vec<_> = in_query.filter(|value| value.len() >= REAL_SECRET_BYTES).collect();
    secrets.extend([url.query(), url.password(), key].into_iter().flatten().map(str::to_owned));
    // Some JSON writers escape slashes.
    secrets.extend(key.filter(|key| key.contains('/')).map(|key| key.replace('/', "\\/")));
    secrets.retain(|secret| !secret.is_empty());
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets
}

fn hide(text: &str, secret: &str) -> String {
    let in_word = |c: char| c.is_ascii_alphanumeric();
    let (mut hidden, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        if secret.len() >= REAL_SECRET_BYTES
            || !(text[..start].ends_with(in_word) || text[end..].starts_with(in_word))
        {
            hidden.extend([&text[copied..start], "[hidden]"]);
            copied = end;
        }
    }
    hidden + &text[copied..]
}
