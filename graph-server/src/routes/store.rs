//! The store's items.

use std::time::Duration;

use async_stream::try_stream;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use graph_core::store::{self, Listing, Match, PutOptions, Search};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::list::{BATCH_WEIGHT, json_list};
use super::{Route, page_size, refuse_any};
use crate::app::App;
use crate::extract::{Body, Pairs};
use crate::reply::{Refusal, Reply};
use crate::types::TextBuffer;
use crate::types::time;
use crate::weight;

const ITEMS: &str = "/store/items";

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::put(ITEMS, put, "Create or replace an item").takes::<NewItem>().status(StatusCode::NO_CONTENT),
        Route::get(ITEMS, get, "Get an item, or null")
            .query(&["namespace", "key", "refresh_ttl"])
            .gives::<Option<Item>>(),
        Route::delete(ITEMS, delete, "Delete an item").takes::<ItemPlace>().status(StatusCode::NO_CONTENT),
        Route::post("/store/items/search", search, "Find items").takes::<ItemQuery>().gives::<Items>(),
        Route::post("/store/namespaces", namespaces, "List namespaces")
            .takes::<NamespaceQuery>()
            .gives::<Namespaces>(),
    ]
}

/// A stored value.
#[derive(Serialize, JsonSchema)]
struct Item {
    namespace: Vec<String>,
    key: String,
    value: Value,
    created_at: String,
    updated_at: String,
    /// In a search with a `query`, how close it is in meaning: from -1 to 1.
    score: Option<f32>,
}

impl From<store::Item> for Item {
    fn from(item: store::Item) -> Self {
        let store::Item { namespace, key, value, created_ms, updated_ms, .. } = item;
        Self {
            namespace,
            key,
            value,
            created_at: time(created_ms),
            updated_at: time(updated_ms),
            score: None,
        }
    }
}

impl From<Match> for Item {
    fn from(found: Match) -> Self {
        Self { score: Some(found.score), ..found.item.into() }
    }
}

fn check_place<'a>(names: impl IntoIterator<Item = &'a String>) -> Reply<()> {
    weight::check_small("the namespace with its key", weight::of_texts(names), "use shorter names")
}

fn labels(namespace: &[String]) -> Vec<&str> {
    namespace.iter().map(String::as_str).collect()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewItem {
    namespace: Vec<String>,
    key: String,
    value: Value,
    /// The fields to embed in place of the store's, or `false` for none.
    index: Option<Fields>,
    /// After how many minutes it expires, in place of the store's default.
    ttl: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a list of fields, or `false`")]
enum Fields {
    Usual(bool),
    These(Vec<String>),
}

impl NewItem {
    fn options(&self) -> Reply<PutOptions> {
        let options = match &self.index {
            None | Some(Fields::Usual(true)) => PutOptions::new(),
            Some(Fields::Usual(false)) => PutOptions::new().without_index(),
            Some(Fields::These(fields)) => {
                weight::check_small("`index`", weight::of_texts(fields), "name fewer fields")?;
                PutOptions::new().fields(fields)
            }
        };
        match self.ttl.map(|minutes| Duration::try_from_secs_f64(minutes * 60.0)) {
            None => Ok(options),
            Some(Ok(lifetime)) if !lifetime.is_zero() => Ok(options.expire_after(lifetime)),
            Some(_) => {
                Err(Refusal::invalid("`ttl` must be a positive number of minutes, such as 0.5 or 1440"))
            }
        }
    }
}

async fn put(State(app): State<App>, Body(new): Body<NewItem>) -> Reply<StatusCode> {
    let options = new.options()?;
    if new.namespace.is_empty() || new.namespace.iter().any(|label| label.is_empty() || label.contains('.')) {
        return Err(Refusal::invalid(
            "a namespace needs at least one label, and none may be empty or have a dot",
        ));
    }
    check_place(new.namespace.iter().chain([&new.key]))?;
    app.store.put_with(&labels(&new.namespace), &new.key, new.value, options).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn get(State(app): State<App>, query: Pairs) -> Reply<Json<Option<Item>>> {
    // Not `text`, since a key may be empty.
    let key = query.0.iter().rfind(|(name, _)| name == "key");
    let (_, key) = key.ok_or_else(|| Refusal::invalid("the parameter `key` is missing"))?;
    let given = query.0.iter().filter(|(name, text)| name == "namespace" && !text.is_empty());
    let namespace: Vec<_> = given.flat_map(|(_, text)| text.split('.')).map(str::to_owned).collect();
    let refresh = query.text("refresh_ttl").map(|_| query.flag("refresh_ttl")).transpose()?;
    let _turn = app.turn_to_load().await?;
    let item = match refresh {
        Some(refresh) => app.store.get_with(&labels(&namespace), key, refresh).await?,
        None => app.store.get(&labels(&namespace), key).await?,
    };
    Ok(Json(item.map(Item::from)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ItemPlace {
    namespace: Vec<String>,
    key: String,
}

async fn delete(State(app): State<App>, Body(place): Body<ItemPlace>) -> Reply<StatusCode> {
    app.store.delete(&labels(&place.namespace), &place.key).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ItemQuery {
    namespace_prefix: Vec<String>,
    /// Such as `{"kind": "tea", "stock": {"$gte": 4}}`.
    filter: Map<String, Value>,
    limit: Option<usize>,
    offset: usize,
    /// Orders the items by how close they are in meaning to this text. The store needs an index.
    query: String,
    /// Whether the items that are found start their time again, in place of the store's default.
    refresh_ttl: Option<bool>,
}

#[derive(JsonSchema)]
#[allow(dead_code, reason = "it only describes what is sent in parts")]
struct Items {
    items: Vec<Item>,
}

fn cost(item: &store::Item) -> usize {
    weight::of_value(&item.value)
}

async fn search(State(app): State<App>, Body(query): Body<ItemQuery>) -> Reply<Response> {
    weight::check_small("`query`", query.query.len(), "shorten it")?;
    weight::check_filter(&query.filter)?;
    check_place(&query.namespace_prefix)?;
    let search = Search::under(&query.namespace_prefix).filter_json(&query.filter.into())?;
    let search = query.refresh_ttl.into_iter().fold(search, Search::refresh);
    let (search, store) = (search.until_cost(BATCH_WEIGHT, cost), app.store.clone());
    let (mut offset, mut left) = (query.offset, page_size(query.limit)?);
    let text = query.query;
    let batches = try_stream! {
        while left > 0 {
            let page = search.clone().offset(offset).limit(left);
            let found: Vec<_> = if text.is_empty() {
                store.search(page).await?.into_iter().map(Item::from).collect()
            } else {
                store.search_by_meaning(&text, page).await?.into_iter().map(Item::from).collect()
            };
            let has_more = found.iter().map(|item| weight::of_value(&item.value)).sum::<usize>() >= BATCH_WEIGHT;
            left = if has_more { left.saturating_sub(found.len()) } else { 0 };
            offset = offset.saturating_add(found.len());
            yield found.into_iter().map(|item| TextBuffer::Heap(json!(item).to_string().into())).collect();
        }
    };
    json_list(app, (r#"{"items":["#, "]}"), batches).await
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct NamespaceQuery {
    prefix: Vec<String>,
    suffix: Vec<String>,
    max_depth: Option<usize>,
    limit: Option<usize>,
    offset: usize,
}

#[derive(Serialize, JsonSchema)]
struct Namespaces {
    namespaces: Vec<Vec<String>>,
}

async fn namespaces(State(app): State<App>, Body(query): Body<NamespaceQuery>) -> Reply<Json<Namespaces>> {
    refuse_any([("`*` as a label", query.prefix.iter().chain(&query.suffix).any(|label| label == "*"))])?;
    let listing = Listing::under(&query.prefix)
        .ending_with(&query.suffix)
        .max_depth(query.max_depth.unwrap_or(usize::MAX))
        .offset(query.offset)
        .limit(page_size(query.limit.or(Some(100)))?);
    let _turn = app.turn_to_load().await?;
    Ok(Json(Namespaces { namespaces: app.store.list_namespaces(listing).await? }))
}
