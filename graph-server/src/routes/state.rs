//! A thread's state and history.

use async_stream::try_stream;
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use graph_core::wire::{JsonSnapshot, JsonThread};
use graph_core::{CheckpointId, ErrorKind, Namespace, Status, TaskId, ThreadId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::list::{BATCH_WEIGHT, json_list};
use super::search::contains;
use super::{MAX_PAGE, Route, page_size};
use crate::app::App;
use crate::extract::{Body, Ids, Pairs};
use crate::protocol::{Checkpoint, CheckpointRef, ThreadState, checkpoint_metadata, select_with_state};
use crate::reply::{JsonText, Refusal, Reply};
use crate::types::StateJson;
use crate::weight;

const STATE: &str = "/threads/{thread_id}/state";
/// As `as_node`, it keeps what was to run next.
const COPY: &str = "__copy__";
/// How many states of a history are loaded together, if they are small.
const STATES_AT_ONCE: usize = 10;
const OPTIONS: &[&str] = &["subgraphs", "select"];

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get(STATE, newest, "Get the newest state").query(OPTIONS).gives::<ThreadState>(),
        Route::get("/threads/{thread_id}/state/{checkpoint_id}", by_id, "Get the state at a checkpoint")
            .query(OPTIONS)
            .gives::<ThreadState>(),
        Route::post(
            "/threads/{thread_id}/state/checkpoint",
            by_reference,
            "Get the state of any graph at a checkpoint",
        )
        .takes::<StateQuery>()
        .gives::<ThreadState>(),
        Route::post(STATE, update, "Write to the state, or fork it")
            .takes::<StateUpdate>()
            .gives::<Updated>(),
        Route::post("/threads/{thread_id}/history", history, "List states, newest first")
            .takes::<HistoryQuery>()
            .gives::<Vec<ThreadState>>(),
    ]
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct StateQuery {
    checkpoint: Option<CheckpointRef>,
    subgraphs: bool,
    select: Vec<String>,
}

impl StateQuery {
    fn new(checkpoint: Option<String>, query: &Pairs) -> Reply<Self> {
        let checkpoint = checkpoint.map(CheckpointRef::Id);
        Ok(Self { checkpoint, subgraphs: query.flag("subgraphs")?, select: query.all("select")? })
    }
}

/// `None` if it has no checkpoint and no graph yet.
async fn open(app: &App, id: &ThreadId) -> Reply<Option<JsonThread>> {
    let record = app.thread(id).await?;
    if record.status == Status::Empty && app.graphs.of_thread(&record).is_none() {
        return Ok(None);
    }
    Ok(Some(app.require_graph(&record)?.graph.thread(id).lazily()))
}

async fn newest(State(app): State<App>, Ids(id): Ids<ThreadId>, query: Pairs) -> Reply<JsonText> {
    read(&app, &id, StateQuery::new(None, &query)?).await
}

async fn by_id(
    State(app): State<App>,
    Ids((id, checkpoint)): Ids<(ThreadId, String)>,
    query: Pairs,
) -> Reply<JsonText> {
    read(&app, &id, StateQuery::new(Some(checkpoint), &query)?).await
}

async fn by_reference(
    State(app): State<App>,
    Ids(id): Ids<ThreadId>,
    Body(query): Body<StateQuery>,
) -> Reply<JsonText> {
    read(&app, &id, query).await
}

async fn read(app: &App, id: &ThreadId, query: StateQuery) -> Reply<JsonText> {
    let _turn = app.turn_to_load().await?;
    let graph = named_graph(app, id, query.checkpoint.as_ref()).await?;
    let thread =
        open(app, id).await?.map(|thread| if query.subgraphs { thread.with_nested() } else { thread });
    let state = match (thread, CheckpointRef::first_id([&query.checkpoint])?) {
        (None, None) => None,
        (None, Some(checkpoint)) => return Err(no_checkpoint(id, &checkpoint)),
        (Some(thread), Some(checkpoint)) => Some(thread.state_at(&checkpoint).await?),
        (Some(thread), None) => match thread.state_in(&graph).await {
            Err(error) if error.kind() == ErrorKind::UnknownThread => None,
            state => Some(state?),
        },
    };
    let text = match state {
        Some(state) => ThreadState::text(id, state, &query.select),
        None => select_with_state(ThreadState::empty(), None, &query.select),
    };
    text.map(JsonText::new)
}

/// Clients also name a graph as `name:task`, which stands for the last one that this task ran.
async fn named_graph(app: &App, id: &ThreadId, checkpoint: Option<&CheckpointRef>) -> Reply<Namespace> {
    let graph = checkpoint.map(CheckpointRef::graph).transpose()?.unwrap_or_default();
    if graph.is_root() || graph.task().is_some() {
        return Ok(graph);
    }
    let last = graph.as_str().rsplit('|').next().and_then(|segment| segment.split_once(':'));
    let Some(task) = last.map(|(_, task)| TaskId::from(task)) else { return Ok(graph) };
    let nested = app.archive.nested(id).await?;
    Ok(nested.into_iter().rfind(|inner| inner.task().as_ref() == Some(&task)).unwrap_or(graph))
}

fn no_checkpoint(thread: &ThreadId, checkpoint: &CheckpointId) -> Refusal {
    Refusal::not_found(format!("thread `{thread}` has no checkpoint `{checkpoint}`"))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct StateUpdate {
    /// Writes by channel, which go through the reducers.
    values: Value,
    as_node: Option<String>,
    /// For a fork at the checkpoint of an input: the input that takes its place.
    input: Option<Value>,
    /// A name for the new checkpoint, and so for a fork's branch.
    bookmark: Option<String>,
    checkpoint: Option<CheckpointRef>,
    checkpoint_id: Option<CheckpointRef>,
}

#[derive(Serialize, JsonSchema)]
struct Updated {
    checkpoint: Checkpoint,
    /// The same, where the JavaScript client's types expect it.
    configurable: Checkpoint,
}

async fn update(
    State(app): State<App>,
    Ids(id): Ids<ThreadId>,
    Body(update): Body<StateUpdate>,
) -> Reply<Json<Updated>> {
    let edit = async {
        let _turn = app.turn_to_load().await?;
        let thread = app.require_graph(&app.thread(&id).await?)?.graph.thread(&id);
        let graph = named_graph(&app, &id, update.checkpoint.as_ref()).await?;
        let is_fork = update.as_node.as_deref() == Some(COPY);
        let mut at = CheckpointRef::first_id([&update.checkpoint, &update.checkpoint_id])?;
        if at.is_none() && (is_fork || !graph.is_root()) {
            at = Some(thread.clone().lazily().state_in(&graph).await?.checkpoint.id);
        }
        let has_values =
            !update.values.is_null() && update.values.as_object().is_none_or(|values| !values.is_empty());
        let mut edit = match (at, update.input) {
            (Some(checkpoint), Some(input)) if is_fork => {
                thread.fork_with_input(&checkpoint, update.values, input)
            }
            (_, Some(_)) => {
                return Err(Refusal::invalid(format!(
                    "`input` is only for a fork; set `as_node` to `{COPY}`"
                )));
            }
            (Some(checkpoint), None) if is_fork && !has_values && !thread.knows(checkpoint.namespace()) => {
                return copy(&app, &id, &checkpoint, update.bookmark.as_deref()).await;
            }
            (Some(checkpoint), None) if is_fork => thread.fork(&checkpoint, update.values),
            (Some(checkpoint), None) => thread.update_at(&checkpoint, update.values),
            (None, None) => thread.update(update.values),
        };
        if let Some(name) = update.bookmark {
            edit = edit.bookmark(name);
        }
        if let Some(node) = update.as_node.filter(|_| !is_fork) {
            edit = edit.as_node(node);
        }
        Ok(edit.await?.checkpoint.id)
    };
    let saved = app.runs.while_idle(&id, edit).await?;
    Ok(Json(Updated { checkpoint: Checkpoint::of(&id, &saved), configurable: Checkpoint::of(&id, &saved) }))
}

/// A fork with no edit, which needs none of the graph's code.
async fn copy(app: &App, id: &ThreadId, at: &CheckpointId, bookmark: Option<&str>) -> Reply<CheckpointId> {
    let mut branching = app.archive.branch(id).await?;
    let added = branching.add(at, Vec::new()).await?;
    if let Some(name) = bookmark {
        branching.bookmark(name, &added)?;
    }
    branching.commit().await?;
    Ok(added.id)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct HistoryQuery {
    limit: Option<usize>,
    before: Option<CheckpointRef>,
    /// Such as `{"source": "update"}`.
    metadata: Map<String, Value>,
    /// Whose history; with an id, only that checkpoint.
    checkpoint: Option<CheckpointRef>,
    select: Vec<String>,
}

async fn history(
    State(app): State<App>,
    Ids(id): Ids<ThreadId>,
    Body(query): Body<HistoryQuery>,
) -> Reply<Response> {
    let (limit, before) = (page_size(query.limit)?, CheckpointRef::first_id([&query.before])?);
    let graph = named_graph(&app, &id, query.checkpoint.as_ref()).await?;
    let thread = match open(&app, &id).await? {
        Some(thread) if has_checkpoint(&app, &id).await? => thread,
        _ => return Ok(Json([(); 0]).into_response()),
    };
    let chosen = match CheckpointRef::first_id([&query.checkpoint])? {
        Some(only) => Some(vec![only]),
        None if query.metadata.is_empty() => None,
        None => Some(matching(&app, &id, &graph, before.clone(), limit, &query.metadata).await?),
    };
    let states = match chosen {
        None => states_before(thread, graph, before, limit).boxed(),
        Some(chosen) => stream::iter(chosen)
            .then(move |at| {
                let thread = thread.clone();
                async move { thread.state_at(&at).await.map(|state| vec![state]) }
            })
            .boxed(),
    };
    let fields = query.select;
    let batches =
        states.map(move |states| states?.into_iter().map(|it| ThreadState::text(&id, it, &fields)).collect());
    json_list(app, ("[", "]"), batches).await
}

/// The engine does not tell an empty thread from an unknown one.
async fn has_checkpoint(app: &App, id: &ThreadId) -> Reply<bool> {
    match app.archive.history(id, &Namespace::root()).limit(1).await {
        Err(error) if error.kind() == ErrorKind::UnknownThread => Ok(false),
        newest => Ok(!newest?.is_empty()),
    }
}

fn states_before(
    thread: JsonThread,
    graph: Namespace,
    before: Option<CheckpointId>,
    limit: usize,
) -> impl Stream<Item = graph_core::Result<Vec<JsonSnapshot>>> + Send {
    try_stream! {
        // The first state comes alone, and shows how many fit a batch.
        let (mut before, mut left, mut size) = (before, limit, 1);
        while left > 0 {
            let page = thread.history(&graph, before.as_ref(), left.min(size)).await?;
            before = page.last().map(|state| state.checkpoint.id.clone());
            left = if page.len() < size { 0 } else { left.saturating_sub(page.len()) };
            let last = page.last().filter(|_| left > 0).map_or(0, weight_of);
            size = (BATCH_WEIGHT / last.max(1)).clamp(1, STATES_AT_ONCE);
            yield page;
        }
    }
}

fn weight_of(state: &JsonSnapshot) -> usize {
    state.lazy.clone().map_or_else(|| weight::of_value(&state.values), |lazy| StateJson::Lazy(lazy).weight())
}

/// Headers are cheap, so only the states that match need be rebuilt.
async fn matching(
    app: &App,
    id: &ThreadId,
    graph: &Namespace,
    mut before: Option<CheckpointId>,
    limit: usize,
    metadata: &Map<String, Value>,
) -> Reply<Vec<CheckpointId>> {
    let mut found = Vec::new();
    while found.len() < limit {
        let page = app.archive.history(id, graph).limit(MAX_PAGE);
        let page = match &before {
            Some(before) => page.before(before),
            None => page,
        }
        .await?;
        let Some(last) = page.last() else { break };
        before = Some(last.id.clone());
        let matches = page.into_iter().filter(|saved| contains(&checkpoint_metadata(saved), metadata));
        found.extend(matches.map(|saved| saved.id));
    }
    found.truncate(limit);
    Ok(found)
}
