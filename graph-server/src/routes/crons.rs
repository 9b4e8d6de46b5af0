//! Creating, finding, changing and deleting crons.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use graph_core::ThreadId;
use graph_core::storage::now_ms;
use graph_core::store::Expect;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::new_run::NewRun;
use super::search::{SortOrder, contains};
use super::{Route, page_size};
use crate::app::App;
use crate::extract::{Body, Ids, Raw, typed};
use crate::protocol::select;
use crate::records::{Cron, Schedule};
use crate::reply::{Refusal, Reply};
use crate::runs::{RunRequest, detached};
use crate::types::{now, time};
use crate::weight;

const CRON: &str = "/runs/crons/{cron_id}";

/// The fields of a run that a cron may have.
const RUN_FIELDS: [&str; 13] = [
    "input",
    "config",
    "context",
    "metadata",
    "webhook",
    "interrupt_before",
    "interrupt_after",
    "multitask_strategy",
    "stream_mode",
    "stream_subgraphs",
    "stream_resumable",
    "durability",
    "checkpoint_during",
];

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/runs/crons", create, "Create a cron whose runs each get a new thread")
            .takes::<CronFields>()
            .gives::<ShownCron>(),
        Route::post("/threads/{thread_id}/runs/crons", create, "Create a cron that runs in a thread")
            .takes::<CronFields>()
            .gives::<ShownCron>(),
        Route::post("/runs/crons/search", search, "Find crons")
            .takes::<CronQuery>()
            .gives::<Vec<ShownCron>>(),
        Route::post("/runs/crons/count", count, "Count crons").takes::<CronQuery>().gives::<usize>(),
        Route::get(CRON, get, "Get a cron").gives::<ShownCron>(),
        Route::patch(CRON, update, "Change a cron").takes::<CronFields>().gives::<ShownCron>(),
        Route::delete(CRON, delete, "Delete a cron").status(StatusCode::NO_CONTENT),
    ]
}

/// A new cron needs `assistant_id`, `schedule` and `input`. The other fields are those of a run.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct CronFields {
    assistant_id: Option<String>,
    /// Such as `0 9 * * MON-FRI`.
    schedule: Option<String>,
    /// An IANA name. The default is UTC.
    timezone: Option<String>,
    /// In ISO 8601. In a change, null removes it.
    end_time: Option<String>,
    enabled: Option<bool>,
    /// What becomes of each run's thread, if the cron has none.
    on_run_completed: Option<OnRunCompleted>,
    #[serde(flatten)]
    run: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OnRunCompleted {
    Delete,
    Keep,
}

/// A schedule of runs.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Cron")]
struct ShownCron {
    cron_id: String,
    assistant_id: String,
    thread_id: Option<String>,
    user_id: Option<String>,
    schedule: String,
    timezone: Option<String>,
    end_time: Option<String>,
    enabled: bool,
    on_run_completed: Option<OnRunCompleted>,
    /// The body that asks for each run.
    payload: Map<String, Value>,
    metadata: Value,
    next_run_date: Option<String>,
    /// Why the last due time got no run.
    last_error: Option<String>,
    created_at: String,
    updated_at: String,
    now: String,
}

impl From<Cron> for ShownCron {
    fn from(mut cron: Cron) -> Self {
        let on_run_completed = if cron.keeps_threads { OnRunCompleted::Keep } else { OnRunCompleted::Delete };
        cron.payload.insert("assistant_id".into(), json!(cron.assistant));
        Self {
            cron_id: cron.id,
            assistant_id: cron.assistant,
            on_run_completed: cron.thread.is_none().then_some(on_run_completed),
            thread_id: cron.thread.map(|(thread, _)| thread.to_string()),
            user_id: cron.owner,
            schedule: cron.schedule,
            timezone: cron.timezone,
            end_time: cron.end_ms.map(time),
            enabled: cron.is_enabled,
            metadata: cron.payload.get("metadata").cloned().unwrap_or_else(|| json!({})),
            payload: cron.payload,
            next_run_date: cron.next_ms.map(time),
            last_error: cron.last_error,
            created_at: time(cron.created_ms),
            updated_at: time(cron.updated_ms),
            now: now(),
        }
    }
}

/// The request for one of a cron's runs, with its assistant as that is now.
pub(crate) async fn cron_request(app: &App, cron: &Cron) -> Reply<RunRequest> {
    let mut body = cron.payload.clone();
    body.insert("assistant_id".into(), json!(cron.assistant));
    body.insert("on_completion".into(), json!(if cron.keeps_threads { "keep" } else { "delete" }));
    let thread = cron.thread.as_ref().map(|(thread, _)| thread.clone());
    typed::<NewRun>(body.into())?.into_request(app, thread, false).await
}

impl CronFields {
    /// Sets the fields that were given, and checks the cron as each of its runs will be checked.
    async fn apply(mut self, app: &App, cron: &mut Cron) -> Reply<()> {
        if let Some(name) = self.run.keys().find(|name| !RUN_FIELDS.contains(&name.as_str())) {
            return Err(Refusal::invalid(format!("a cron has no field `{name}`")));
        }
        let assistant = app.assistant(self.assistant_id.as_ref().unwrap_or(&cron.assistant)).await?;
        let served = assistant.served;
        cron.assistant = assistant.id().to_owned();
        if let Some(input) = self.run.get_mut("input") {
            // What a hook removes must not reach the disk.
            *input = served.graph.admitted(input.take())?;
        }
        if let (Some(Value::Object(new)), Some(Value::Object(old))) =
            (self.run.get_mut("metadata"), cron.payload.get("metadata"))
        {
            *new = old.clone().into_iter().chain(std::mem::take(new)).collect();
        }
        cron.payload.extend(self.run);
        weight::check_small("the cron", weight::of_fields(&cron.payload), "put large values in the store")?;
        if !cron.payload.contains_key("input") {
            return Err(Refusal::invalid("a cron needs `input`; give `{}` for none"));
        }
        let request = cron_request(app, cron).await?;
        if served.graph.thread(&request.thread).prepare(request.start).await?.has_unsaved_writes() {
            return Err(Refusal::invalid(
                "a cron is stored, so it cannot set an `unsaved` channel; use `context`",
            ));
        }

        if self.schedule.is_some() || self.timezone.is_some() {
            cron.timezone = self.timezone.or(cron.timezone.take());
            cron.schedule = self.schedule.unwrap_or_else(|| cron.schedule.clone());
            if Schedule::new(&cron.schedule, cron.timezone.as_deref())?.after(now_ms()).is_none() {
                return Err(Refusal::invalid(
                    "`schedule` has no time in the future; check its day and month",
                ));
            }
            cron.next_ms = None;
        }
        cron.end_ms = self.end_time.as_deref().map(parse_time).transpose()?.or(cron.end_ms);
        cron.is_enabled = self.enabled.unwrap_or(cron.is_enabled);
        cron.keeps_threads =
            self.on_run_completed.map_or(cron.keeps_threads, |it| it == OnRunCompleted::Keep);
        cron.updated_ms = now_ms();
        cron.next_ms = cron.next_ms.filter(|next| cron.is_wanted_at(*next)).or_else(|| cron.after(now_ms()));
        Ok(())
    }
}

/// A time without an offset is in UTC.
fn parse_time(text: &str) -> Reply<u64> {
    let time = text.parse::<jiff::Timestamp>().or_else(|_| format!("{text}Z").parse());
    let time =
        time.map_err(|_| Refusal::invalid("`end_time` must be a time such as `2030-01-31T09:00:00Z`"))?;
    Ok(u64::try_from(time.as_millisecond()).unwrap_or(0))
}

#[derive(Deserialize)]
struct Place {
    thread_id: Option<ThreadId>,
}

async fn create(
    State(app): State<App>,
    Ids(place): Ids<Place>,
    Body(fields): Body<CronFields>,
) -> Reply<Json<ShownCron>> {
    let thread = match &place.thread_id {
        Some(thread) => Some(app.thread(thread).await?),
        None => None,
    };
    if fields.assistant_id.is_none() || fields.schedule.is_none() {
        return Err(Refusal::invalid("a cron needs `assistant_id` and `schedule`"));
    }
    let mut cron = Cron {
        id: Uuid::now_v7().to_string(),
        owner: app.access.owner().map(str::to_owned),
        caller: app.access.caller().cloned(),
        thread: thread.map(|thread| (thread.id, thread.created_ms)),
        is_enabled: true,
        created_ms: now_ms(),
        ..Cron::default()
    };
    fields.apply(&app, &mut cron).await?;
    detached(async move { app.records.add_cron(&app.access, &cron).await.map(|()| Json(cron.into())) }).await
}

async fn find(app: &App, id: &str) -> Reply<(Cron, Expect)> {
    let found = app.records.cron(&app.access, id).await?;
    let (cron, item) = found.ok_or_else(|| Refusal::not_found(format!("there is no cron `{id}`")))?;
    Ok((cron, Expect::Version(item.version)))
}

async fn get(State(app): State<App>, Ids(id): Ids<String>) -> Reply<Json<ShownCron>> {
    Ok(Json(find(&app, &id).await?.0.into()))
}

async fn update(State(app): State<App>, Ids(id): Ids<String>, Raw(body): Raw) -> Reply<Json<ShownCron>> {
    detached(async move {
        loop {
            let (mut cron, unchanged) = find(&app, &id).await?;
            if body.get("end_time").is_some_and(Value::is_null) {
                cron.end_ms = None;
            }
            typed::<CronFields>(body.clone())?.apply(&app, &mut cron).await?;
            if app.records.plan_cron(&cron, unchanged).await? {
                return Ok(Json(cron.into()));
            }
        }
    })
    .await
}

async fn delete(State(app): State<App>, Ids(id): Ids<String>) -> Reply<StatusCode> {
    let (cron, _) = find(&app, &id).await?;
    app.records.remove_cron(&cron).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct CronQuery {
    assistant_id: Option<String>,
    thread_id: Option<String>,
    enabled: Option<bool>,
    metadata: Map<String, Value>,
    limit: Option<usize>,
    offset: usize,
    sort_by: CronOrder,
    sort_order: SortOrder,
    select: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum CronOrder {
    CronId,
    AssistantId,
    ThreadId,
    #[default]
    CreatedAt,
    UpdatedAt,
    NextRunDate,
    EndTime,
}

impl CronQuery {
    async fn matches(&self, app: &App) -> Reply<Vec<ShownCron>> {
        weight::check_filter(&self.metadata)?;
        let assistant = self.assistant_id.as_ref().map(|id| app.graphs.by_name(id).map_or(id, |it| &it.id));
        let crons = app.records.crons(&app.access).await?.into_iter().map(ShownCron::from);
        let is_wanted = |cron: &ShownCron| {
            assistant.is_none_or(|id| *id == cron.assistant_id)
                && (self.thread_id.is_none() || self.thread_id == cron.thread_id)
                && self.enabled.is_none_or(|enabled| enabled == cron.enabled)
                && contains(&cron.metadata, &self.metadata)
        };
        Ok(crons.filter(is_wanted).collect())
    }
}

async fn search(State(app): State<App>, Body(query): Body<CronQuery>) -> Reply<Json<Vec<Value>>> {
    let (limit, _turn) = (page_size(query.limit)?, app.turn_to_load().await?);
    let mut found = query.matches(&app).await?;
    found.sort_by(|a, b| {
        let order = match query.sort_by {
            CronOrder::CronId | CronOrder::CreatedAt => a.cron_id.cmp(&b.cron_id),
            CronOrder::AssistantId => a.assistant_id.cmp(&b.assistant_id),
            CronOrder::ThreadId => a.thread_id.cmp(&b.thread_id),
            CronOrder::UpdatedAt => a.updated_at.cmp(&b.updated_at),
            CronOrder::NextRunDate => a.next_run_date.cmp(&b.next_run_date),
            CronOrder::EndTime => a.end_time.cmp(&b.end_time),
        };
        query.sort_order.apply(order)
    });
    let page = found.iter().skip(query.offset).take(limit).map(|cron| select(cron, &query.select));
    page.collect::<Reply<_>>().map(Json)
}

async fn count(State(app): State<App>, Body(query): Body<CronQuery>) -> Reply<Json<usize>> {
    let _turn = app.turn_to_load().await?;
    Ok(Json(query.matches(&app).await?.len()))
}
