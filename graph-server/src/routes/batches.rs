//! Starting or cancelling many runs, and pruning many threads, in one request.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use graph_core::ThreadId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Route;
use super::new_run::NewRun;
use crate::app::App;
use crate::extract::{Body, Pairs, Raw, typed};
use crate::records::OnExpiry;
use crate::reply::{Refusal, Reply};
use crate::runs::{Accepted, Active, RunRequest, detached};
use crate::types::{RunId, RunInfo, RunStatus, Stop};

const MAX_BATCH: usize = 1000;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/runs/batch", start, "Start many runs; each may have a `thread_id`")
            .takes::<Vec<NewRun>>()
            .gives::<Vec<RunInfo>>(),
        Route::post("/runs/cancel", cancel, "Cancel many runs")
            .query(&["action"])
            .takes::<RunChoice>()
            .status(StatusCode::NO_CONTENT),
        Route::post("/threads/prune", prune, "Delete many threads, or their history")
            .takes::<Pruning>()
            .gives::<Pruned>(),
    ]
}

fn check_size(count: usize) -> Reply<()> {
    let too_many =
        || Refusal::invalid(format!("a batch takes at most {MAX_BATCH} entries; send it in parts"));
    (count <= MAX_BATCH).then_some(()).ok_or_else(too_many)
}

async fn start(State(app): State<App>, Raw(body): Raw) -> Reply<Json<Vec<RunInfo>>> {
    let Value::Array(bodies) = body else { return Err(Refusal::invalid("the body must be a list of runs")) };
    check_size(bodies.len())?;
    let mut requests = Vec::new();
    for (index, body) in bodies.into_iter().enumerate() {
        requests.push(check(&app, body).await.map_err(|refusal| blame(index, refusal))?);
    }
    detached(submit_all(app, requests)).await.map(Json)
}

fn blame(index: usize, mut refusal: Refusal) -> Refusal {
    refusal.detail = format!("the batch's run at index {index} is refused: {}", refusal.detail);
    refusal
}

/// Finds a mistake before any run of the batch has started.
async fn check(app: &App, body: Value) -> Reply<RunRequest> {
    let Value::Object(fields) = body else { return Err(Refusal::invalid("it must be a JSON object")) };
    // In a batch, the JavaScript client sends its own names for the fields.
    let mut fields: Map<_, _> = fields.into_iter().map(|(name, value)| (snake_case(&name), value)).collect();
    fields.remove("signal");
    let thread = match fields.remove("thread_id") {
        None | Some(Value::Null) => None,
        Some(Value::String(id)) => Some(ThreadId::from(id)),
        Some(_) => return Err(Refusal::invalid("`thread_id` must be a text")),
    };
    let request = typed::<NewRun>(fields.into())?.into_request(app, thread, false).await?;
    if !request.creates_thread {
        app.thread(&request.thread).await?;
    }
    if let Some(served) = app.graphs.by_name(&request.terms.graph) {
        served.graph.thread(&request.thread).prepare(request.start.clone()).await?;
    }
    Ok(request)
}

fn snake_case(name: &str) -> String {
    let letters =
        name.chars().map(|it| [it.is_ascii_uppercase().then_some('_'), Some(it.to_ascii_lowercase())]);
    letters.flatten().flatten().collect()
}

/// If one is refused, those before it are rolled back, so that the client can send the batch again.
async fn submit_all(app: App, requests: Vec<RunRequest>) -> Reply<Vec<RunInfo>> {
    let mut accepted: Vec<Accepted> = Vec::new();
    for request in requests {
        let refusal = match app.runs.submit(request).await {
            Ok(run) => {
                accepted.push(run);
                continue;
            }
            Err(refusal) => refusal,
        };
        let (mut refusal, mut left) = (blame(accepted.len(), refusal), Vec::new());
        while let Some(Accepted { run, .. }) = accepted.pop() {
            if !app.runs.cancel(&*run, Stop::Rollback).await.unwrap_or(false) {
                left.insert(0, accepted.len());
            }
        }
        if !left.is_empty() {
            refusal.detail += &format!(". It was too late to roll back those at {left:?}");
        }
        return Err(refusal);
    }
    Ok(accepted.into_iter().map(|accepted| accepted.info).collect())
}

/// Give `status`, or `thread_id` with `run_ids`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RunChoice {
    thread_id: Option<String>,
    #[schemars(with = "Option<Vec<String>>")]
    run_ids: Option<Vec<RunId>>,
    status: Option<Unfinished>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Unfinished {
    Pending,
    Running,
    All,
}

async fn cancel(State(app): State<App>, query: Pairs, Body(choice): Body<RunChoice>) -> Reply<StatusCode> {
    let (stop, RunChoice { thread_id, run_ids, status }): (Stop, _) =
        (query.one("action")?.unwrap_or_default(), choice);
    if status.is_none() && (thread_id.is_none() || run_ids.is_none()) {
        return Err(Refusal::invalid("give `status`, or `thread_id` with `run_ids`"));
    }
    check_size(run_ids.as_ref().map_or(0, Vec::len))?;
    let status = match status {
        Some(Unfinished::Pending) => Some(RunStatus::Pending),
        Some(Unfinished::Running) => Some(RunStatus::Running),
        Some(Unfinished::All) | None => None,
    };
    let threads = match thread_id {
        Some(id) => vec![app.thread(&id.into()).await?.id],
        None => app.runs.busy_threads().await?.into_iter().collect(),
    };
    // All are chosen first, since cancelling one lets another start.
    let mut chosen: Vec<Arc<dyn Active>> = Vec::new();
    for thread in threads {
        if app.archive.thread(&thread).await?.is_some() {
            chosen.extend(app.runs.unfinished(&thread).await?);
        }
    }
    chosen.retain(|run| {
        run_ids.as_ref().is_none_or(|ids| ids.contains(&run.id()))
            && status.is_none_or(|it| it == run.info().status)
    });
    // Last first, so that none gets its turn.
    chosen.sort_by_key(|run| run.id());
    while let Some(run) = chosen.pop() {
        app.runs.cancel(&*run, stop).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pruning {
    /// Those that do not exist are skipped.
    thread_ids: Vec<String>,
    #[serde(default)]
    strategy: OnExpiry,
}

#[derive(Serialize, JsonSchema)]
struct Pruned {
    pruned_count: usize,
}

async fn prune(State(app): State<App>, Body(pruning): Body<Pruning>) -> Reply<Json<Pruned>> {
    check_size(pruning.thread_ids.len())?;
    let mut pruned_count = 0;
    for id in pruning.thread_ids {
        let Some(record) = app.archive.thread(id).await? else { continue };
        match pruning.strategy {
            OnExpiry::Delete => app.runs.delete_thread(&record.id).await?,
            OnExpiry::KeepLatest => app.runs.expire_thread(&record, OnExpiry::KeepLatest).await?,
        }
        pruned_count += 1;
    }
    Ok(Json(Pruned { pruned_count }))
}
