//! Search results: told apart, cut to size, and written for a model.

use std::collections::HashSet;

use graph_core::NodeResult;
use reqwest::Url;
use serde::Serialize;

use crate::Scrubbers;

const TITLE_CHARS: usize = 200;
const URL_BYTES: usize = 2000;
/// Shorter texts can be the same by chance.
const TELLING_BYTES: usize = 80;

pub(super) struct Hit {
    pub title: String,
    pub url: Url,
    pub excerpt: String,
    pub page: Option<String>,
}

/// Keeps the first of those that have one address, or one text: a mirror's, or a mobile site's.
pub(super) fn distinct(mut hits: Vec<Hit>) -> Vec<Hit> {
    let (mut places, mut texts) = (HashSet::new(), HashSet::new());
    hits.retain(|hit| {
        hit.url.as_str().len() <= URL_BYTES
            && places.insert(place(&hit.url))
            && (hit.excerpt.len() < TELLING_BYTES || texts.insert(hit.excerpt.clone()))
    });
    hits
}

/// The parts of a URL that choose the page.
fn place(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default().trim_start_matches("www.");
    let is_tracker = |name: &str| name.starts_with("utm_") || matches!(name, "gclid" | "fbclid" | "spm");
    let mut query: Vec<_> = url.query().into_iter().flat_map(|query| query.split('&')).collect();
    query.retain(|pair| !is_tracker(pair.split('=').next().unwrap_or_default()));
    query.sort_unstable();
    // Some sites choose the article by `#!id` or `#/path`.
    let route = url.fragment().filter(|fragment| fragment.starts_with(['!', '/']));
    format!("{host} {:?} {} {query:?} {route:?}", url.port(), url.path().trim_end_matches('/'))
}

/// As JSON, so that a page's text cannot pass for another result.
pub(super) fn render(
    hits: &[Hit],
    result_chars: usize,
    total_chars: usize,
    scrubbers: &Scrubbers,
) -> NodeResult<String> {
    #[derive(Serialize)]
    struct Shown<'a> {
        title: String,
        url: &'a str,
        text: String,
    }

    if hits.is_empty() {
        return Ok("Nothing was found. Try other words.".to_owned());
    }
    let room = result_chars.min(total_chars / hits.len());
    let shown = hits.iter().map(|hit| {
        // A page that needs scripts, or that several addresses lead to, such as a login, says less than its excerpt.
        let is_unique = || hits.iter().filter(|other| other.page == hit.page).count() == 1;
        let page = hit.page.as_ref().filter(|page| page.len() > hit.excerpt.len() && is_unique());
        Ok(Shown {
            title: cut(&hit.title, TITLE_CHARS, scrubbers)?,
            url: hit.url.as_str(),
            text: cut(page.unwrap_or(&hit.excerpt), room, scrubbers)?,
        })
    });
    Ok(serde_json::to_string_pretty(&shown.collect::<NodeResult<Vec<_>>>()?).unwrap_or_default())
}

fn cut(text: &str, chars: usize, scrubbers: &Scrubbers) -> NodeResult<String> {
    if text.chars().nth(chars).is_none() {
        return Ok(text.to_owned());
    }
    let end: usize = text.chars().take(chars.saturating_sub(1)).map(char::len_utf8).sum();
    Ok(scrubbers.part(text, 0..end)? + "…")
}
