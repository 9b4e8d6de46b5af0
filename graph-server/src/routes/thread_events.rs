//! A thread's event stream, which stays open across runs.

use std::pin::pin;
use std::time::Duration;

use async_stream::{stream, try_stream};
use axum::body::{Body as ResponseBody, Bytes};
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};
use graph_core::storage::now_ms;
use graph_core::{Status, ThreadId, ThreadRecord};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use super::Route;
use super::follow::{EVENT_STREAM, HEARTBEAT};
use crate::app::App;
use crate::extract::{Body, Ids};
use crate::protocol;
use crate::reply::Reply;
use crate::runs::{Found, Past, detached, stopping};
use crate::stream::{Closure, Subscriber, Subscription, Taken, before_run, end_of_run};
use crate::types::{End, Ending, Mode, RunId, RunStatus};

/// Python's client opens a watcher just before or just after it starts a run, and takes the first ending that it gets
/// for that run's. So a watcher on an idle thread gets the last run only if no watcher has had its result, and no new
/// run comes in this time.
const WAIT_FOR_NEW_RUN_MS: u64 = 1000;
/// A watcher's client cannot have started a run that is older than this.
const OWN_RUN_MS: u64 = 30_000;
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
    Body(subscription): Body<Subscription>,
) -> Reply<Response> {
    subscription.check()?;
    let thread = app.thread(&thread).await?;
    let runs = app.runs.latest(&thread.id).await?;
    let cursor = match subscription.is_watcher() && subscription.since.is_none() {
        true => Cursor::of_watcher(&app, &thread, &runs).await?,
        false => Cursor::new(&thread, &runs, subscription.since),
    };
    let is_watcher = subscription.is_watcher();
    Ok(respond(events(app, cursor, Subscriber::new(subscription), is_watcher)))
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
    is_watcher: bool,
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
            let ending = outcome.ending(&app, subscriber.needs_state(&progress)).await?;
            // First, so that the client's next watcher finds it.
            if is_watcher && !ending.is_paused && ending.run.status != RunStatus::Interrupted {
                app.runs.note_watched(&ending.run.thread_id, ending.run.run_id).await;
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
                let _ = sender.send(Ending { is_paused, interrupts, ..Ending::from(ending.finished()) });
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
                ending if needs_state => Past { run: ending.finished(), result: None },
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
    /// Where to go back to, if no run has come by then.
    fallback: Option<(Instant, RunId)>,
}

impl Cursor {
    pub(super) fn at(thread: &ThreadRecord, from: Option<RunId>) -> Self {
        Self { thread: thread.id.clone(), created_ms: thread.created_ms, from, fallback: None }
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

    async fn of_watcher(app: &App, thread: &ThreadRecord, runs: &[Found]) -> Reply<Self> {
        let unfinished = runs.iter().find(|run| matches!(run, Found::Active(_)));
        let last = match unfinished.or(runs.last()) {
            Some(Found::Past(past)) => &past.run.info,
            other => return Ok(Self::at(thread, other.map(Found::id))),
        };
        let mut cursor = Self::at(thread, Some(successor(last.run_id)));
        let age_ms = now_ms().saturating_sub(last.run_id.time_ms());
        let may_be_own = last.kwargs.has(Mode::ThreadEvents) && age_ms <= OWN_RUN_MS;
        if (may_be_own || thread.status != Status::Done)
            && !app.runs.was_watched(&thread.id, last.run_id).await?
        {
            // A run's own watcher comes a moment after it, and so hardly waits.
            let wait_ms = if may_be_own { age_ms.min(WAIT_FOR_NEW_RUN_MS) } else { WAIT_FOR_NEW_RUN_MS };
            cursor.fallback = Some((Instant::now() + Duration::from_millis(wait_ms), last.run_id));
        }
        Ok(cursor)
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
                (self.from, self.fallback) = (Some(successor(run.id())), None);
                return Ok(Some(run));
            }
            let is_serving = match self.fallback {
                None => changed.await,
                Some((deadline, earlier)) => timeout_at(deadline, changed).await.unwrap_or_else(|_| {
                    (self.from, self.fallback) = (Some(earlier), None);
                    true
                }),
            };
            if !is_serving {
                return Err(stopping());
            }
        }
    }
}

pub(super) fn successor(run: RunId) -> RunId {
    run.after(run)
}
