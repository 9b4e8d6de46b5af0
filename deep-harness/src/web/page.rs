//! Fetching the pages that a search found.

use std::time::{Duration, Instant};

use deep_models::__http::client_builder;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Response, Url, redirect};

use super::address::Guard;
use super::text;
use crate::remote::root_cause;

const MAX_PAGE_BYTES: usize = 2 << 20;
const MAX_REDIRECTS: usize = 5;

pub(super) struct Fetcher {
    client: Client,
    guard: Guard,
    timeout: Duration,
}

impl Fetcher {
    pub(super) fn new(private_hosts: Vec<String>, timeout: Duration) -> Result<Self, String> {
        let guard = Guard::new(private_hosts);
        let on_redirect = guard.clone();
        let redirects = redirect::Policy::custom(move |hop| {
            if hop.previous().len() <= MAX_REDIRECTS && on_redirect.admits(hop.url()) {
                hop.follow()
            } else {
                hop.stop()
            }
        });
        // A proxy would look names up itself, out of the guard's sight.
        let client = client_builder(true)?.no_proxy().dns_resolver(guard.clone()).redirect(redirects).build();
        Ok(Self { client: client.map_err(|error| root_cause(&error))?, guard, timeout })
    }

    /// `None` if the page may not or cannot be read in time.
    pub(super) async fn text(&self, url: &Url) -> Option<String> {
        let fetched = tokio::time::timeout(self.timeout, self.fetch(url)).await;
        let fetched = fetched.unwrap_or_else(|_| Err("it took too long".into()));
        fetched.inspect_err(|why| tracing::debug!(host = url.host_str(), why, "a page was not read")).ok()
    }

    async fn fetch(&self, url: &Url) -> Result<String, String> {
        let started = Instant::now();
        if !self.guard.admits(url) {
            return Err("its address is not public".into());
        }
        let request = self.client.get(url.clone()).header(ACCEPT, "text/html, text/*;q=0.8, */*;q=0.1");
        let response = request.send().await.map_err(|error| root_cause(&error))?;
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let (status, kind) = (response.status(), kind.unwrap_or_default().to_lowercase());
        let is_text = kind.is_empty()
            || ["text/", "application/xhtml", "application/json"].iter().any(|start| kind.starts_with(start));
        if !status.is_success() || !is_text {
            return Err(format!("it gave {status}, {kind}"));
        }
        let bytes = read_up_to(response, MAX_PAGE_BYTES).await.map_err(|error| root_cause(&error))?;
        // The timeout around this cannot stop another thread, so the parser looks at the clock itself.
        let deadline = started + self.timeout.min(Duration::from_hours(24));
        let text = tokio::task::spawn_blocking(move || text::of_page(&bytes, &kind, deadline)).await;
        Ok(text.map_err(|lost| lost.to_string())??)
    }
}

/// The start of a body. The rest is never received.
pub(super) async fn read_up_to(mut response: Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk[..chunk.len().min(limit - body.len())]);
    }
    Ok(body)
}
