//! The store's items, in the same file as the threads.

use graph_core::storage::async_trait;
use graph_core::store::{Expect, Item, Listing, Search};
use graph_core::{Result, Store, ThreadId};
use rusqlite::{Connection, OptionalExtension as _, Row};
use serde_json::Value;

use super::fault::Fault;
use super::{Sqlite, kept, statements as sql};
use crate::rules;
use crate::stored::{self, join, split};

pub(super) fn checksum(place: (&str, &str), created: i64, updated: i64, json: &str) -> u32 {
    stored::checksum(&[place.0, place.1, &format!("{created} {updated}"), json])
}

pub(super) fn item(row: &Row<'_>) -> Result<Item, Fault> {
    let (namespace, key, version, created, updated, sum, json): (String, String, i64, _, _, u32, String) =
        row.try_into()?;
    if sum != checksum((&namespace, &key), created, updated, &json) {
        let why = format!("the item {key:?} in {:?} does not match its checksum", split(&namespace));
        return Err(Fault::Damaged(why.into()));
    }
    let value = serde_json::from_str(&json)
        .map_err(|error| Fault::Damaged(format!("the item {key:?} cannot be read: {error}").into()))?;
    let mut item = Item::new(&split(&namespace), key, value, version.cast_unsigned());
    (item.created_ms, item.updated_ms) = (created.cast_unsigned(), updated.cast_unsigned());
    Ok(item)
}

fn write(
    database: &Connection,
    place: (&str, &str),
    json: Option<&str>,
    expect: Expect,
) -> Result<bool, Fault> {
    let old: Option<(i64, i64)> =
        database.prepare_cached(sql::ITEM_VERSION)?.query_row(place, |row| row.try_into()).optional()?;
    if !expect.holds(old.map(|(version, _)| version.cast_unsigned())) {
        return Ok(false);
    }
    match json {
        Some(json) => {
            let now = database.prepare_cached(sql::NOW)?.query_row([], |row| row.get(0))?;
            old.map_or(Ok(()), |(version, _)| kept::before_replacing(database, version))?;
            let created = old.map_or(now, |(_, created)| created);
            let sum = checksum(place, created, now, json);
            sql::execute(database, sql::PUT_ITEM, (place.0, place.1, created, now, sum, json))?
        }
        None => {
            kept::before_deleting(database, place)?;
            sql::execute(database, sql::DELETE_ITEM, place)?
        }
    };
    Ok(true)
}

#[async_trait]
impl Store for Sqlite {
    async fn get(&self, namespace: &[&str], key: &str) -> Result<Option<Item>> {
        let place = (join(namespace), key.to_owned());
        self.0.read(move |reader| Ok(reader.rows(sql::ITEM, place, 1, item)?.pop())).await
    }

    async fn write(
        &self,
        namespace: &[&str],
        key: &str,
        value: Option<Value>,
        expect: Expect,
    ) -> Result<bool> {
        let json = value.as_ref().map(rules::encode_item).transpose()?;
        let (namespace, key) = (join(namespace), key.to_owned());
        self.0.transaction(move |database| write(database, (&namespace, &key), json.as_deref(), expect)).await
    }

    async fn search(&self, search: Search) -> Result<Vec<Item>> {
        let found = self.0.read(move |reader| {
            let (labels, key) = search.prefixes();
            search.select(reader.prepare(sql::ITEMS)?.query_and_then((join(labels), key), item)?)
        });
        found.await
    }

    async fn keep(&self, thread: &ThreadId, items: &[Item]) -> Result<bool> {
        if self.0.owner.is_none() {
            // It was opened read-only.
            return Ok(false);
        }
        self.keep_items(thread, items).await.map(|()| true)
    }

    async fn kept(&self, versions: &[u64]) -> Result<Vec<Item>> {
        self.kept_items(versions.to_vec()).await
    }

    async fn release(&self, thread: &ThreadId, needed: &[u64]) -> Result<()> {
        self.release_items(thread, needed.to_vec()).await
    }

    async fn list_namespaces(&self, listing: Listing) -> Result<Vec<Vec<String>>> {
        let labels = |row: &Row<'_>| Ok(split(&row.get::<_, String>(0)?));
        let found = self.0.read(move |reader| {
            listing.select(
                reader.prepare(sql::ITEM_NAMESPACES)?.query_and_then([join(listing.prefix())], labels)?,
            )
        });
        found.await
    }
}
