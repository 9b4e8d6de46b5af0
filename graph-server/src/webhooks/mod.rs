//! Signing and sending webhooks, as the Standard Webhooks specification has them.

mod address;

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use graph_core::storage::now_ms;
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode, Url};
use ring::hmac;
use tokio::sync::OnceCell;

use self::address::Destinations;
use crate::reply::{Refusal, Reply};
use crate::settings::Settings;
use crate::tls::{causes, client_config};
use crate::{Error, Result};

/// How long a receiver may take to answer.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_URL_BYTES: usize = 2048;
const MIN_SECRET_BYTES: usize = 16;

pub(crate) struct Webhooks {
    keys: Vec<hmac::Key>,
    destinations: Destinations,
    /// For `http` and for `https`. Each is made when it is first needed.
    clients: [OnceCell<Client>; 2],
}

/// Why an attempt failed. It has no part of the URL, which can hold a secret.
pub(crate) struct Undelivered {
    pub why: String,
    /// The receiver wants no further attempt.
    pub is_final: bool,
}

impl From<String> for Undelivered {
    fn from(why: String) -> Self {
        Self { why, is_final: false }
    }
}

impl Webhooks {
    pub(crate) fn new(settings: &Settings) -> Result<Arc<Self>> {
        let keys = settings.webhook_secrets.iter().map(|secret| key(secret)).collect::<Result<_>>()?;
        let destinations = Destinations::new(&settings.webhook_hosts)?;
        Ok(Arc::new(Self { keys, destinations, clients: Default::default() }))
    }

    /// Refuses a webhook that would not be sent.
    pub(crate) fn check(&self, url: &str) -> Reply<Url> {
        let is_web =
            |url: &Url| matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL_BYTES;
        let url = Url::parse(url).ok().filter(is_web).ok_or_else(|| {
            Refusal::invalid(format!(
                "`webhook` must be a whole http or https URL, of at most {MAX_URL_BYTES} bytes"
            ))
        })?;
        if self.keys.is_empty() {
            return Err(Refusal::invalid(
                "this server has no secret to sign a `webhook` with; start it with DEEPGRAPH_WEBHOOK_SECRET, or with \
                 `Server::webhook_secret`",
            ));
        }
        if !self.destinations.admits(&url) {
            return Err(Refusal::invalid(
                "the address of the `webhook` is not public; start the server with --allow-webhook-host, or with \
                 `Server::allow_webhook_host`",
            ));
        }
        Ok(url)
    }

    /// Makes one attempt. `id` is the same in each.
    pub(crate) async fn send(&self, url: &str, id: &str, body: String) -> Result<(), Undelivered> {
        // Again, since another process may have accepted it, with other settings.
        let url = self.check(url).map_err(|refusal| refusal.detail)?;
        let is_secure = url.scheme() == "https";
        let client = self.clients[usize::from(is_secure)].get_or_try_init(|| self.client(is_secure)).await?;
        let seconds = now_ms() / 1000;
        let request = client
            .post(url)
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", self.sign(id, seconds, &body))
            .body(body);
        match request.send().await.map_err(|error| causes(&error.without_url()))?.status() {
            status if status.is_success() => Ok(()),
            status => Err(Undelivered {
                why: format!("it answered {status}"),
                is_final: status == StatusCode::GONE,
            }),
        }
    }

    /// One signature for each secret, so that a secret can be replaced without a gap.
    fn sign(&self, id: &str, seconds: u64, body: &str) -> String {
        let signed = format!("{id}.{seconds}.{body}");
        let signature = |key| format!("v1,{}", STANDARD.encode(hmac::sign(key, signed.as_bytes())));
        self.keys.iter().map(signature).collect::<Vec<_>>().join(" ")
    }

    async fn client(&self, is_secure: bool) -> Result<Client, String> {
        let tls = tokio::task::spawn_blocking(move || client_config(is_secure))
            .await
            .map_err(|error| error.to_string())??;
        Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("deepgraph/", env!("CARGO_PKG_VERSION")))
            .dns_resolver(self.destinations.clone())
            // A proxy or a redirect would lead to an address that was not judged.
            .no_proxy()
            .redirect(Policy::none())
            .pool_max_idle_per_host(0)
            .timeout(TIMEOUT)
            .build()
            .map_err(|error| causes(&error))
    }
}

fn key(secret: &str) -> Result<hmac::Key> {
    let bytes =
        secret.strip_prefix("whsec_").map_or_else(|| Some(secret.into()), |it| STANDARD.decode(it).ok());
    let bytes = bytes.filter(|bytes: &Vec<u8>| bytes.len() >= MIN_SECRET_BYTES).ok_or_else(|| {
        Error::settings(format!(
            "a webhook secret needs at least {MIN_SECRET_BYTES} bytes, as text or as `whsec_` and base64; make one \
             with `echo whsec_$(openssl rand -base64 32)`"
        ))
    })?;
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_that_of_the_specifications_example() {
        let webhook_secrets = vec!["whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw".into()];
        let webhooks = Webhooks::new(&Settings { webhook_secrets, ..Settings::default() }).unwrap();
        let signature =
            webhooks.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, r#"{"test": 2432232314}"#);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
        assert!(["short", "whsec_not base64, though long"].iter().all(|secret| key(secret).is_err()));
    }
}
