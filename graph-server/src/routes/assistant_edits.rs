//! Creating, changing and deleting assistants, and choosing among their versions.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use graph_core::storage::now_ms;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::assistants::{ASSISTANT, ShownAssistant};
use super::new_run::Config;
use super::search::contains;
use super::{Route, page_size};
use crate::app::App;
use crate::extract::{Body, Ids, Pairs, typed};
use crate::records::{Assistant, AssistantVersion};
use crate::reply::{Refusal, Reply};
use crate::runs::detached;
use crate::weight;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/assistants", create, "Create an assistant")
            .takes::<AssistantFields>()
            .gives::<ShownAssistant>(),
        Route::patch(ASSISTANT, update, "Give an assistant a new version")
            .takes::<AssistantFields>()
            .gives::<ShownAssistant>(),
        Route::delete(ASSISTANT, delete, "Delete an assistant, with its versions and crons")
            .query(&["delete_threads"])
            .status(StatusCode::NO_CONTENT),
        Route::post(
            "/assistants/{assistant_id}/versions",
            versions,
            "List an assistant's versions, newest first",
        )
        .takes::<VersionQuery>()
        .gives::<Vec<ShownAssistant>>(),
        Route::post("/assistants/{assistant_id}/latest", choose, "Choose the version that runs use")
            .takes::<VersionChoice>()
            .gives::<ShownAssistant>(),
    ]
}

/// A new assistant needs `graph_id`. A change merges `metadata`, and replaces the other fields that it has.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct AssistantFields {
    graph_id: Option<String>,
    name: Option<String>,
    description: Option<String>,
    config: Option<Map<String, Value>>,
    context: Option<Map<String, Value>>,
    metadata: Map<String, Value>,
    /// A UUID for a new assistant.
    assistant_id: Option<String>,
    if_exists: OnExistingAssistant,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OnExistingAssistant {
    #[default]
    Raise,
    DoNothing,
}

impl AssistantFields {
    /// Gives the assistant its next version.
    fn apply(&self, app: &App, assistant: &mut Assistant) -> Reply<()> {
        let mut next = assistant.current.clone();
        if let Some(graph) = &self.graph_id {
            next.graph =
                app.graphs.by_name_or_id(graph).ok_or_else(|| app.graphs.unknown(graph))?.name.clone();
        }
        next.name = self.name.clone().unwrap_or(next.name);
        next.description = self.description.clone().or(next.description);
        next.config = self.config.clone().unwrap_or(next.config);
        next.context = self.context.clone().unwrap_or(next.context);
        next.metadata.extend(self.metadata.clone());
        weight::check_small(
            "the assistant",
            weight::of_value(&json!(next)),
            "put large values in the store",
        )?;
        let wrong = |refusal: Refusal| Refusal::invalid(format!("in `config`, {}", refusal.detail));
        typed::<Config>(next.config.clone().into()).map_err(wrong)?;
        assistant.add(next)
    }
}

async fn create(State(app): State<App>, Body(fields): Body<AssistantFields>) -> Reply<Json<ShownAssistant>> {
    if fields.graph_id.is_none() {
        return Err(Refusal::invalid("an assistant needs `graph_id`"));
    }
    let id = fields.assistant_id.as_deref().map_or_else(|| Ok(Uuid::now_v7()), str::parse);
    let id = id.map_err(|_| Refusal::invalid("`assistant_id` must be a UUID"))?.to_string();
    let mut new = Assistant {
        id: id.clone(),
        owner: app.access.owner().map(str::to_owned),
        lineage: Uuid::now_v7().to_string(),
        current: AssistantVersion { name: "Untitled".into(), ..AssistantVersion::default() },
        newest: 0,
        created_ms: now_ms(),
        updated_ms: now_ms(),
    };
    fields.apply(&app, &mut new)?;
    if app.assistant(&id).await.is_err() && app.records.add_assistant(&app.access, &new).await? {
        return Ok(Json(new.into()));
    }
    match app.assistant(&id).await {
        Ok(found) if fields.if_exists == OnExistingAssistant::DoNothing => {
            Ok(Json(ShownAssistant::of(&app, found)))
        }
        _ => Err(Refusal::conflict(format!("the assistant id `{id}` is in use; choose another"))),
    }
}

/// An assistant that a client has made. Its graph need not be served any more.
async fn made(app: &App, id: &str) -> Reply<Assistant> {
    if app.graphs.by_name_or_id(id).is_some() {
        let why =
            format!("`{id}` is a graph's own assistant, which stays as it is; create another from the graph");
        return Err(Refusal::invalid(why));
    }
    app.made_assistant(id).await
}

async fn edit(
    app: &App,
    id: &str,
    change: &(dyn Fn(&mut Assistant) -> Reply<()> + Sync),
) -> Reply<Json<ShownAssistant>> {
    let edited = app.records.edit_assistant(&app.access, id, change).await?;
    Ok(Json(edited.ok_or_else(|| app.graphs.unknown(id))?.into()))
}

async fn update(
    State(app): State<App>,
    Ids(id): Ids<String>,
    Body(fields): Body<AssistantFields>,
) -> Reply<Json<ShownAssistant>> {
    let id = made(&app, &id).await?.id;
    if fields.assistant_id.is_some() {
        return Err(Refusal::invalid("an assistant keeps its `assistant_id`; create another"));
    }
    edit(&app, &id, &|assistant| fields.apply(&app, assistant)).await
}

async fn delete(State(app): State<App>, Ids(id): Ids<String>, query: Pairs) -> Reply<StatusCode> {
    let (assistant, deletes_threads) = (made(&app, &id).await?, query.flag("delete_threads")?);
    // The assistant goes last, so that after a crash the same request can do the rest.
    detached(async move {
        for cron in app.records.crons(&app.access).await? {
            if cron.assistant == assistant.id {
                app.records.remove_cron(&cron).await?;
            }
        }
        if deletes_threads {
            let search = app.archive.search().metadata(json!({ "assistant_id": assistant.id }));
            for thread in search.without_metadata().await? {
                app.runs.delete_thread(&thread.id).await?;
            }
        }
        app.records.remove_assistant(&assistant).await?;
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct VersionQuery {
    metadata: Map<String, Value>,
    limit: Option<usize>,
    offset: usize,
}

async fn versions(
    State(app): State<App>,
    Ids(id): Ids<String>,
    Body(query): Body<VersionQuery>,
) -> Reply<Json<Vec<ShownAssistant>>> {
    let limit = page_size(query.limit)?;
    weight::check_filter(&query.metadata)?;
    if let Some(served) = app.graphs.by_name_or_id(&id) {
        let only =
            Some(ShownAssistant::of_graph(&app, served)).filter(|it| contains(&it.metadata, &query.metadata));
        return Ok(Json(only.into_iter().skip(query.offset).take(limit).collect()));
    }
    let (assistant, _turn) = (app.made_assistant(&id).await?, app.turn_to_load().await?);
    let is_wanted = |version: &AssistantVersion| contains(&json!(version.metadata), &query.metadata);
    let page = app.records.versions(&assistant, &is_wanted, (query.offset, limit)).await?;
    let show = |current: AssistantVersion| {
        let (created_ms, updated_ms) = (current.created_ms, current.created_ms);
        ShownAssistant::from(Assistant { current, created_ms, updated_ms, ..assistant.clone() })
    };
    Ok(Json(page.into_iter().map(show).collect()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct VersionChoice {
    version: u32,
}

async fn choose(
    State(app): State<App>,
    Ids(id): Ids<String>,
    Body(VersionChoice { version }): Body<VersionChoice>,
) -> Reply<Json<ShownAssistant>> {
    let found = made(&app, &id).await?;
    let unknown = || Refusal::not_found(format!("assistant `{id}` has no version {version}"));
    let chosen = app.records.version(&found, version).await?.ok_or_else(unknown)?;
    let change = |assistant: &mut Assistant| {
        assistant.current = chosen.clone();
        (assistant.lineage == found.lineage).then_some(()).ok_or_else(unknown)
    };
    edit(&app, &found.id, &change).await
}
