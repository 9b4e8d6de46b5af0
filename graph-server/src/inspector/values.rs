//! Channels' values, in pieces that do not grow with a conversation.

use std::ops::Range;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use graph_core::{CheckpointId, StateTail, StoredValues, Text, ThreadId};
use serde::Deserialize;
use serde_json::{Value, json};

use super::tails::PAGE;
use super::{Place, Source, history};
use crate::extract::Params;
use crate::reply::{Refusal, Reply};

pub(super) const FILES: &str = "files/1";
const MOST_CHANGES: usize = 200;

#[derive(Deserialize)]
pub(super) struct At {
    at: Option<CheckpointId>,
}

/// A checkpoint as it was saved or, without `at`, the graph's newest with its pending questions. A list has only its
/// last page, and a file only its size.
pub(super) async fn state(
    State(source): State<Source>,
    Params(place): Params<Place>,
    Params(At { at }): Params<At>,
) -> Reply<Json<Value>> {
    let StateTail { snapshot, starts, omitted, .. } = match at {
        None if !place.graph.is_root() => nested_head(&source, &place).await?,
        at => Arc::unwrap_or_clone(source.tails.read(&source.archive, &place.thread, at.as_ref()).await?),
    };
    let StoredValues { values, kinds, pending, .. } = source.shown(snapshot.state);
    let channel = |(name, mut value): (Text, Value)| {
        let kind = kinds.get(&name);
        if let Some(files) = value.as_object_mut().filter(|_| kind.is_some_and(|kind| kind.as_str() == FILES))
        {
            let long = |path: &String| omitted.get(&name)?.get(path).copied();
            files.iter_mut().for_each(|(path, file)| *file = long(path).unwrap_or_else(|| size(file)).into());
        }
        let start = starts.get(&name).unwrap_or(&0);
        json!({ "name": name, "kind": kind, "value": value, "start": start, "omitted": omitted.get(&name) })
    };
    let channels: Vec<_> = values.into_iter().map(channel).collect();
    Ok(Json(json!({
        "checkpoint": snapshot.checkpoint,
        "channels": channels,
        "pending": pending.into_iter().map(|write| (write.node, write.channel, write.value)).collect::<Vec<_>>(),
        "next": snapshot.next,
        "interrupts": snapshot.interrupts,
        "waits": snapshot.waits,
        "failures": snapshot.failures.into_iter().map(|task| (task.node, task.error)).collect::<Vec<_>>(),
        "waiting_joins": snapshot.waiting_joins,
    })))
}

async fn nested_head(Source { archive, tails, .. }: &Source, place: &Place) -> Reply<StateTail> {
    let newest = history::newest(archive, place).await?.ok_or_else(|| history::no_checkpoint(place))?;
    let mut tail = archive.state_tail(&place.thread, Some(&newest.id), PAGE, None).await?;
    let snapshot = &mut tail.snapshot;
    if !snapshot.next.is_empty() {
        // Only the root graph knows which questions have been answered.
        let inside = format!("{}/", place.graph);
        let root = tails.read(archive, &place.thread, None).await?;
        (snapshot.interrupts, snapshot.waits) =
            (root.snapshot.interrupts.clone(), root.snapshot.waits.clone());
        snapshot.waits.retain(|wait| format!("{}/", wait.source).starts_with(&inside));
        snapshot.interrupts.retain(|question| question.id.as_str().starts_with(&inside));
    }
    Ok(tail)
}

#[derive(Deserialize)]
pub(super) struct Forked {
    thread: ThreadId,
    at: CheckpointId,
}

/// What a fork at a checkpoint can edit: its values if the server has the graph's code, and the input that waits there.
pub(super) async fn fork(
    State(source): State<Source>,
    Params(Forked { thread, at }): Params<Forked>,
) -> Reply<Json<Value>> {
    let missing = || Refusal::not_found(format!("there is no thread `{thread}` that this server runs"));
    let record = source.archive.thread(&thread).await?.ok_or_else(missing)?;
    let served = source.graphs.as_ref().and_then(|graphs| graphs.of_thread(&record)).ok_or_else(missing)?;
    let forked = served.graph.thread(&thread);
    let input = forked.input_at(&at).await?;
    Ok(Json(json!({ "is_editable": forked.knows(at.namespace()), "input": input })))
}

fn size(file: &Value) -> usize {
    let decoded = |base64: &str| base64.trim_end_matches('=').len() * 3 / 4;
    file.as_str().map(str::len).or_else(|| file["base64"].as_str().map(decoded)).unwrap_or(0)
}

/// A part of one channel: a list's page from `start`, or a map's entry under `key`.
#[derive(Deserialize)]
pub(super) struct Part {
    thread: ThreadId,
    at: CheckpointId,
    channel: Text,
    #[serde(default)]
    start: usize,
    #[serde(default)]
    key: String,
}

impl Part {
    /// With only these `items`, if it is a list.
    async fn channel(&self, source: &Source, items: Range<usize>) -> Reply<Value> {
        let Self { thread, at, channel, .. } = self;
        let state = source.archive.state_window(thread, at, items).await?.state;
        let value = source.shown(state).values.remove(channel);
        value.ok_or_else(|| Refusal::not_found(format!("checkpoint `{at}` has no channel `{channel}`")))
    }
}

pub(super) async fn items(State(source): State<Source>, Params(part): Params<Part>) -> Reply<Json<Value>> {
    let page = part.start..part.start.saturating_add(PAGE);
    let Value::Array(items) = part.channel(&source, page).await? else {
        return Err(Refusal::invalid(format!("the channel `{}` is not a list", part.channel)));
    };
    Ok(Json(json!({ "start": part.start, "items": items })))
}

pub(super) async fn entry(State(source): State<Source>, Params(part): Params<Part>) -> Reply<Json<Value>> {
    let missing = || Refusal::not_found(format!("the channel `{}` has no `{}`", part.channel, part.key));
    let map = part.channel(&source, 0..0).await?;
    Ok(Json(json!({ "value": map.get(&part.key).ok_or_else(missing)? })))
}

#[derive(Deserialize)]
pub(super) struct Between {
    thread: ThreadId,
    from: CheckpointId,
    to: CheckpointId,
}

pub(super) async fn diff(
    State(source): State<Source>,
    Params(Between { thread, from, to }): Params<Between>,
) -> Reply<Json<Value>> {
    let mut diffs = source.archive.diff((&thread, &from), (&thread, &to)).await?;
    diffs.retain(|diff| source.access.is_admin() || !diff.is_private);
    let channels = diffs.into_iter().map(|mut diff| {
        let total = diff.changes.len();
        diff.changes.truncate(MOST_CHANGES);
        json!({ "channel": diff.channel, "kind": diff.kind, "changes": diff.changes, "total": total })
    });
    Ok(Json(channels.collect()))
}
