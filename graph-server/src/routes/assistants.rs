//! Finding and reading assistants: each graph's own, and those that clients have made.

use axum::Json;
use axum::extract::State;
use axum::response::{AppendHeaders, IntoResponse};
use graph_core::outline::{EdgeKind, Outline};
use graph_core::{END, START};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::search::{SortOrder, contains};
use super::{Route, page_size};
use crate::app::{App, Chosen};
use crate::extract::{Body, Ids, Pairs};
use crate::graphs::Served;
use crate::protocol::select;
use crate::records::Assistant;
use crate::reply::Reply;
use crate::types::time;
use crate::weight;

pub(super) const ASSISTANT: &str = "/assistants/{assistant_id}";

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/assistants/search", search, "Find assistants")
            .takes::<AssistantQuery>()
            .gives::<Vec<ShownAssistant>>(),
        Route::post("/assistants/count", count, "Count assistants")
            .takes::<AssistantQuery>()
            .gives::<usize>(),
        Route::get(ASSISTANT, get, "Get an assistant").gives::<ShownAssistant>(),
        Route::get("/assistants/{assistant_id}/graph", draw, "Get a graph's nodes and edges")
            .query(&["xray"])
            .gives::<Drawing>(),
        Route::get("/assistants/{assistant_id}/schemas", schemas, "Get a graph's JSON schemas")
            .gives::<Value>(),
    ]
}

/// A graph with a configuration.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Assistant")]
pub(super) struct ShownAssistant {
    pub assistant_id: String,
    pub graph_id: String,
    pub name: String,
    pub description: Option<String>,
    config: Map<String, Value>,
    context: Map<String, Value>,
    pub metadata: Value,
    version: u32,
    created_at: String,
    updated_at: String,
}

impl ShownAssistant {
    pub(super) fn of(app: &App, chosen: Chosen<'_>) -> Self {
        chosen.made.map_or_else(|| Self::of_graph(app, chosen.served), Self::from)
    }

    pub(super) fn of_graph(app: &App, served: &Served) -> Self {
        Self {
            assistant_id: served.id.clone(),
            graph_id: served.name.clone(),
            name: served.name.clone(),
            description: served.description.as_deref().map(str::to_owned),
            config: Map::new(),
            context: Map::new(),
            // Clients find a graph's default assistant by this.
            metadata: json!({ "created_by": "system" }),
            version: 1,
            created_at: app.graphs.created_at.clone(),
            updated_at: app.graphs.created_at.clone(),
        }
    }
}

impl From<Assistant> for ShownAssistant {
    fn from(Assistant { id, current, created_ms, updated_ms, .. }: Assistant) -> Self {
        Self {
            assistant_id: id,
            graph_id: current.graph,
            name: current.name,
            description: current.description,
            config: current.config,
            context: current.context,
            metadata: current.metadata.into(),
            version: current.number,
            created_at: time(created_ms),
            updated_at: time(updated_ms),
        }
    }
}

/// The graphs' own assistants, and then these.
pub(super) fn with_graphs(app: &App, made: Vec<Assistant>) -> Vec<ShownAssistant> {
    let own = app.graphs.all.iter().map(|served| ShownAssistant::of_graph(app, served));
    own.chain(made.into_iter().map(ShownAssistant::from)).collect()
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct AssistantQuery {
    graph_id: Option<String>,
    /// Part of the name, in any case.
    name: String,
    metadata: Map<String, Value>,
    limit: Option<usize>,
    offset: usize,
    sort_by: Option<AssistantOrder>,
    sort_order: SortOrder,
    select: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum AssistantOrder {
    AssistantId,
    GraphId,
    Name,
    CreatedAt,
    UpdatedAt,
}

impl AssistantQuery {
    /// The graphs' own first, and then the newest.
    async fn matches(&self, app: &App) -> Reply<Vec<ShownAssistant>> {
        weight::check_filter(&self.metadata)?;
        let (mut made, name) = (app.records.assistants(&app.access).await?, self.name.to_lowercase());
        made.reverse();
        made.sort_by_key(|assistant| std::cmp::Reverse(assistant.created_ms));
        let is_wanted = |assistant: &ShownAssistant| {
            self.graph_id.as_ref().is_none_or(|graph| *graph == assistant.graph_id)
                && assistant.name.to_lowercase().contains(&name)
                && contains(&assistant.metadata, &self.metadata)
        };
        Ok(with_graphs(app, made).into_iter().filter(is_wanted).collect())
    }
}

async fn search(State(app): State<App>, Body(query): Body<AssistantQuery>) -> Reply<impl IntoResponse> {
    let (limit, _turn) = (page_size(query.limit)?, app.turn_to_load().await?);
    let mut found = query.matches(&app).await?;
    found.sort_by(|a, b| match query.sort_by {
        Some(AssistantOrder::AssistantId) => query.sort_order.apply(a.assistant_id.cmp(&b.assistant_id)),
        Some(AssistantOrder::GraphId) => query.sort_order.apply(a.graph_id.cmp(&b.graph_id)),
        Some(AssistantOrder::Name) => query.sort_order.apply(a.name.cmp(&b.name)),
        Some(AssistantOrder::CreatedAt) => query.sort_order.apply(a.created_at.cmp(&b.created_at)),
        Some(AssistantOrder::UpdatedAt) => query.sort_order.apply(a.updated_at.cmp(&b.updated_at)),
        None => std::cmp::Ordering::Equal,
    });
    let next = Some(query.offset.saturating_add(limit)).filter(|&next| next < found.len());
    let page = found.iter().skip(query.offset).take(limit).map(|assistant| select(assistant, &query.select));
    let page: Vec<_> = page.collect::<Reply<_>>()?;
    Ok((AppendHeaders(next.map(|next| ("x-pagination-next", next))), Json(page)))
}

async fn count(State(app): State<App>, Body(query): Body<AssistantQuery>) -> Reply<Json<usize>> {
    let _turn = app.turn_to_load().await?;
    Ok(Json(query.matches(&app).await?.len()))
}

async fn get(State(app): State<App>, Ids(id): Ids<String>) -> Reply<Json<ShownAssistant>> {
    Ok(Json(match app.graphs.by_name_or_id(&id) {
        Some(served) => ShownAssistant::of_graph(&app, served),
        None => app.made_assistant(&id).await?.into(),
    }))
}

async fn schemas(State(app): State<App>, Ids(id): Ids<String>) -> Reply<Json<Value>> {
    let served = app.assistant(&id).await?.served;
    let schemas = served.graph.schemas();
    Ok(Json(json!({
        "graph_id": served.name,
        "input_schema": schemas.input,
        "output_schema": schemas.output,
        "state_schema": schemas.state,
        "config_schema": null,
        "context_schema": null,
    })))
}

/// A graph's nodes and declared edges.
#[derive(Default, Serialize, JsonSchema)]
struct Drawing {
    nodes: Vec<Value>,
    edges: Vec<Value>,
}

async fn draw(State(app): State<App>, Ids(id): Ids<String>, query: Pairs) -> Reply<Json<Drawing>> {
    let depth = match query.number("xray") {
        Ok(depth) => depth.unwrap_or(0),
        Err(_) => usize::from(query.flag("xray")?) * usize::MAX,
    };
    let mut drawing = Drawing::default();
    drawing.add(app.assistant(&id).await?.served.graph.outline(), "", depth);
    Ok(Json(drawing))
}

impl Drawing {
    /// Subgraphs down to `depth` stand in the place of their nodes, with names such as `outer:inner`.
    fn add(&mut self, graph: &Outline, prefix: &str, depth: usize) {
        let inner = |name: &str| {
            graph.nodes.iter().find(|node| *node.name == *name)?.graph.as_ref().filter(|_| depth > 0)
        };
        let names = graph.nodes.iter().map(|node| &*node.name);
        for name in [START].into_iter().chain(names).chain([END]) {
            let id = format!("{prefix}{name}");
            match inner(name) {
                Some(inner) => self.add(inner, &format!("{id}:"), depth - 1),
                None => self.nodes.push(json!({ "id": id, "type": "runnable", "data": { "name": id } })),
            }
        }
        let port = |name: &str, port| {
            inner(name).map_or(format!("{prefix}{name}"), |_| format!("{prefix}{name}:{port}"))
        };
        let mut edge = |from: &str, to: &str, is_conditional: bool| {
            self.edges.push(json!({ "source": port(from, END), "target": port(to, START), "conditional": is_conditional }));
        };
        graph.edges.iter().for_each(|it| edge(&it.from, &it.to, matches!(it.kind, EdgeKind::Conditional)));
        for last in graph.nodes.iter().filter(|node| graph.edges.iter().all(|it| it.from != node.name)) {
            edge(&last.name, END, false);
        }
    }
}
