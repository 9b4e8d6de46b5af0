//! Creating, reading, labelling, copying and deleting threads.

use axum::extract::State;
use axum::http::StatusCode;
use graph_core::housekeeping::IfExists;
use graph_core::wire::JsonSnapshot;
use graph_core::{ErrorKind, Status, ThreadId, ThreadRecord};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::ttl::{self, Ttl};
use super::{Route, refuse_any};
use crate::app::App;
use crate::extract::{Body, Ids, Pairs};
use crate::protocol::{Thread, ThreadStatus};
use crate::reply::{JsonText, Refusal, Reply};
use crate::types::{Failure, RunStatus};
use crate::weight;

const THREAD: &str = "/threads/{thread_id}";

/// In all of a request's `supersteps` together. They are applied without a pause, and saved in one transaction.
const MAX_UPDATES: usize = 1000;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/threads", create, "Create a thread").takes::<NewThread>().gives::<Thread>(),
        Route::get(THREAD, get, "Get a thread").query(&["include"]).gives::<Thread>(),
        Route::patch(THREAD, label, "Merge into a thread's metadata").takes::<Labels>().gives::<Thread>(),
        Route::delete(THREAD, delete, "Cancel a thread's runs and delete it").status(StatusCode::NO_CONTENT),
        Route::post("/threads/{thread_id}/copy", copy, "Copy a thread with its history").gives::<Thread>(),
    ]
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct NewThread {
    /// A UUID.
    thread_id: Option<String>,
    metadata: Map<String, Value>,
    if_exists: OnExisting,
    /// The thread's first steps. `graph_id` in the metadata names their graph.
    supersteps: Vec<Superstep>,
    ttl: Option<Ttl>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Superstep {
    updates: Vec<NodeUpdate>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NodeUpdate {
    as_node: String,
    /// Writes by channel, which go through the reducers.
    #[serde(default)]
    values: Value,
    #[schemars(skip)]
    command: Option<Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OnExisting {
    #[default]
    Raise,
    DoNothing,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Labels {
    metadata: Map<String, Value>,
    ttl: Option<Ttl>,
}

async fn create(State(app): State<App>, Body(new): Body<NewThread>) -> Reply<JsonText> {
    let updates = || new.supersteps.iter().flat_map(|step| &step.updates);
    refuse_any([(
        "a `command` in `supersteps`; give `values`",
        updates().any(|update| update.command.is_some()),
    )])?;
    if updates().count() > MAX_UPDATES {
        let why = format!("`supersteps` takes at most {MAX_UPDATES} updates; put more values in each");
        return Err(Refusal::invalid(why));
    }
    weight::check_metadata(&new.metadata)?;
    let id = new.thread_id.map_or_else(ThreadId::generate, ThreadId::from);
    let if_exists = match new.if_exists {
        OnExisting::Raise => IfExists::Refuse,
        OnExisting::DoNothing => IfExists::Keep,
    };
    if new.supersteps.is_empty() || app.archive.thread(&id).await?.is_some() {
        let record = app.runs.create_thread(&id, new.metadata, if_exists).await?;
        if let Some(ttl) = new.ttl {
            ttl.set_first(&app, &record).await?;
        }
        return show(&app, record).await;
    }
    let record = app.runs.create_thread(&id, new.metadata, IfExists::Refuse).await?;
    app.runs.while_idle(&id, take_first_steps(&app, &record, new.supersteps)).await?;
    if let Some(ttl) = new.ttl {
        ttl.set(&app, &record).await?;
    }
    show(&app, app.thread(&id).await?).await
}

/// If they are refused, the new thread goes again, so that the client can send the request anew.
async fn take_first_steps(app: &App, thread: &ThreadRecord, steps: Vec<Superstep>) -> Reply<()> {
    let updates = |step: Superstep| step.updates.into_iter().map(|update| (update.as_node, update.values));
    let steps: Vec<Vec<_>> = steps.into_iter().map(|step| updates(step).collect()).collect();
    let update = async {
        let _turn = app.turn_to_load().await?;
        app.require_graph(thread)?.graph.thread(&thread.id).bulk_update(steps).await?;
        Ok(())
    };
    let taken: Reply<()> = update.await;
    if taken.is_err() && app.thread(&thread.id).await?.status == Status::Empty {
        app.archive.delete(&thread.id).await?;
    }
    taken
}

async fn get(State(app): State<App>, Ids(id): Ids<ThreadId>, query: Pairs) -> Reply<JsonText> {
    let record = app.thread(&id).await?;
    if !query.text("include").is_some_and(|fields| fields.split(',').any(|field| field == "ttl")) {
        return show(&app, record).await;
    }
    let ttl = ttl::shown(&app, &record).await?;
    let _turn = app.turn_to_load().await?;
    let mut thread = describe(&app, record).await?;
    thread.ttl = Some(ttl);
    thread.text(&[]).map(JsonText::new)
}

async fn label(
    State(app): State<App>,
    Ids(id): Ids<ThreadId>,
    Body(labels): Body<Labels>,
) -> Reply<JsonText> {
    let record = app.runs.label_thread(&id, labels.metadata).await?;
    if let Some(ttl) = labels.ttl {
        ttl.set(&app, &record).await?;
    }
    show(&app, record).await
}

async fn delete(State(app): State<App>, Ids(id): Ids<ThreadId>) -> Reply<StatusCode> {
    app.thread(&id).await?;
    app.runs.delete_thread(&id).await.map(|()| StatusCode::NO_CONTENT)
}

async fn copy(State(app): State<App>, Ids(id): Ids<ThreadId>) -> Reply<JsonText> {
    app.thread(&id).await?;
    let copy = ThreadId::generate();
    app.archive.copy(&id, &copy).await?;
    show(&app, app.thread(&copy).await?).await
}

async fn show(app: &App, record: ThreadRecord) -> Reply<JsonText> {
    let _turn = if record.status == Status::Empty { None } else { Some(app.turn_to_load().await?) };
    describe(app, record).await?.text(&[]).map(JsonText::new)
}

pub(super) async fn status(app: &App, record: &ThreadRecord) -> Reply<ThreadStatus> {
    Ok(ThreadStatus::of(record, app.runs.is_busy(&record.id).await?))
}

/// With lazy values. `None` before the first run, or if this server has no graph that can read it.
pub(super) async fn newest_state(app: &App, record: &ThreadRecord) -> Reply<Option<JsonSnapshot>> {
    let Some(served) = app.graphs.of_thread(record) else { return Ok(None) };
    match served.graph.thread(&record.id).lazily().state().await {
        Err(error) if matches!(error.kind(), ErrorKind::UnknownThread | ErrorKind::Incompatible) => Ok(None),
        state => Ok(Some(state?)),
    }
}

pub(super) async fn describe(app: &App, record: ThreadRecord) -> Reply<Thread> {
    // Before the state, so that an idle thread never shows the values of a run under way.
    let status = status(app, &record).await?;
    let state = newest_state(app, &record).await?;
    let error = if status == ThreadStatus::Error { last_failure(app, &record.id).await? } else { None };
    Ok(Thread::new(record, status, state, error))
}

/// The engine has the message, and the server's record the code, if it was the server's run.
async fn last_failure(app: &App, thread: &ThreadId) -> Reply<Option<Failure>> {
    let Some(message) = app.archive.runs(thread).await?.pop().and_then(|run| run.error) else {
        return Ok(None);
    };
    let served = app.runs.list(thread, Some(RunStatus::Error), 1).await?.pop().and_then(|run| run.error);
    Ok(served
        .filter(|failure| failure.message == message)
        .or_else(|| Some(Failure::new(Failure::OTHER, message))))
}
