//! Where requests go, and the credentials that go with them.

use std::error::Error;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, Url, redirect};
use serde_json::Value;

use super::access::{Access, Credentials};
use super::address::split_project;
use super::cloud::{self, Session};
use super::config;
use super::provider::Api;
use super::target::Target;
use crate::__http::{client_builder_for, is_loopback, secrets_in_path, shown_url};
use crate::text::clip;
use crate::{ModelError, ModelErrorKind};

/// What to escape so that a model's name, even an ARN with its colons and slash, is one segment of a path.
pub(super) const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const QUOTE_CHARS: usize = 400;
/// A shorter secret is a placeholder such as `x`, which is hidden only where it is a whole word.
const REAL_SECRET_BYTES: usize = 8;

pub(super) struct Endpoint {
    client: Client,
    url: Url,
    headers: HeaderMap,
    session: Option<Session>,
    shown_url: String,
    secrets: Vec<String>,
    /// The prefix of the model's name.
    pub provider: &'static str,
    /// Names the setting that gives the address.
    pub url_setting: String,
    /// What to do if the server refuses the credentials.
    pub key_advice: String,
}

impl Endpoint {
    pub(super) fn new(
        target: &Target,
        access: &Access,
        connect_timeout: Duration,
    ) -> Result<Self, ModelError> {
        let url = target.url.clone();
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let keys = match &access.credentials {
            Credentials::None => Vec::new(),
            Credentials::Key(key) | Credentials::Bearer(key) => vec![key],
            Credentials::Cloud(cloud) => cloud.secrets(),
        };
        let unsendable = || {
            config(format!("the key holds a line break or a character that is not ASCII; {}", access.advice))
        };
        if keys.iter().any(|key| key.chars().any(|c| !c.is_ascii() || c.is_control())) {
            return Err(unsendable());
        }
        let (header, session) = match (&access.credentials, target.provider.api) {
            (Credentials::None, _) => (None, None),
            (Credentials::Cloud(cloud), _) => (None, cloud::session(cloud)?),
            (Credentials::Key(key), Api::Anthropic) => (Some(("x-api-key", key.clone())), None),
            (Credentials::Key(key), Api::Gemini) => (Some(("x-goog-api-key", key.clone())), None),
            (Credentials::Key(key), _) if target.provider.is_azure() => {
                (Some(("api-key", key.clone())), None)
            }
            (Credentials::Key(key) | Credentials::Bearer(key), _) => {
                (Some(("authorization", format!("Bearer {key}"))), None)
            }
        };
        if let Some((name, value)) = header {
            let mut value = HeaderValue::try_from(value).map_err(|_| unsendable())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::from_static(name), value);
        }
        // A project and a location are no secrets, and an error is of little use without them.
        let (private, public) = split_project(&url).unwrap_or_else(|| (url.clone(), String::new()));
        Ok(Self {
            client: client(&url, connect_timeout)?,
            shown_url: match url.as_str() == target.provider.default_url {
                true => url.to_string(),
                false => shown_url(&private) + &public,
            },
            secrets: secrets(&private, &keys),
            provider: target.provider.name,
            url_setting: format!("the base URL ({})", target.url_variable),
            key_advice: access.advice.clone(),
            headers,
            session,
            url,
        })
    }

    pub(super) fn shown_url(&self) -> &str {
        &self.shown_url
    }

    pub(super) fn base_url(&self) -> &Url {
        &self.url
    }

    /// The address of `route`, which starts with a slash. The base URL's query stays.
    pub(super) fn url(&self, route: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{route}", self.url.path().trim_end_matches('/')));
        url
    }

    pub(super) fn post(&self, route: &str) -> RequestBuilder {
        self.post_to(self.url(route))
    }

    pub(super) fn post_to(&self, url: Url) -> RequestBuilder {
        self.request(Method::POST, url)
    }

    pub(super) fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url).headers(self.headers.clone())
    }

    /// Adds the credentials that change with time, and waits for the head of the response.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, ModelError> {
        let mut request = request.build().map_err(|error| self.unreachable(error))?;
        if let Some(session) = &self.session {
            session.authorize(&mut request).await.map_err(|failure| {
                let (kind, remedy) = match failure.is_temporary {
                    true => (ModelErrorKind::Connection, "check the network, and try again"),
                    false => (ModelErrorKind::Auth, &*self.key_advice),
                };
                let cause = self.quote(&failure.cause);
                self.error(kind, format!("needs credentials, and getting them failed ({cause}); {remedy}"))
            })?;
        }
        let response = self.client.execute(request).await.map_err(|error| self.unreachable(error))?;
        if let (Some(session), 401 | 403) = (&self.session, response.status().as_u16()) {
            session.forget().await;
        }
        Ok(response)
    }

    /// An error that reads "the model server at URL `happened`". Foreign text goes through [`Self::quote`].
    pub(super) fn error(&self, kind: ModelErrorKind, happened: impl AsRef<str>) -> ModelError {
        ModelError::new(kind, format!("the model server at {} {}", self.shown_url, happened.as_ref()))
    }

    pub(super) fn ended_early(&self) -> ModelError {
        self.error(
            ModelErrorKind::IncompleteStream,
            "ended its reply before the model had finished; try again",
        )
    }

    pub(super) fn broke_off(&self, error: reqwest::Error) -> ModelError {
        self.error(
            ModelErrorKind::IncompleteStream,
            format!("broke off its reply ({}); try again", self.cause(error)),
        )
    }

    /// `problem` is ours, and `text` the server's.
    pub(super) fn undecodable(&self, problem: &str, text: &str) -> ModelError {
        let happened = format!(
            "sent a reply that cannot be read ({problem}); check that {} names this provider's API. It sent: {}",
            self.url_setting,
            self.quote(text)
        );
        self.error(ModelErrorKind::Decode, happened)
    }

    /// JSON that stops short is a reply that broke off.
    pub(super) fn parse(&self, text: &str) -> Result<Value, ModelError> {
        serde_json::from_str(text).map_err(|error| {
            if error.is_eof() {
                self.ended_early()
            } else {
                self.undecodable(&format!("it is not JSON: {error}"), text)
            }
        })
    }

    /// Makes a server's text fit for a message: no secrets, no control characters, not too long.
    pub(super) fn quote(&self, text: &str) -> String {
        // Secrets go first, or the cut could leave half of one.
        let fetched = self.session.iter().flat_map(Session::secrets).flat_map(|secret| spellings(&secret));
        let mut secrets: Vec<_> =
            fetched.chain(self.secrets.iter().cloned()).filter(|secret| !secret.is_empty()).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let hidden = secrets.iter().fold(text.trim().to_owned(), |text, secret| hide(&text, secret));
        clip(&hidden, QUOTE_CHARS).replace(char::is_control, " ")
    }

    /// The innermost cause, such as "Connection refused"; the outer ones only say that a request failed.
    fn cause(&self, error: reqwest::Error) -> String {
        let error = error.without_url();
        self.quote(&causes(&error).last().map(ToString::to_string).unwrap_or_default())
    }

    fn unreachable(&self, error: reqwest::Error) -> ModelError {
        let setting = &self.url_setting;
        let (kind, remedy) = if causes(&error).any(|cause| cause.is::<rustls::Error>()) {
            (
                ModelErrorKind::Config,
                format!("check {setting}, and name a private certificate authority in SSL_CERT_FILE"),
            )
        } else if is_loopback(&self.url) {
            (ModelErrorKind::Connection, format!("check that it is running and that {setting} is right"))
        } else {
            (ModelErrorKind::Connection, format!("check the network, {setting} and any proxy variables"))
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

fn client(url: &Url, connect_timeout: Duration) -> Result<Client, ModelError> {
    let builder = client_builder_for(url)
        .map_err(config)?
        .connect_timeout(connect_timeout)
        // A redirect would take the conversation to a host that the user never named.
        .redirect(redirect::Policy::none());
    // llama.cpp closes a connection after a stream without saying so, and on this machine a new one costs nothing.
    let builder = if is_loopback(url) { builder.pool_max_idle_per_host(0) } else { builder };
    builder.build().map_err(|error| config(format!("cannot set up the HTTP client: {}", error.without_url())))
}

/// What a server must not get to repeat in an error.
fn secrets(url: &Url, keys: &[&String]) -> Vec<String> {
    let in_query = url.query_pairs().map(|(_, value)| value.into_owned());
    let mut secrets: Vec<_> = in_query.filter(|value| value.len() >= REAL_SECRET_BYTES).collect();
    let user = Some(url.username()).filter(|user| user.len() >= REAL_SECRET_BYTES);
    secrets.extend([url.query(), url.password(), user].into_iter().flatten().map(str::to_owned));
    secrets.extend(secrets_in_path(url));
    secrets.extend(keys.iter().flat_map(|key| spellings(key)));
    secrets
}

/// Some JSON writers escape slashes.
fn spellings(key: &str) -> [String; 2] {
    [key.to_owned(), key.replace('/', "\\/")]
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
