//! A thread's event stream, which stays open across runs.

use std::pin::pin;
use std::time::Duration;

use async_stream::{stream, try_stream};
use axum::body::{Body as ResponseBody, Bytes};
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, USER_AGENT};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};
use graph_core::storage::now_ms;
use graph_core::{ThreadId, ThreadRecord};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::Route;
use super::follow::{EVENT_STREAM, HEARTBEAT};
use crate::app::App;
use crate::extract::{Body, Ids};
use crate::protocol;
use crate::reply::Reply;
use crate::runs::{Found, Past, detached, stopping};
use crate::stream::{Closure, Subscriber, Subscription, Taken, before_run, end_of_run};
use crate::types::{End, Ending, Failure, Mode, RunId, RunStatus};

/// How far apart a Python client's watcher and its command are taken to arrive.
const COMMAND_GAP_MS: u64 = 1000;
/// The event id that stands for a stream's start.
pub(super) const START: Option<&str> = Some("-1");

pub(super) fn routes() -> Vec<Route> {
    let route =
        Route::post("/threads/{thread_id}/stream/events", subscribe, "Stream a thread's events, across runs");
    vec![route.takes::<Subscription>().gives_text(EVENT_STREAM)]
}

async fn subscribe(
    State(app): State<App>,
    Ids(thread): Ids<ThreadId>,
    headers: HeaderMap,
    Body(subscription): Body<Subscription>,
) -> Reply<Response> {
    subscription.check()?;
    let thread = app.thread(&thread).await?;
    let runs = app.runs.latest(&thread.id).await?;
    let is_python = headers.get(USER_AGENT).is_some_and(|it| it.as_bytes().starts_with(b"langgraph-sdk-py/"));
    let mut cursor = Cursor::new(&thread, &runs, subscription.since);
    let is_new_watcher = is_python && subscription.is_watcher() && subscription.since.is_none();
    Ok(respond(try_stream! {
        // In the body, since the client gives up on headers that are late.
        if is_new_watcher {
            cursor = Cursor::of_watcher(&app, &thread, runs).await?;
        } else {
            drop(runs);
        }
        drop(thread);
        for await text in events(app, cursor, Subscriber::new(subscription), is_python) {
            yield text?;
        }
    }))
}

pub(super) fn respond(events: impl Stream<Item = Reply<Bytes>> + Send + 'static) -> Response {
    let body = stream! {
        let mut events = pin!(events);
        loop {
            match timeout(HEARTBEAT, events.next()).await {
                Ok(Some(Ok(text))) => yield Ok(text),
                // Clients then reconnect, and lose nothing.
                Ok(Some(Err(_))) => yield Err(protocol::break_connection().await),
                Ok(None) => break,
                Err(_) => yield Ok(Bytes::from_static(b": heartbeat\n\n")),
            }
        }
    };
    let kind = [(CONTENT_TYPE, EVENT_STREAM), (CACHE_CONTROL, "no-store")];
    (kind, [("x-accel-buffering", "no")], ResponseBody::from_stream(body)).into_response()
}

/// Ends when it finds that the thread was deleted.
fn events(
    app: App,
    mut cursor: Cursor,
    mut subscriber: Subscriber,
    is_python: bool,
) -> impl Stream<Item = Reply<Bytes>> + Send {
    try_stream! {
        while let Some(run) = cursor.next(&app).await? {
            let info = match &run {
                Found::Active(run) => run.info(),
                Found::Past(past) => past.run.info.clone(),
            };
            let graph = app.graphs.by_name_or_id(info.graph()).map_or(&info.assistant_id, |it| &it.name);
            let mut progress = subscriber.turn_to(info.run_id, graph);
            let has_events = info.kwargs.has(Mode::ThreadEvents);
            drop(info);
            let reader = match &run {
                _ if !has_events => None,
                Found::Active(run) => Some(run.join(START).await?),
                Found::Past(past) => app.runs.replay(past, START).await?,
            };
            let outcome = Outcome::of(run);
            if let Some(reader) = reader {
                app.unread.watch(reader.mailbox());
                loop {
                    match reader.mailbox().take().await {
                        Taken::Post(frame) => subscriber.frame(&mut progress, frame),
                        Taken::Missed(count) => subscriber.missed(&mut progress, count),
                        Taken::Closed(Closure::Complete) => break,
                        Taken::Closed(Closure::BrokenOff) => Err(stopping())?,
                    }
                    for text in subscriber.take() {
                        yield text;
                    }
                }
            }
            subscriber.start(&mut progress);
            for text in subscriber.take() {
                yield text;
            }
            let mut ending = outcome.ending(&app, subscriber.needs_state(&progress)).await?;
            // Python's client waits on after `interrupted`, for an answer that a cancelled run will never get.
            if is_python && ending.run.status == RunStatus::Interrupted && !ending.is_rolled_back {
                ending.run.error = Some(Failure::new("CANCELLED", "the run was cancelled"));
            }
            subscriber.end(progress, &ending);
            drop(ending);
            for text in subscriber.take() {
                yield text;
            }
        }
    }
}

/// How a client will learn of a run's ending.
pub(super) enum Outcome {
    Coming(oneshot::Receiver<Ending>),
    Stored(Box<Past>),
}

impl Outcome {
    /// A client that has stopped reading must not keep a finished run's events and state in memory. So a task waits for
    /// the run, and passes on its ending without those.
    pub(super) fn of(run: Found) -> Self {
        let run = match run {
            Found::Active(run) => run,
            Found::Past(past) => return Self::Stored(past),
        };
        let (mut sender, receiver) = oneshot::channel();
        tokio::spawn(async move {
            let end = tokio::select! {
                end = run.ended() => end,
                () = sender.closed() => return,
            };
            if let End::Ended(ending) = end {
                let (is_paused, interrupts) = (ending.is_paused, ending.interrupts.clone());
                let (is_rolled_back, rest) = (ending.is_rolled_back, Ending::from(ending.finished()));
                let _ = sender.send(Ending { is_paused, is_rolled_back, interrupts, ..rest });
            }
        });
        Self::Coming(receiver)
    }

    pub(super) async fn wait(self) -> Reply<()> {
        match self {
            Self::Coming(receiver) => receiver.await.map(drop).map_err(|_| stopping()),
            Self::Stored(_) => Ok(()),
        }
    }

    async fn ending(self, app: &App, needs_state: bool) -> Reply<Ending> {
        let past = match self {
            Self::Stored(past) => *past,
            Self::Coming(receiver) => match receiver.await.map_err(|_| stopping())? {
                ending if needs_state && !ending.is_rolled_back => {
                    Past { run: ending.finished(), result: None }
                }
                ending => return Ok(ending),
            },
        };
        // In a task of its own, so that a client which stops reading does not keep its turn.
        let app = app.clone();
        detached(async move {
            let _turn = app.turn_to_load().await?;
            app.runs.recall(past).await
        })
        .await
    }
}

/// Which of a thread's runs a client gets next.
pub(super) struct Cursor {
    thread: ThreadId,
    /// Tells the thread from a later one with its id.
    created_ms: u64,
    /// The least id that the run can have.
    from: Option<RunId>,
}

impl Cursor {
    pub(super) fn at(thread: &ThreadRecord, from: Option<RunId>) -> Self {
        Self { thread: thread.id.clone(), created_ms: thread.created_ms, from }
    }

    fn new(thread: &ThreadRecord, runs: &[Found], since: Option<u64>) -> Self {
        let Some(newest) = runs.last() else { return Self::at(thread, None) };
        let unfinished = runs.iter().find(|run| matches!(run, Found::Active(_)));
        let current = unfinished.unwrap_or(newest).id();
        // Without `since`, the current run and those that were still going on when it was created.
        let is_owed = |run: &&Found| match (run, since) {
            (Found::Active(_), _) => true,
            (Found::Past(past), Some(since)) => end_of_run(&past.run.info) > since,
            (Found::Past(past), None) => {
                run.id() == current || past.run.info.updated_ms() > current.time_ms()
            }
        };
        // A command's reply names the start of its run.
        let started = runs.iter().find(|run| since == Some(before_run(run.id())));
        let first = started.or_else(|| runs.iter().find(is_owed)).map(Found::id);
        Self::at(thread, Some(first.unwrap_or_else(|| successor(newest.id()))))
    }

    /// Python's client opens a watcher as it sends its command, and takes the first result there for its own run's.
    /// The watcher names no run, and either request can arrive first. So this gives the command time to come, and then
    /// starts at the newest run. It never goes past that one, whose result the client may be waiting for.
    async fn of_watcher(app: &App, thread: &ThreadRecord, runs: Vec<Found>) -> Reply<Self> {
        let mut later = Self::at(thread, runs.last().map(|run| successor(run.id())));
        let Some(newest) = newest_for_watcher(runs) else { return Ok(later) };
        let id = newest.id();
        // A run that has only just begun is very likely the client's, so its result is not held back.
        let is_fresh =
            matches!(newest, Found::Active(_)) && now_ms().saturating_sub(id.time_ms()) < COMMAND_GAP_MS;
        let outcome = Outcome::of(newest);
        tokio::select! {
            next = later.next(app) => drop(next?),
            ended = outcome.wait(), if is_fresh => ended?,
            () = sleep(Duration::from_millis(COMMAND_GAP_MS)) => {}
        }
        let newest = newest_for_watcher(app.runs.latest(&thread.id).await?);
        Ok(Self::at(thread, Some(newest.map_or(id, |run| run.id()))))
    }

    /// Waits for the next run; `None` once the thread is gone.
    pub(super) async fn next(&mut self, app: &App) -> Reply<Option<Found>> {
        loop {
            let changed = app.runs.next_change(&self.thread).await?;
            let next =
                app.runs.latest(&self.thread).await?.into_iter().find(|run| Some(run.id()) >= self.from);
            // After the runs are read, so that they cannot be those of a later thread.
            if app.archive.thread(&self.thread).await?.is_none_or(|now| now.created_ms != self.created_ms) {
                return Ok(None);
            }
            if let Some(run) = next {
                self.from = Some(successor(run.id()));
                return Ok(Some(run));
            }
            if !changed.await {
                return Err(stopping());
            }
        }
    }
}

/// The last unfinished run that a command may have started; or else the current run, or the last.
fn newest_for_watcher(mut runs: Vec<Found>) -> Option<Found> {
    let has_events =
        |run: &Found| matches!(run, Found::Active(run) if run.info().kwargs.has(Mode::ThreadEvents));
    let current = runs.iter().position(|run| matches!(run, Found::Active(_)));
    match runs.iter().rposition(has_events).or(current) {
        Some(index) => Some(runs.swap_remove(index)),
        None => runs.pop(),
    }
}

pub(super) fn successor(run: RunId) -> RunId {
    run.after(run)
}
