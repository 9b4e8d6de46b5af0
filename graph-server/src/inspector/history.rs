//! One graph's checkpoints, and its shape.

use axum::Json;
use axum::extract::State;
use graph_core::outline::Outline;
use graph_core::{Archive, CheckpointId, CheckpointInfo, ErrorKind, Namespace, Result, ThreadId, WorkPeriod};
use serde::Deserialize;

use super::{Place, Source};
use crate::extract::Params;
use crate::reply::{Refusal, Reply};

const MOST_CHECKPOINTS: usize = 2000;

#[derive(Deserialize)]
pub(super) struct Page {
    before: Option<CheckpointId>,
    limit: Option<usize>,
}

pub(super) async fn page(
    State(source): State<Source>,
    Params(place): Params<Place>,
    Params(page): Params<Page>,
) -> Reply<Json<Vec<CheckpointInfo>>> {
    let limit = page.limit.unwrap_or(MOST_CHECKPOINTS).min(MOST_CHECKPOINTS);
    let mut history = source.archive.history(&place.thread, &place.graph).limit(limit);
    if let Some(before) = &page.before {
        history = history.before(before);
    }
    Ok(Json(history.await?))
}

pub(super) async fn outline(
    State(source): State<Source>,
    Params(place): Params<Place>,
) -> Reply<Json<Outline>> {
    if place.graph.is_root()
        && let Some(outline) = &source.tails.read(&source.archive, &place.thread, None).await?.outline
    {
        return Ok(Json(outline.clone()));
    }
    Ok(Json(source.archive.outline(&place.thread, &place.graph).await?))
}

#[derive(Deserialize)]
pub(super) struct Since {
    /// The page has the periods of the runs before this one.
    #[serde(default)]
    run: u64,
}

pub(super) async fn periods(
    State(source): State<Source>,
    Params(place): Params<Place>,
    Params(since): Params<Since>,
) -> Reply<Json<Vec<WorkPeriod>>> {
    Ok(Json(source.archive.work_periods_from(&place.thread, &place.graph, since.run).await?))
}

pub(super) fn no_checkpoint(Place { thread, graph }: &Place) -> Refusal {
    Refusal::not_found(format!("thread `{thread}` has no checkpoint in the graph `{graph}`"))
}

pub(super) async fn newest(archive: &Archive, place: &Place) -> Result<Option<CheckpointInfo>> {
    match archive.history(&place.thread, &place.graph).limit(1).await {
        Ok(mut found) => Ok(found.pop()),
        Err(error) if matches!(error.kind(), ErrorKind::UnknownThread | ErrorKind::UnknownCheckpoint) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// The oldest checkpoint. Its number is small unless the thread was pruned, so ever wider ranges are tried.
pub(super) async fn first(
    archive: &Archive,
    thread: &ThreadId,
    graph: &Namespace,
) -> Result<Option<CheckpointInfo>> {
    for bound in (1..=32).map(|power| 1_u64 << power) {
        let bound = if graph.is_root() { bound.to_string() } else { format!("{graph}/{bound}") };
        let bound: CheckpointId = bound.parse()?;
        if let Some(oldest) = archive.history(thread, graph).before(&bound).await?.pop() {
            return Ok(Some(oldest));
        }
    }
    Ok(None)
}
