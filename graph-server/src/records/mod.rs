//! What the server stores beside threads and runs: assistants, crons, webhooks to deliver and threads' lifetimes.
//!
//! Each is one item in the store's reserved namespace, which changes only by compare-and-put. Later releases read
//! them, so a new field needs a default.

mod agenda;
mod assistant;
mod cron;
mod delivery;
mod lifetime;
mod schedule;

use std::sync::Arc;

use graph_core::store::{Comparison, Expect, Item, Search};
use graph_core::{Error, ErrorKind, Result, Store};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Notify;

pub(crate) use self::agenda::{Appointment, Chore};
pub(crate) use self::assistant::{Assistant, AssistantVersion};
pub(crate) use self::cron::{CATCH_UP_MS, Cron, Hold};
pub(crate) use self::lifetime::{Lifetime, OnExpiry};
pub(crate) use self::schedule::Schedule;
use crate::access::Access;
use crate::reply::{Refusal, Reply};

/// How many assistants, and how many crons, one owner may have. A search loads them all.
const MAX_EACH: usize = 1000;

#[derive(Clone)]
pub(crate) struct Records {
    store: Arc<dyn Store>,
    /// For each chore, told when its agenda has changed.
    news: Arc<[Notify; Chore::ALL.len()]>,
}

impl Records {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, news: Arc::default() }
    }

    /// A record with its item, whoever owns it.
    async fn load<T: DeserializeOwned>(&self, namespace: &[&str], key: &str) -> Result<Option<(T, Item)>> {
        self.store.get(namespace, key).await?.map(unpack).transpose()
    }

    /// To a user, another's record does not exist.
    async fn load_for<T: DeserializeOwned>(
        &self,
        access: &Access,
        namespace: &[&str],
        key: &str,
    ) -> Result<Option<(T, Item)>> {
        self.store.get(namespace, key).await?.filter(|item| is_reached(access, item)).map(unpack).transpose()
    }

    async fn list_for<T: DeserializeOwned>(&self, access: &Access, namespace: &[&str]) -> Result<Vec<T>> {
        let search = if access.reaches(None) { Search::within(namespace) } else { owned(access, namespace) };
        let items = self.store.search(search).await?.into_iter().filter(|item| is_reached(access, item));
        items.map(|item| Ok(unpack(item)?.0)).collect()
    }

    async fn check_room(&self, access: &Access, namespace: &[&str], what: &str) -> Reply<()> {
        if self.store.search(owned(access, namespace).offset(MAX_EACH - 1).limit(1)).await?.is_empty() {
            return Ok(());
        }
        Err(Refusal::invalid(format!("the limit of {MAX_EACH} {what} is reached; delete some first")))
    }

    /// The record is one text, so that its depth is no concern of the store's.
    async fn save(
        &self,
        namespace: &[&str],
        key: &str,
        owner: Option<&str>,
        record: &(impl Serialize + Sync),
        expect: Expect,
    ) -> Result<bool> {
        let text = serde_json::to_string(record)
            .map_err(|error| Error::new(ErrorKind::Encode, format!("the record cannot be saved: {error}")))?;
        self.store.write(namespace, key, Some(json!({ "owner": owner, "text": text })), expect).await
    }
}

fn owned(access: &Access, namespace: &[&str]) -> Search {
    Search::within(namespace).filter(&["owner"], Comparison::Equal, json!(access.owner()))
}

fn is_reached(access: &Access, item: &Item) -> bool {
    access.reaches(item.value.get("owner").and_then(Value::as_str))
}

fn unpack<T: DeserializeOwned>(mut item: Item) -> Result<(T, Item)> {
    let value = item.value.take();
    let record = serde_json::from_str(value["text"].as_str().unwrap_or_default()).map_err(|error| {
        let why = format!(
            "the record `{}` cannot be read ({error}); a newer version may have written it",
            item.key
        );
        Error::new(ErrorKind::Incompatible, why)
    })?;
    Ok((record, item))
}
