//! The streams of a thread's runs, one after another.

use async_stream::try_stream;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};
use graph_core::ThreadId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Route;
use super::follow::{EVENT_STREAM, missed_ending, thread_location};
use super::thread_events::{Cursor, Outcome, START, respond, successor};
use crate::app::App;
use crate::extract::{Ids, Pairs};
use crate::reply::Reply;
use crate::runs::{Found, Joined, stopping};
use crate::stream::Reader;
use crate::types::RunId;

/// An id is a run's, a slash, and one of these or an id in the run's own stream.
const BEGUN: &str = "begun";
const DONE: &str = "done";
const METADATA: &str = "event: metadata\n";

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ThreadMode {
    RunModes,
    Lifecycle,
}

pub(super) fn routes() -> Vec<Route> {
    let route =
        Route::get("/threads/{thread_id}/stream", join, "Join a thread's runs, after `Last-Event-ID`");
    vec![route.query(&["stream_mode"]).gives_text(EVENT_STREAM)]
}

async fn join(
    State(app): State<App>,
    Ids(thread): Ids<ThreadId>,
    query: Pairs,
    headers: HeaderMap,
) -> Reply<Response> {
    let modes = query.all::<ThreadMode>("stream_mode")?;
    let has_events = modes.is_empty() || modes.contains(&ThreadMode::RunModes);
    let thread = app.thread(&thread).await?;
    let joined = has_events.then(|| app.runs.keep_events(&thread.id));
    let last_id = headers.get("last-event-id").and_then(|id| id.to_str().ok()).filter(|id| !id.is_empty());
    let seen: Option<(RunId, String)> = last_id
        .and_then(|id| id.split_once('/'))
        .and_then(|(run, event)| Some((run.parse().ok()?, event.to_owned())));
    let from = match &seen {
        Some((run, event)) if event == DONE => Some(successor(*run)),
        Some((run, _)) => Some(*run),
        None if last_id.is_some() => None,
        None => {
            let runs = app.runs.latest(&thread.id).await?;
            let unfinished = runs.iter().find(|run| matches!(run, Found::Active(_))).map(Found::id);
            unfinished.or_else(|| runs.last().map(|run| successor(run.id())))
        }
    };
    let mode = if has_events { "run_modes" } else { "lifecycle" };
    let again = [(LOCATION, format!("{}/stream?stream_mode={mode}", thread_location(&thread.id)))];
    let cursor = Cursor::at(&thread, from);
    Ok((again, respond(events(app, thread.id.clone(), cursor, seen, joined))).into_response())
}

fn events(
    app: App,
    thread: ThreadId,
    mut cursor: Cursor,
    mut seen: Option<(RunId, String)>,
    joined: Option<Joined>,
) -> impl Stream<Item = Reply<Bytes>> + Send {
    try_stream! {
        while let Some(run) = cursor.next(&app).await? {
            let id = run.id();
            let after = seen.take().filter(|(run, _)| *run == id).map(|(_, event)| event);
            let reader = match &run {
                _ if joined.is_none() => None,
                Found::Active(run) => Some(run.join(after.as_deref().or(START)).await?),
                Found::Past(past) => {
                    let kept = app.runs.replay(past, after.as_deref().or(START)).await?;
                    Some(kept.unwrap_or_else(|| Reader::of(Vec::new())))
                }
            };
            let outcome = Outcome::of(run);
            if after.is_none() {
                yield metadata(id, BEGUN, &json!({ "run_id": id, "attempt": 1 }));
            }
            if let Some(reader) = reader {
                app.unread.watch(reader.mailbox());
                let reader = reader.or_ending(missed_ending(app.clone(), thread.clone(), id));
                let mut body = Box::pin(reader.into_body());
                let mut may_repeat_start = after.is_none_or(|event| event == BEGUN);
                while let Some(text) = body.next().await {
                    let mut text = text.map_err(|_| stopping())?;
                    if text.starts_with(METADATA.as_bytes()) && std::mem::take(&mut may_repeat_start) {
                        let end = text.windows(2).position(|pair| pair == b"\n\n");
                        text = text.slice(end.map_or(0, |end| end + 2)..);
                    }
                    yield with_run_in_ids(id, text);
                }
            }
            outcome.wait().await?;
            yield metadata(id, DONE, &json!({ "run_id": id, "status": "run_done" }));
        }
    }
}

fn metadata(run: RunId, id: &str, data: &Value) -> Bytes {
    format!("{METADATA}data: {data}\nid: {run}/{id}\n\n").into()
}

/// Data has no line break, so only an id's line follows one and starts like this.
fn with_run_in_ids(run: RunId, text: Bytes) -> Bytes {
    let lines = std::str::from_utf8(&text).ok().filter(|lines| lines.contains("\nid: "));
    let changed = lines.map(|lines| lines.replace("\nid: ", &format!("\nid: {run}/")));
    changed.map_or(text, Bytes::from)
}
