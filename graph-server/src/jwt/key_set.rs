//! The keys that an issuer publishes, kept up to date.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Client, Url};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use super::key::Key;
use crate::auth::Denied;
use crate::{Error, Result, tls};

const REFRESH_AFTER: Duration = Duration::from_secs(600);
/// While the issuer is away, its last keys hold for this long.
const KEEP: Duration = Duration::from_secs(24 * 3600);
/// Anyone can send a token that names an unknown key, so that must not cost a request each time.
const LEAST_PAUSE: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;

pub(super) struct KeySet {
    url: Url,
    client: Client,
    known: Arc<Mutex<Known>>,
    /// When the last fetch ended. It is held during one.
    tried: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

/// The keys, and when they were fetched.
type Known = Option<(Arc<[Key]>, Instant)>;

impl KeySet {
    pub(super) fn new(url: &str) -> Result<Self> {
        let refusal =
            || Error::settings("the address of a JWKS must be an https URL, or one on this machine");
        let url = Url::parse(url).map_err(|_| refusal())?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        let is_secure = url.scheme() == "https";
        if !(is_secure || is_local && url.scheme() == "http") {
            return Err(refusal());
        }
        let client = Client::builder()
            .tls_backend_preconfigured(tls::client_config(is_secure).map_err(Error::settings)?)
            .user_agent(concat!("deepgraph/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT);
        let client = if is_local { client.no_proxy() } else { client };
        let client = client.build().map_err(|error| Error::settings(reason(error)))?;
        Ok(Self { url, client, known: Arc::default(), tried: Arc::default() })
    }

    /// The keys. They are fetched first if they are old or lack the `wanted` one.
    pub(super) async fn keys(&self, wanted: Option<&str>) -> Result<Arc<[Key]>, Denied> {
        let has_wanted = |age| self.within(age).filter(|keys| keys.iter().any(|key| key.is_named(wanted)));
        if let Some(keys) = has_wanted(REFRESH_AFTER) {
            return Ok(keys);
        }
        let turn = match has_wanted(KEEP) {
            // One request waits for the issuer, and the others go on with the old keys.
            Some(_) => self.tried.clone().try_lock_owned().ok(),
            None => Some(self.tried.clone().lock_owned().await),
        };
        if let Some(mut tried) = turn.filter(|tried| tried.is_none_or(|at| at.elapsed() >= LEAST_PAUSE)) {
            let (client, url, known) = (self.client.clone(), self.url.clone(), self.known.clone());
            // Apart from the request, so that clients who leave cannot have it started again and again.
            let fetching = tokio::spawn(async move {
                match fetch(client, url).await {
                    Ok(keys) => *known.lock() = Some((keys, Instant::now())),
                    Err(why) => tracing::warn!(why, "the keys that sign tokens cannot be fetched"),
                }
                *tried = Some(Instant::now());
            });
            let _ = fetching.await;
        }
        let away =
            || Denied::unavailable("the keys that sign tokens cannot be fetched; see the server's log");
        self.within(KEEP).ok_or_else(away)
    }

    fn within(&self, age: Duration) -> Option<Arc<[Key]>> {
        self.known.lock().as_ref().filter(|(_, at)| at.elapsed() < age).map(|(keys, _)| keys.clone())
    }
}

async fn fetch(client: Client, url: Url) -> Result<Arc<[Key]>, String> {
    #[derive(Deserialize)]
    struct Published {
        keys: Vec<Value>,
    }

    let mut response = client.get(url).send().await.map_err(reason)?;
    if !response.status().is_success() {
        return Err(format!("the address answers {}", response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reason)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BYTES {
            return Err(format!("the answer is over {MAX_BYTES} bytes"));
        }
    }
    let Published { keys } =
        serde_json::from_slice(&body).map_err(|error| format!("the answer is not a JWKS: {error}"))?;
    // A key of a kind that is not known here must not take the others along.
    Ok(keys.into_iter().filter_map(|key| serde_json::from_value::<Key>(key).ok()).collect())
}

fn reason(error: reqwest::Error) -> String {
    tls::causes(&error.without_url())
}
