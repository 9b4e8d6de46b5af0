//! The graphs that a thread's tasks ran: how far each has come, and which call it ran for.

use axum::Json;
use axum::extract::State;
use graph_core::{CheckpointId, CheckpointSource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Place, Source, history, titles};
use crate::extract::Params;
use crate::reply::Reply;

/// How many nested graphs one request goes through.
const PAGE: usize = 200;

/// What a nested graph was asked, how far it has come, and when it was at work.
pub(super) async fn summary(
    State(source): State<Source>,
    Params(place): Params<Place>,
) -> Reply<Json<Value>> {
    let (archive, missing) = (&source.archive, || history::no_checkpoint(&place));
    let newest = history::newest(archive, &place).await?.ok_or_else(missing)?;
    let mut start = history::first(archive, &place.thread, &place.graph).await?.ok_or_else(missing)?;
    if start.source == CheckpointSource::Fork && !place.graph.is_root() {
        // A fork's edit follows its copy, and may have changed what the graph is asked.
        let third: CheckpointId = format!("{}/2", place.graph).parse()?;
        let second = archive.history(&place.thread, &place.graph).before(&third).limit(1).await?.pop();
        start = second.filter(|second| second.source == CheckpointSource::Fork).unwrap_or(start);
    }
    let title = titles::read(archive, &place.thread, &start).await?;
    let periods = archive.work_periods(&place.thread, &place.graph).await?;
    Ok(Json(json!({ "title": title, "newest": newest, "periods": periods })))
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    /// How many of the thread's nested graphs the page has asked about already.
    #[serde(default)]
    known: usize,
    /// For a graph that names no call: a channel that tells the page, with the task's payload, which call it ran for.
    channel: Option<String>,
}

/// How the graphs inside one began, at all depths.
pub(super) async fn calls(
    State(source): State<Source>,
    Params(place): Params<Place>,
    Params(Wanted { known, channel }): Params<Wanted>,
) -> Reply<Json<Value>> {
    let (archive, thread) = (&source.archive, &place.thread);
    let page: Vec<_> = archive.nested(thread).await?.into_iter().skip(known).take(PAGE).collect();
    let (known, inside, mut starts) = (known + page.len(), format!("{}/", place.graph), Vec::new());
    for graph in page {
        if !place.graph.is_root() && !graph.as_str().starts_with(&inside) {
            continue;
        }
        let start = archive.nested_start(thread, &graph).await?;
        let is_child = graph.parent().as_ref() == Some(&place.graph);
        let given = match &channel {
            // The channel may be private.
            Some(channel) if is_child && start.call.is_none() && source.access.is_admin() => {
                archive.given_to_task_of(thread, &graph, channel).await?
            }
            _ => None,
        };
        starts.push(json!({ "graph": graph, "call": start.call, "is_copy": start.is_copy, "given": given }));
    }
    Ok(Json(json!({ "known": known, "starts": starts })))
}
