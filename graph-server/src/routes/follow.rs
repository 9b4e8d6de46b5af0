//! Waiting for a run's result, and reading its events.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_stream::stream;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_LOCATION, CONTENT_TYPE, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use graph_core::{CheckpointId, ThreadId};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Route;
use super::threads::newest_state;
use crate::app::App;
use crate::extract::{Ids, Pairs};
use crate::protocol;
use crate::reply::{JsonText, Refusal, Reply};
use crate::runs::{Active, Found, Past};
use crate::stream::{Reader, SseEvent};
use crate::types::{End, Failure, Mode, RunId, RunStatus, Stop};

pub(super) const EVENT_STREAM: &str = "text/event-stream";
const JSON: &str = "application/json";
/// The result of a run that has left no state.
const EMPTY: &str = "{}";
/// A wait sends white space this often, so that proxies and clients do not give up on it.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(5);
/// Marks where a client whose stream broke comes back. It would take an empty stream for the whole of the run,
/// and the last state that it saw for the result.
const RECONNECT: &str = "reconnect";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/threads/{thread_id}/runs/{run_id}/join", join, "Wait for a run's output")
            .query(&["cancel_on_disconnect"])
            .gives::<Value>(),
        Route::get(
            "/threads/{thread_id}/runs/{run_id}/stream",
            rejoin,
            "Join a run's stream, after `Last-Event-ID`",
        )
        .query(&["stream_mode", "cancel_on_disconnect", RECONNECT])
        .gives_text(EVENT_STREAM),
    ]
}

/// Clients put their base URL in front, so it is right wherever the router is mounted.
pub(super) fn location(thread: &ThreadId, run: RunId, rest: &str) -> String {
    format!("{}/runs/{run}{rest}", thread_location(thread))
}

pub(super) fn thread_location(thread: &ThreadId) -> String {
    format!("/threads/{}", utf8_percent_encode(thread.as_str(), ESCAPED))
}

/// Goes with a response, and cancels the run if that is dropped before the run's end.
#[derive(Default)]
pub(super) struct CancelOnDrop(Option<(App, Arc<dyn Active>)>);

impl CancelOnDrop {
    pub(super) fn new(app: &App, run: &Arc<dyn Active>, cancels: bool) -> Self {
        Self(cancels.then(|| (app.clone(), run.clone())))
    }

    fn attach_to(self, body: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
        Body::from_stream(body.inspect(move |_| _ = &self))
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        // In a drain, or once a token has expired, it is the server that leaves.
        if let Some((app, run)) =
            self.0.take().filter(|(app, _)| !app.runs.is_draining() && !app.access.has_lapsed())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { app.runs.cancel(&*run, Stop::Interrupt).await });
        }
    }
}

pub(super) fn events(
    app: &App,
    thread: &ThreadId,
    run: RunId,
    reader: Reader,
    on_drop: CancelOnDrop,
) -> Response {
    app.unread.watch(reader.mailbox());
    let places = [
        (CONTENT_LOCATION, location(thread, run, "")),
        (LOCATION, location(thread, run, &format!("/stream?{RECONNECT}=true"))),
    ];
    let kind = [(CONTENT_TYPE, EVENT_STREAM), (CACHE_CONTROL, "no-store")];
    (places, kind, [("x-accel-buffering", "no")], on_drop.attach_to(reader.into_body())).into_response()
}

/// The headers go at once, so that a client whose connection breaks knows where to ask again.
pub(super) fn result_when_ended(app: App, run: Arc<dyn Active>, on_drop: CancelOnDrop) -> Response {
    let thread = run.info().thread_id;
    let places = [
        (CONTENT_LOCATION, location(&thread, run.id(), "")),
        (LOCATION, location(&thread, run.id(), "/join")),
    ];
    (places, json_when_ready(final_result(app, run).boxed(), on_drop)).into_response()
}

/// Sends white space until there is a value, and breaks the connection if there is none. One future serves all
/// heartbeats, since reading a result can take longer than the time between two.
pub(super) fn json_when_ready(
    mut waiting: BoxFuture<'static, Option<Bytes>>,
    on_drop: CancelOnDrop,
) -> Response {
    let body = stream! {
        let result = loop {
            match tokio::time::timeout(HEARTBEAT, &mut waiting).await {
                Ok(result) => break result,
                Err(_) => yield Ok(Bytes::from_static(b"\n")),
            }
        };
        yield match result {
            Some(result) => Ok(result),
            None => Err(protocol::break_connection().await),
        };
    };
    ([(CONTENT_TYPE, JSON), (CACHE_CONTROL, "no-store")], on_drop.attach_to(body)).into_response()
}

/// `None` if the server stops first, or has no room for it.
async fn final_result(app: App, run: Arc<dyn Active>) -> Option<Bytes> {
    let End::Ended(ending) = run.ended().await else { return None };
    // Each client that waits makes its own text of the result.
    app.unread.room().await.ok()?;
    Some(match protocol::result_of(&ending) {
        Some(result) => result,
        None => stored_result(&app, &ending.run.thread_id, None).await.unwrap_or_else(|it| refused(&it)),
    })
}

/// The output at a checkpoint, or at the newest.
async fn stored_result(app: &App, thread: &ThreadId, at: Option<&CheckpointId>) -> Reply<Bytes> {
    let _turn = app.turn_to_load().await?;
    let Some(record) = app.archive.thread(thread).await? else { return Ok(EMPTY.into()) };
    let Some((served, newest)) = app.graphs.of_thread(&record).zip(newest_state(app, &record).await?) else {
        return Ok(EMPTY.into());
    };
    let mut state = match at {
        Some(at) if *at != newest.checkpoint.id => {
            drop(newest);
            served.graph.thread(thread).lazily().state_at(at).await?
        }
        _ => newest,
    };
    Ok(protocol::result(&served.output(&mut state), &state.interrupts, &state.waits)?)
}

async fn past_result(app: &App, past: &Past) -> Reply<Bytes> {
    match &past.run.info.error {
        Some(failure) => Ok(protocol::failed(failure)),
        None => stored_result(app, &past.run.info.thread_id, past.run.checkpoint.as_ref()).await,
    }
}

fn failure(refusal: &Refusal) -> Failure {
    let code = if refusal.status == StatusCode::NOT_FOUND { "NOT_FOUND" } else { Failure::OTHER };
    Failure::new(code, &refusal.detail)
}

fn refused(refusal: &Refusal) -> Bytes {
    protocol::failed(&failure(refusal))
}

async fn join(
    State(app): State<App>,
    Ids((thread, id)): Ids<(ThreadId, RunId)>,
    query: Pairs,
) -> Reply<Response> {
    Ok(match app.runs.find(&thread, id).await {
        Ok(Found::Active(run)) => {
            let on_drop = CancelOnDrop::new(&app, &run, query.flag("cancel_on_disconnect")?);
            result_when_ended(app, run, on_drop)
        }
        Ok(Found::Past(past)) => match past.result {
            Some(result) => ([(CONTENT_TYPE, JSON)], result).into_response(),
            None => JsonText(past_result(&app, &past).await?).into_response(),
        },
        // The protocol tells of an unknown run in the body.
        Err(refusal) if refusal.status == StatusCode::NOT_FOUND => {
            JsonText(refused(&refusal)).into_response()
        }
        Err(refusal) => return Err(refusal),
    })
}

async fn rejoin(
    State(app): State<App>,
    Ids((thread, id)): Ids<(ThreadId, RunId)>,
    query: Pairs,
    headers: HeaderMap,
) -> Reply<Response> {
    let (modes, cancels) = (query.all::<Mode>("stream_mode")?, query.flag("cancel_on_disconnect")?);
    let after = headers.get("last-event-id").and_then(|id| id.to_str().ok()).filter(|id| !id.is_empty());
    let mut on_drop = CancelOnDrop::default();
    let reader = match app.runs.find(&thread, id).await {
        Ok(Found::Active(run)) => {
            on_drop = CancelOnDrop::new(&app, &run, cancels);
            run.join(after).await?
        }
        Ok(Found::Past(past)) => match app.runs.replay(&past, after).await? {
            Some(reader) => reader,
            None => Reader::of(last_events(&app, &past, after.is_some()).await?),
        },
        Err(refusal) if refusal.status == StatusCode::NOT_FOUND => {
            Reader::of(vec![SseEvent::error(&failure(&refusal))])
        }
        Err(refusal) => return Err(refusal),
    };
    let reader = if query.flag(RECONNECT)? && after.is_none() {
        reader.or_ending(missed_ending(app.clone(), thread.clone(), id))
    } else {
        reader
    };
    Ok(events(&app, &thread, id, reader.only(modes), on_drop))
}

pub(super) async fn missed_ending(app: App, thread: ThreadId, id: RunId) -> Vec<SseEvent> {
    // A run that was rolled back leaves no record, and has no ending.
    let lines = match app.runs.find(&thread, id).await {
        Ok(Found::Past(past)) => last_events(&app, &past, true).await,
        Err(refusal) if refusal.status != StatusCode::NOT_FOUND => Err(refusal),
        _ => Ok(Vec::new()),
    };
    lines.unwrap_or_else(|refusal| vec![SseEvent::error(&failure(&refusal))])
}

/// The end of a stream whose events are no longer kept.
async fn last_events(app: &App, past: &Past, wants_replay: bool) -> Reply<Vec<SseEvent>> {
    let run = &past.run.info;
    let mut lines = Vec::from_iter(run.error.as_ref().map(SseEvent::error));
    if wants_replay && run.status == RunStatus::Success {
        let result = match &past.result {
            Some(kept) => kept.clone(),
            None => past_result(app, past).await?,
        };
        let fields: HashMap<String, &RawValue> = serde_json::from_slice(&result).unwrap_or_default();
        if let Some(asked) = fields.get(protocol::INTERRUPT) {
            lines.push(SseEvent::new(Mode::Updates, "updates", json!({ protocol::INTERRUPT: asked })));
        }
        lines.push(SseEvent::of_text(Some(Mode::Values), "values", result.into()));
        lines.retain(|line| line.mode.is_some_and(|mode| run.kwargs.stream_mode.contains(&mode)));
    }
    Ok(lines)
}
