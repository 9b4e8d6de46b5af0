//! `[search]`

use std::num::NonZeroUsize;

use deep_harness::Tool;
use deep_harness::web::{SearchProvider, WebSearch};
use serde::Deserialize;

use super::Configure;
use super::number::Timeout;
use crate::env;
use crate::exit::{Failure, Result};
use crate::trust::{Item, shown_url};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { provider = "tavily" }"#)]
pub(super) struct Search {
    provider: SearchProvider,
    base_url: Option<String>,
    timeout: Option<Timeout>,
    fetch_pages: Option<bool>,
    page_timeout: Option<Timeout>,
    #[serde(default)]
    allow_private_hosts: Vec<String>,
    max_result_chars: Option<NonZeroUsize>,
    max_total_chars: Option<NonZeroUsize>,
}

impl Search {
    pub(super) fn build(&self) -> Result<Tool> {
        let key_name = self.variable("API_KEY");
        let (key, url) = env::read(|variable| {
            (variable(&key_name), self.base_url.clone().or_else(|| variable(&self.variable("BASE_URL"))))
        })?;
        let key = key.ok_or_else(|| Failure::usage(format!("[search] needs a key; set {key_name}")))?;
        let search = WebSearch::new(self.provider, key)
            .set(url, WebSearch::base_url)
            .set(self.timeout.map(Into::into), WebSearch::timeout)
            .set(self.fetch_pages, WebSearch::fetch_pages)
            .set(self.page_timeout.map(Into::into), WebSearch::page_timeout)
            .set(&self.allow_private_hosts, WebSearch::allow_private_host)
            .set(self.max_result_chars.map(NonZeroUsize::get), WebSearch::max_result_chars)
            .set(self.max_total_chars.map(NonZeroUsize::get), WebSearch::max_total_chars);
        search.build().map_err(Failure::usage)
    }

    pub(super) fn requests(&self) -> impl Iterator<Item = Item> {
        let key = self.base_url.iter().map(|url| {
            let shown = shown_url(url);
            Item::new(format!("send {} to {shown:?}", self.variable("API_KEY")), url)
        });
        let hosts = self.allow_private_hosts.iter();
        key.chain(hosts.map(|host| Item::new(format!("fetch pages from the private host {host:?}"), host)))
    }

    fn variable(&self, suffix: &str) -> String {
        format!("{:?}_{suffix}", self.provider).to_uppercase()
    }
}
