//! The thread list, and what a thread's records say.

use axum::Json;
use axum::extract::State;
use graph_core::housekeeping::Excerpt;
use graph_core::{Spent, Status, ThreadRecord};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Place, Source, history};
use crate::extract::Params;
use crate::reply::{Refusal, Reply};
use crate::runs::STEER;

const MOST_THREADS: usize = 200;
const EXCERPT: usize = 200;

#[derive(Deserialize)]
pub(super) struct Search {
    #[serde(default)]
    text: String,
    status: Option<Status>,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    record: ThreadRecord,
    title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    excerpt: Option<Excerpt>,
}

pub(super) async fn list(State(source): State<Source>, Params(search): Params<Search>) -> Reply<Json<Value>> {
    let Source { archive, titles, messages, .. } = &source;
    let listed = archive.search().with_damaged().await?;
    let mut all = listed.threads;
    titles.keep_only(&all);
    all.retain(|record| search.status.is_none_or(|status| status == record.status));
    let (mut total, limit) = (all.len(), search.limit.unwrap_or(MOST_THREADS).min(MOST_THREADS));
    let mut threads = Vec::new();
    if search.text.trim().is_empty() {
        for record in all.into_iter().skip(search.offset).take(limit) {
            threads.push(Listed { title: titles.of(archive, &record).await, excerpt: None, record });
        }
    } else {
        let matches = messages.find(&search.text, all).await?;
        total = matches.len();
        for found in matches.into_iter().skip(search.offset).take(limit) {
            let (title, excerpt) = (titles.of(archive, &found.record).await, messages.excerpt(&found).await?);
            threads.push(Listed { title, excerpt, record: found.record });
        }
    }
    Ok(Json(json!({ "total": total, "threads": threads, "damaged": listed.damaged })))
}

#[derive(Deserialize)]
pub(super) struct Known {
    /// How many of the nested graphs the page has already.
    #[serde(default)]
    known: usize,
    /// Whether the page wants all of each unread message.
    #[serde(default)]
    whole: bool,
}

/// What the page polls. It loads no state.
pub(super) async fn one(
    State(Source { archive, graphs, records, access, workspace, titles, .. }): State<Source>,
    Params(place): Params<Place>,
    Params(Known { known, whole }): Params<Known>,
) -> Reply<Json<Value>> {
    let thread = &place.thread;
    let missing = || Refusal::not_found(format!("there is no thread `{thread}`; it may have been deleted"));
    let record = archive.thread(thread).await?.ok_or_else(missing)?;
    let newest = history::newest(&archive, &place).await?.map(|checkpoint| checkpoint.id);
    let nested: Vec<_> = archive.nested(thread).await?.into_iter().skip(known).collect();
    let title = titles.of(&archive, &record).await;
    let served = graphs.as_ref().and_then(|graphs| graphs.of_thread(&record));
    let assistant = match served.zip(records.as_ref()) {
        Some((served, records)) => records.assistant_of(&access, &record, served).await?,
        None => None,
    };
    let length = if whole { usize::MAX } else { EXCERPT };
    let unread: Vec<_> =
        archive.unread(thread, STEER).await?.iter().map(|signal| excerpt(&signal.body, length)).collect();
    Ok(Json(json!({
        "record": record,
        "served": served.map(|served| &served.name),
        "assistant": assistant.map(|made| made.id),
        "has_workspace": workspace.is_some(),
        "title": title,
        "newest": newest,
        "nested": nested,
        "unread": unread,
    })))
}

/// The start of the first text in a message's JSON.
fn excerpt(body: &str, length: usize) -> String {
    let value: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["", "/messages/0/content", "/messages/0/content/0/text"];
    let text = places.iter().find_map(|place| value.pointer(place)?.as_str()).unwrap_or(body);
    text.chars().take(length).collect()
}

pub(super) async fn runs(State(source): State<Source>, Params(place): Params<Place>) -> Reply<Json<Value>> {
    let runs = source.totals.read(&source.archive, &place.thread).await?;
    let Spent { usage, working_time, .. } = runs.spent;
    let working_ms = u64::try_from(working_time.as_millis()).unwrap_or(u64::MAX);
    let newest: Vec<_> = runs.listed.iter().rev().collect();
    Ok(Json(json!({ "total": runs.count, "usage": usage, "working_ms": working_ms, "newest": newest })))
}
