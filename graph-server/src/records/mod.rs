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

use futures::future::try_join_all;
use graph_core::store::{Comparison, Expect, Item, RESERVED, Search};
use graph_core::{Error, ErrorKind, Result, Store};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Notify;

pub(crate) use self::agenda::{Appointment, Chore};
pub(crate) use self::assistant::{Assistant, AssistantVersion};
pub(crate) use self::cron::{Cron, Hold};
pub(crate) use self::lifetime::{Lifetime, OnExpiry};
pub(crate) use self::schedule::Schedule;
use crate::access::Access;
use crate::reply::{Refusal, Reply};

/// How many assistants, and how many crons, one owner may have. A search loads them all.
const MAX_EACH: usize = 1000;
const READS_AT_ONCE: usize = 8;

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

    async fn list_for<T: DeserializeOwned>(&self, access: &Access, namespace: &[&str; 2]) -> Result<Vec<T>> {
        let items = if access.reaches(None) {
            self.store.search(Search::within(namespace)).await?
        } else {
            self.own_items(access, namespace).await?
        };
        unpack_all(items)
    }

    /// Those that the caller has made, even if it is an administrator.
    async fn own_items(&self, access: &Access, namespace: &[&str; 2]) -> Result<Vec<Item>> {
        let listed = self.store.search(owned(access, namespace)).await?;
        if access.owner().is_none() {
            return Ok(listed);
        }
        let mut ids: Vec<&str> = listed.iter().filter_map(|entry| entry.value["id"].as_str()).collect();
        ids.sort_unstable();
        ids.dedup();
        let mut items = Vec::new();
        for some in ids.chunks(READS_AT_ONCE) {
            let reads: Vec<_> = some.iter().map(|id| self.store.get(namespace, id)).collect();
            items.extend(try_join_all(reads).await?.into_iter().flatten());
        }
        items.retain(|item| owner_of(item) == access.owner());
        Ok(items)
    }

    /// Puts a record's `id` in its owner's list before the record is saved or, without an id, takes it out after the
    /// record has gone. So a crash can leave only a needless entry. `entry` is a key that is never used again.
    async fn list_entry(
        &self,
        namespace: &[&str; 2],
        owner: Option<&str>,
        entry: &str,
        id: Option<&str>,
    ) -> Result<()> {
        let Some(owner) = owner else { return Ok(()) };
        let value = id.map(|id| json!({ "id": id }));
        self.store.write(&list_of(namespace, owner), entry, value, Expect::Anything).await.map(drop)
    }

    async fn check_room(&self, access: &Access, namespace: &[&str; 2], what: &str) -> Reply<()> {
        if self.store.search(owned(access, namespace).offset(MAX_EACH - 1).limit(1)).await?.is_empty()
            || self.own_items(access, namespace).await?.len() < MAX_EACH
        {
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

/// Names one user's records, so that finding them reads no other user's.
fn list_of<'a>(namespace: &[&'a str; 2], owner: &'a str) -> [&'a str; 4] {
    [RESERVED, "owned", namespace[1], owner]
}

/// The entries of a user's list or, without a user, the records that have no owner.
fn owned(access: &Access, namespace: &[&str; 2]) -> Search {
    match access.owner() {
        Some(owner) => Search::within(&list_of(namespace, owner)),
        None => Search::within(namespace).filter(&["owner"], Comparison::Equal, Value::Null),
    }
}

fn owner_of(item: &Item) -> Option<&str> {
    item.value.get("owner").and_then(Value::as_str)
}

fn is_reached(access: &Access, item: &Item) -> bool {
    access.reaches(owner_of(item))
}

fn unpack_all<T: DeserializeOwned>(items: Vec<Item>) -> Result<Vec<T>> {
    items.into_iter().map(|item| Ok(unpack(item)?.0)).collect()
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
