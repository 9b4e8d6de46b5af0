//! Creating, listing and cancelling runs.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_LOCATION;
use axum::response::{IntoResponse, Response};
use graph_core::{Status, ThreadId};
use serde::Deserialize;
use serde_json::Value;

use super::follow::{self, CancelOnDrop, EVENT_STREAM, location};
use super::new_run::NewRun;
use super::{Route, page_size};
use crate::app::App;
use crate::extract::{Body, Ids, Pairs};
use crate::protocol::select;
use crate::reply::{Refusal, Reply};
use crate::runs::{Accepted, Found, detached};
use crate::types::{RunId, RunInfo, Stop};

const RUNS: &str = "/threads/{thread_id}/runs";
const RUN: &str = "/threads/{thread_id}/runs/{run_id}";
/// The entry in a run's metadata that tells a repeated request, and how many of the newest runs are searched for it.
const REQUEST_KEY: &str = "request_key";
const RUNS_WITH_KEYS: usize = 20;

pub(super) fn routes() -> Vec<Route> {
    let starts = [
        Route::post(RUNS, create, "Start a run").gives::<RunInfo>(),
        Route::post("/threads/{thread_id}/runs/wait", wait, "Run, and get the output").gives::<Value>(),
        Route::post("/threads/{thread_id}/runs/stream", stream, "Run, and stream").gives_text(EVENT_STREAM),
        Route::post("/runs", create, "Start a run in a temporary thread").gives::<RunInfo>(),
        Route::post("/runs/wait", wait, "Run in a temporary thread, and get the output").gives::<Value>(),
        Route::post("/runs/stream", stream, "Run in a temporary thread, and stream").gives_text(EVENT_STREAM),
    ];
    let others = [
        Route::get(RUNS, list, "List runs, newest first")
            .query(&["limit", "offset", "status", "select"])
            .gives::<Vec<RunInfo>>(),
        Route::get(RUN, get, "Get a run").gives::<RunInfo>(),
        Route::delete(RUN, delete, "Forget a run that has ended").status(StatusCode::NO_CONTENT),
        Route::post(
            "/threads/{thread_id}/runs/{run_id}/cancel",
            cancel,
            "Cancel a run; with `wait`, as a join",
        )
        .query(&["wait", "action"])
        .status(StatusCode::ACCEPTED),
    ];
    starts.map(Route::takes::<NewRun>).into_iter().chain(others).collect()
}

#[derive(Deserialize)]
struct Place {
    thread_id: Option<ThreadId>,
}

async fn submit(app: &App, place: Place, new: NewRun, is_watched: bool) -> Reply<(Accepted, CancelOnDrop)> {
    if let Some(RunInfo { run_id, .. }) = earlier_with_key(app, &place, &new).await? {
        return Err(Refusal::conflict(format!(
            "this `{REQUEST_KEY}` has started run `{run_id}`; join that run"
        )));
    }
    let (app, cancels) = (app.clone(), new.cancels_on_disconnect());
    let request = new.into_request(&app, place.thread_id, is_watched).await?;
    let submitting = async move {
        let accepted = app.runs.submit(request).await?;
        let on_drop = CancelOnDrop::new(&app, &accepted.run, cancels);
        Ok((accepted, on_drop))
    };
    // A run is accepted even if its client leaves meanwhile, and must get its `CancelOnDrop` then too.
    if cancels { detached(submitting).await } else { submitting.await }
}

async fn create(State(app): State<App>, Ids(place): Ids<Place>, Body(new): Body<NewRun>) -> Reply<Response> {
    let info = match earlier_with_key(&app, &place, &new).await? {
        Some(info) => info,
        None => app.runs.submit(new.into_request(&app, place.thread_id, false).await?).await?.info,
    };
    Ok(([(CONTENT_LOCATION, location(&info.thread_id, info.run_id, ""))], Json(info)).into_response())
}

/// The run that this request has already started, if it comes again because its reply was lost.
async fn earlier_with_key(app: &App, place: &Place, new: &NewRun) -> Reply<Option<RunInfo>> {
    let (Some(thread), Some(key)) = (&place.thread_id, new.metadata.get(REQUEST_KEY)) else {
        return Ok(None);
    };
    let _turn = app.turn_to_load().await?;
    let runs = app.runs.list(thread, None, RUNS_WITH_KEYS).await?;
    Ok(runs.into_iter().find(|run| run.metadata.get(REQUEST_KEY) == Some(key)))
}

async fn wait(State(app): State<App>, Ids(place): Ids<Place>, Body(new): Body<NewRun>) -> Reply<Response> {
    let (Accepted { run, .. }, on_drop) = submit(&app, place, new, false).await?;
    Ok(follow::result_when_ended(app, run, on_drop))
}

async fn stream(State(app): State<App>, Ids(place): Ids<Place>, Body(new): Body<NewRun>) -> Reply<Response> {
    let (Accepted { run, info, reader }, on_drop) = submit(&app, place, new, true).await?;
    let reader = match reader {
        Some(reader) => reader,
        None => run.join(None).await?,
    };
    Ok(follow::events(&app, &info.thread_id, info.run_id, reader, on_drop))
}

async fn list(State(app): State<App>, Ids(thread): Ids<ThreadId>, query: Pairs) -> Reply<Json<Vec<Value>>> {
    app.thread(&thread).await?;
    let (offset, fields) = (query.number("offset")?.unwrap_or(0), query.all("select")?);
    let wanted = offset.saturating_add(page_size(query.number("limit")?)?);
    let _turn = app.turn_to_load().await?;
    let runs = app.runs.list(&thread, query.one("status")?, wanted).await?;
    runs.into_iter().skip(offset).map(|run| select(run, &fields)).collect::<Reply<_>>().map(Json)
}

async fn get(State(app): State<App>, Ids((thread, id)): Ids<(ThreadId, RunId)>) -> Reply<Json<RunInfo>> {
    Ok(Json(match app.runs.find(&thread, id).await? {
        Found::Active(run) => run.info(),
        Found::Past(past) => past.run.info,
    }))
}

async fn delete(State(app): State<App>, Ids((thread, id)): Ids<(ThreadId, RunId)>) -> Reply<StatusCode> {
    app.runs.forget(&thread, id).await.map(|()| StatusCode::NO_CONTENT)
}

async fn cancel(
    State(app): State<App>,
    Ids((thread, id)): Ids<(ThreadId, RunId)>,
    query: Pairs,
) -> Reply<Response> {
    let (waits, stop) = (query.flag("wait")?, query.one("action")?.unwrap_or_default());
    match app.runs.find(&thread, id).await? {
        Found::Active(run) if app.runs.cancel(&*run, stop).await? => Ok(if waits {
            follow::result_when_ended(app, run, CancelOnDrop::default())
        } else {
            StatusCode::ACCEPTED.into_response()
        }),
        _ if matches!(stop, Stop::Interrupt) && stop_waiting(&app, &thread, id).await? => {
            Ok(StatusCode::ACCEPTED.into_response())
        }
        _ => Err(Refusal::not_found(format!("run `{id}` has ended, so there is nothing to cancel"))),
    }
}

/// A run that has left its thread waiting would otherwise go on when that is woken.
async fn stop_waiting(app: &App, thread: &ThreadId, id: RunId) -> Reply<bool> {
    if app.archive.thread(thread).await?.is_none_or(|record| record.status != Status::Waiting) {
        return Ok(false);
    }
    let stop = async {
        let is_newest = app.runs.list(thread, None, 1).await?.first().is_some_and(|run| run.run_id == id);
        Ok(is_newest && app.archive.stop_waiting(thread).await?)
    };
    app.runs.while_idle(thread, stop).await
}
