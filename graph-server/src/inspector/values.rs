//! Channels' values, in pieces that do not grow with a conversation.

use axum::Json;
use axum::extract::State;
use graph_core::{Archive, CheckpointId, Snapshot, StoredValues, Text, ThreadId};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Place, Source, history};
use crate::extract::Params;
use crate::reply::{Refusal, Reply};

pub(super) const FILES: &str = "files/1";
/// How many items of a list are sent at once. `inspector/views/pages.js` has the same number.
const PAGE: usize = 100;
const MOST_CHANGES: usize = 200;

#[derive(Deserialize)]
pub(super) struct At {
    at: Option<CheckpointId>,
}

/// A checkpoint as it was saved or, without `at`, the graph's newest with its pending questions.
pub(super) async fn state(
    State(source): State<Source>,
    Params(place): Params<Place>,
    Params(At { at }): Params<At>,
) -> Reply<Json<Value>> {
    let snapshot = match at {
        Some(at) => source.archive.state_at(&place.thread, &at).await?,
        None => head(&source.archive, &place).await?,
    };
    let StoredValues { values, kinds, pending, .. } = snapshot.state;
    let channels: Vec<_> =
        values.into_iter().map(|(name, value)| abridged(&name, kinds.get(&name), value)).collect();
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

async fn head(archive: &Archive, place: &Place) -> Reply<Snapshot<StoredValues>> {
    if place.graph.is_root() {
        return Ok(archive.state(&place.thread).await?);
    }
    let newest = history::newest(archive, place).await?.ok_or_else(|| history::no_checkpoint(place))?;
    let mut snapshot = archive.state_at(&place.thread, &newest.id).await?;
    if !snapshot.next.is_empty() {
        // Only the root graph knows which questions have been answered.
        let inside = format!("{}/", place.graph);
        Snapshot { interrupts: snapshot.interrupts, waits: snapshot.waits, .. } =
            archive.state(&place.thread).await?;
        snapshot.waits.retain(|wait| format!("{}/", wait.source).starts_with(&inside));
        snapshot.interrupts.retain(|question| question.id.as_str().starts_with(&inside));
    }
    Ok(snapshot)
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

/// A list keeps its last page, and a file its size.
fn abridged(name: &Text, kind: Option<&Text>, mut value: Value) -> Value {
    let mut start = 0;
    match &mut value {
        Value::Array(items) => {
            start = items.len().saturating_sub(PAGE);
            items.drain(..start);
        }
        Value::Object(files) if kind.is_some_and(|kind| kind.as_str() == FILES) => {
            files.values_mut().for_each(|file| *file = size(file).into());
        }
        _ => {}
    }
    json!({ "name": name, "kind": kind, "value": value, "start": start })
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
    async fn channel(&self, archive: &Archive) -> Reply<Value> {
        let Self { thread, at, channel, .. } = self;
        let value = archive.state_at(thread, at).await?.state.values.remove(channel);
        value.ok_or_else(|| Refusal::not_found(format!("checkpoint `{at}` has no channel `{channel}`")))
    }
}

pub(super) async fn items(State(source): State<Source>, Params(part): Params<Part>) -> Reply<Json<Value>> {
    let Value::Array(items) = part.channel(&source.archive).await? else {
        return Err(Refusal::invalid(format!("the channel `{}` is not a list", part.channel)));
    };
    let items: Vec<_> = items.into_iter().skip(part.start).take(PAGE).collect();
    Ok(Json(json!({ "start": part.start, "items": items })))
}

pub(super) async fn entry(State(source): State<Source>, Params(part): Params<Part>) -> Reply<Json<Value>> {
    let missing = || Refusal::not_found(format!("the channel `{}` has no `{}`", part.channel, part.key));
    let map = part.channel(&source.archive).await?;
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
    let channels =
        source.archive.diff((&thread, &from), (&thread, &to)).await?.into_iter().map(|mut diff| {
            let total = diff.changes.len();
            diff.changes.truncate(MOST_CHANGES);
            json!({ "channel": diff.channel, "kind": diff.kind, "changes": diff.changes, "total": total })
        });
    Ok(Json(channels.collect()))
}
