//! The search APIs.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::page::read_up_to;
use super::results::Hit;
use super::text;
use crate::ToolError;
use crate::remote::{Secrets, client_for, root_cause, sensitive, web_url};

/// Tavily's reply can hold twenty whole pages.
const MAX_REPLY_BYTES: usize = 32 << 20;

/// A search service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SearchProvider {
    /// <https://tavily.com>
    Tavily,
    /// <https://open.bochaai.com>, which is strong on Chinese pages.
    Bocha,
}

pub(super) struct Api {
    provider: SearchProvider,
    client: Client,
    url: Url,
    authorization: HeaderValue,
    timeout: Duration,
    secrets: Secrets,
}

impl Api {
    pub(super) fn new(
        provider: SearchProvider,
        key: &str,
        base: Option<&str>,
        timeout: Duration,
    ) -> Result<Self, String> {
        let (own, path) = match provider {
            SearchProvider::Tavily => ("https://api.tavily.com", "/search"),
            SearchProvider::Bocha => ("https://api.bochaai.com", "/v1/web-search"),
        };
        let mut url = web_url(base.unwrap_or(own))?;
        // People give the base, or any more of the whole address.
        let given = url.path().trim_end_matches('/');
        let overlap = path
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([path.len()])
            .rfind(|end| given.ends_with(&path[..*end]))
            .unwrap_or(0);
        url.set_path(&format!("{given}{}", &path[overlap..]));
        let key = key.trim();
        let authorization = sensitive(&format!("Bearer {key}")).filter(|_| !key.is_empty() && key.is_ascii());
        let authorization =
            authorization.ok_or("the API key is empty, or has a character that no key has")?;
        let mut secrets = Secrets::default();
        secrets.add(key);
        secrets.add_url(&url);
        Ok(Self { provider, client: client_for(&url)?, url, authorization, timeout, secrets })
    }

    pub(super) async fn search(
        &self,
        query: &str,
        count: usize,
        whole_pages: bool,
    ) -> Result<Vec<Hit>, ToolError> {
        let request = match self.provider {
            SearchProvider::Tavily => {
                let pages = if whole_pages { json!("text") } else { json!(false) };
                json!({ "query": query, "max_results": count, "include_raw_content": pages })
            }
            SearchProvider::Bocha => json!({ "query": query, "count": count, "summary": true }),
        };
        let reply = self.post(&request).await?;
        let (list, title, excerpts): (_, _, &[_]) = match self.provider {
            SearchProvider::Tavily if reply["results"].is_array() => {
                (&reply["results"], "title", &["content"])
            }
            SearchProvider::Bocha if reply["data"].is_object() => {
                (&reply["data"]["webPages"]["value"], "name", &["summary", "snippet"])
            }
            _ => {
                return Err(self.failure(ToolError::TOOL_ERROR, "gave a reply that is not a list of results"));
            }
        };
        let hit = |item: &Value| {
            let field = |key: &str| item[key].as_str().map(text::tidy).filter(|text| !text.is_empty());
            Some(Hit {
                url: web_url(item["url"].as_str()?).ok()?,
                title: text::without_emphasis(field(title).unwrap_or_default()),
                excerpt: text::without_emphasis(
                    excerpts.iter().find_map(|key| field(key)).unwrap_or_default(),
                ),
                page: field("raw_content"),
            })
        };
        Ok(list.as_array().into_iter().flatten().filter_map(hit).collect())
    }

    async fn post(&self, request: &Value) -> Result<Value, ToolError> {
        let unreachable = |error: reqwest::Error| match error.is_timeout() {
            true => self
                .failure(ToolError::SEARCH_UNAVAILABLE, &format!("did not answer within {:?}", self.timeout)),
            false => self.failure(
                ToolError::SEARCH_UNAVAILABLE,
                &format!("cannot be reached ({})", root_cause(&error)),
            ),
        };
        let post = self.client.post(self.url.clone()).timeout(self.timeout).body(request.to_string());
        let post = post.header(AUTHORIZATION, &self.authorization).header(CONTENT_TYPE, "application/json");
        let response = post.send().await.map_err(unreachable)?;
        let status = u64::from(response.status().as_u16());
        let body = read_up_to(response, MAX_REPLY_BYTES).await.map_err(unreachable)?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Bocha repeats the status in the body, as a number or as text.
        let in_body = reply["code"].as_u64().or_else(|| reply["code"].as_str()?.parse().ok());
        let status = in_body.filter(|_| status == 200).unwrap_or(status);
        let (code, happened) = match status {
            200 => return Ok(reply),
            400 | 422 => (ToolError::INVALID_ARGUMENTS, "did not accept the search"),
            401..=403 | 432 | 433 => {
                (ToolError::SEARCH_REFUSED, "refused the API key, which is wrong or out of credit")
            }
            408 | 429 | 500.. => (ToolError::SEARCH_UNAVAILABLE, "cannot search just now"),
            _ => (ToolError::TOOL_ERROR, "did not search; its base URL may be wrong"),
        };
        let said = ["/detail/error", "/detail", "/message", "/msg", "/error/message"]
            .iter()
            .find_map(|at| reply.pointer(at)?.as_str());
        let said = said.map(|text| format!(": {text}")).unwrap_or_default();
        Err(self.failure(code, &format!("{happened} (HTTP {status}{said})")))
    }

    fn failure(&self, code: &str, happened: &str) -> ToolError {
        let message = format!("{:?} {}.", self.provider, self.secrets.quote(happened));
        let failure = ToolError::new(message).with_code(code);
        if code == ToolError::SEARCH_UNAVAILABLE { failure } else { failure.permanent() }
    }
}
