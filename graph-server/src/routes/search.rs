//! Finding threads.

use std::cmp::Ordering;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use futures::{StreamExt, stream};
use graph_core::{Error, ErrorKind, ThreadId, ThreadRecord};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::list::json_list;
use super::threads::{describe, newest_state, status};
use super::{Route, page_size, refuse_any};
use crate::app::App;
use crate::extract::Body;
use crate::protocol::{Thread, ThreadStatus, check_fields};
use crate::reply::Reply;
use crate::types::{Failure, StateJson};
use crate::weight;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/threads/search", search, "Find threads").takes::<ThreadQuery>().gives::<Vec<Thread>>(),
        Route::post("/threads/count", count, "Count threads").takes::<ThreadQuery>().gives::<usize>(),
    ]
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ThreadQuery {
    /// A filter as the store's.
    metadata: Map<String, Value>,
    /// Channels and the values that they must have.
    values: Map<String, Value>,
    ids: Option<Vec<String>>,
    status: Option<ThreadStatus>,
    limit: Option<usize>,
    offset: usize,
    sort_by: ThreadOrder,
    sort_order: SortOrder,
    select: Vec<String>,
    #[schemars(skip)]
    extract: Map<String, Value>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ThreadOrder {
    #[default]
    CreatedAt,
    #[serde(alias = "state_updated_at")]
    UpdatedAt,
    ThreadId,
    Status,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum SortOrder {
    Asc,
    #[default]
    Desc,
}

impl SortOrder {
    pub(super) fn apply(self, ascending: Ordering) -> Ordering {
        if self == Self::Asc { ascending } else { ascending.reverse() }
    }
}

/// Whether an object has these fields, with at least these fields inside them.
pub(super) fn contains(object: &Value, wanted: &Map<String, Value>) -> bool {
    wanted.iter().all(|(name, wanted)| match (object.get(name), wanted) {
        (Some(found @ Value::Object(_)), Value::Object(wanted)) => contains(found, wanted),
        (found, _) => found == Some(wanted),
    })
}

impl ThreadQuery {
    /// The first `wanted` matches, without their metadata. A state is read only where `values` needs it.
    async fn matches(&self, app: &App, wanted: usize) -> Reply<Vec<ThreadRecord>> {
        refuse_any([("`extract`; use `select`", !self.extract.is_empty())])?;
        weight::check_filter(&self.metadata)?;
        check_fields(&self.select)?;
        let _turn = app.turn_to_load().await?;
        let mut search = app.archive.search().metadata(self.metadata.clone().into()).without_metadata();
        if self.sort_by == ThreadOrder::CreatedAt {
            search = search.by_creation();
        }
        let is_by_time = matches!(self.sort_by, ThreadOrder::CreatedAt | ThreadOrder::UpdatedAt);
        let is_filtered = self.ids.is_some() || self.status.is_some() || !self.values.is_empty();
        if is_by_time && self.sort_order == SortOrder::Desc && !is_filtered {
            return Ok(search.limit(wanted).await?);
        }

        let mut ids: Option<Vec<_>> = self.ids.as_ref().map(|ids| ids.iter().map(String::as_str).collect());
        ids.iter_mut().for_each(|ids| ids.sort_unstable());
        let (records, busy) = (search.await?, app.runs.busy_threads().await?);
        let with_status =
            |record: ThreadRecord| (ThreadStatus::of(&record, busy.contains(&record.id)), record);
        let mut found: Vec<_> = records.into_iter().map(with_status).collect();
        found.retain(|(status, record)| {
            self.status.is_none_or(|wanted| wanted == *status)
                && ids.as_ref().is_none_or(|ids| ids.binary_search(&record.id.as_str()).is_ok())
        });
        found.sort_by(|(a_status, a), (b_status, b)| {
            let order = match self.sort_by {
                ThreadOrder::CreatedAt => a.created_ms.cmp(&b.created_ms),
                ThreadOrder::UpdatedAt => a.updated_ms.cmp(&b.updated_ms),
                ThreadOrder::Status => a_status.cmp(b_status),
                ThreadOrder::ThreadId => Ordering::Equal,
            };
            self.sort_order.apply(order.then_with(|| a.id.cmp(&b.id)))
        });
        let mut matches = Vec::new();
        for (_, record) in found {
            if matches.len() == wanted {
                break;
            }
            if self.values.is_empty() || self.has_values(app, &record.id).await? {
                matches.push(record);
            }
        }
        Ok(matches)
    }

    async fn has_values(&self, app: &App, thread: &ThreadId) -> Reply<bool> {
        // The whole record, since its metadata names the graph.
        let Some(record) = app.archive.thread(thread).await? else { return Ok(false) };
        match newest_state(app, &record).await {
            Ok(Some(mut state)) => Ok(contains(&StateJson::take(&mut state).to_json()?, &self.values)),
            Ok(None) => Ok(false),
            Err(refusal) => damage_of(app, &record).await.map(|_| false).ok_or(refusal),
        }
    }

    fn needs_state(&self) -> bool {
        let is_in_record = |field: &String| {
            ["thread_id", "created_at", "updated_at", "metadata", "status"].contains(&&**field)
        };
        self.select.is_empty() || !self.select.iter().all(is_in_record)
    }
}

/// What is wrong with a thread that could not be read, if it is damaged. That must not fail the list of the others.
async fn damage_of(app: &App, record: &ThreadRecord) -> Option<Failure> {
    let damage = app.archive.check_thread(&record.id).await.ok()?.damage.into_iter().next()?;
    Some(Failure::from(&Error::new(ErrorKind::Damaged, damage.to_string())))
}

async fn search(State(app): State<App>, Body(query): Body<ThreadQuery>) -> Reply<Response> {
    let found = query.matches(&app, query.offset.saturating_add(page_size(query.limit)?)).await?;
    let (needs_state, shared, fields) = (query.needs_state(), app.clone(), query.select);
    let ids: Vec<_> = found.into_iter().skip(query.offset).map(|record| record.id).collect();
    let threads = stream::iter(ids).then(move |id| {
        let app = shared.clone();
        async move {
            // It may have been deleted meanwhile.
            let Some(record) = app.archive.thread(&id).await? else { return Ok(None) };
            if needs_state {
                let refusal = match describe(&app, record.clone()).await {
                    Ok(thread) => return Ok(Some(thread)),
                    Err(refusal) => refusal,
                };
                let damage = damage_of(&app, &record).await.ok_or(refusal)?;
                return Ok(Some(Thread::new(record, ThreadStatus::Error, None, Some(damage))));
            }
            let status = status(&app, &record).await?;
            Reply::Ok(Some(Thread::new(record, status, None, None)))
        }
    });
    let batches = threads.map(move |thread| thread?.into_iter().map(|it| it.text(&fields)).collect());
    json_list(app, ("[", "]"), batches).await
}

async fn count(State(app): State<App>, Body(query): Body<ThreadQuery>) -> Reply<Json<usize>> {
    Ok(Json(query.matches(&app, usize::MAX).await?.len()))
}
