//! The store's items, in the same file as the threads.

use std::cell::Cell;
use std::sync::atomic::Ordering;

use graph_core::storage::async_trait;
use graph_core::store::{Expect, Index, Item, Listing, Match, PutOptions, Search};
use graph_core::{Result, Store, ThreadId};
use rusqlite::{OptionalExtension as _, Row};
use serde_json::Value;

use super::connect::Database;
use super::fault::Fault;
use super::writer::Change;
use super::{Sqlite, expiry, kept, rows, statements as sql, vectors};
use crate::cipher::Kind;
use crate::item_rules::{NewItem, now};
use crate::stored::{self, join, split};

pub(super) fn checksum(place: (&str, &str), created: i64, updated: i64, json: &str) -> u32 {
    stored::checksum(&[place.0, place.1, &format!("{created} {updated}"), json])
}

pub(super) fn item(database: &Database, row: &Row<'_>) -> Result<Item, Fault> {
    let (namespace, key, version, created, updated, sum): (String, String, i64, _, _, u32) =
        row.try_into()?;
    let (sum, json) = rows::text(database, Kind::Item.of(&namespace).named(&key), row, sum, 6)?;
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

/// A put or a delete, which shares its transaction with whatever else waits.
pub(super) struct ItemWrite {
    namespace: String,
    key: String,
    new: Option<NewItem>,
    expect: Expect,
    now: i64,
    /// What [`write`] said the last time, since a transaction that fails is tried again.
    outcome: Cell<(bool, bool)>,
}

impl ItemWrite {
    pub(super) fn apply(&self, database: &Database) -> Result<(), Fault> {
        let place = (self.namespace.as_str(), self.key.as_str());
        write(database, place, self.new.as_ref(), self.expect, self.now)
            .map(|outcome| self.outcome.set(outcome))
    }

    pub(super) fn bytes(&self) -> usize {
        self.new.as_ref().map_or(0, |new| new.json.len())
    }
}

/// Says whether `expect` held, and whether an expired item was deleted to make room.
fn write(
    database: &Database,
    place: (&str, &str),
    new: Option<&NewItem>,
    expect: Expect,
    now: i64,
) -> Result<(bool, bool), Fault> {
    let mut old: Option<(i64, i64, Option<i64>)> =
        database.prepare_cached(sql::ITEM_VERSION)?.query_row(place, |row| row.try_into()).optional()?;
    let expired = old.take_if(|(.., expires)| expires.is_some_and(|expires| expires <= now));
    expired.map_or(Ok(()), |(version, ..)| delete(database, place, version))?;
    let holds = expect.holds(old.map(|(version, ..)| version.cast_unsigned()));
    match (new, old) {
        (Some(new), _) if holds => {
            put(database, place, new, old.map(|(version, created, _)| (version, created)), now)?
        }
        (None, Some((version, ..))) if holds => delete(database, place, version)?,
        _ => {}
    }
    Ok((holds, expired.is_some()))
}

/// `old` is the version that it replaces, and when that was created.
fn put(
    database: &Database,
    place: (&str, &str),
    new: &NewItem,
    old: Option<(i64, i64)>,
    now: i64,
) -> Result<(), Fault> {
    if let Some((version, _)) = old {
        kept::before_replacing(database, version)?;
        remove_attached(database, version)?;
    }
    let updated = database.prepare_cached(sql::NOW)?.query_row([], |row| row.get(0))?;
    let created = old.map_or(updated, |(_, created)| created);
    let home = Kind::Item.of(place.0).named(place.1);
    let (sum, value) = rows::sealed(database, home, checksum(place, created, updated, &new.json), &new.json)?;
    let version =
        database.prepare_cached(sql::PUT_ITEM)?.insert((place.0, place.1, created, updated, sum, value))?;
    if let Some(lifetime) = new.lifetime_ms {
        sql::execute(database, expiry::ADD, (version, lifetime, now))?;
    }
    new.vectors.as_ref().map_or(Ok(()), |new| vectors::add(database, place.0, version, new))
}

/// Removes the item, which has this version, and all that is kept of it.
pub(super) fn delete(database: &Database, place: (&str, &str), version: i64) -> Result<(), Fault> {
    kept::before_deleting(database, place)?;
    sql::execute(database, sql::DELETE_ITEM, place)?;
    remove_attached(database, version)
}

fn remove_attached(database: &Database, version: i64) -> Result<(), Fault> {
    sql::execute(database, expiry::REMOVE, [version])?;
    vectors::remove(database, version)
}

impl Sqlite {
    async fn get_item(&self, namespace: &[&str], key: &str, refresh: Option<bool>) -> Result<Option<Item>> {
        let (namespace, key) = (join(namespace), key.to_owned());
        let found = self.read_items(refresh, move |reader, now| {
            let mut statement = reader.prepare_of_items(sql::ITEM)?;
            let found =
                statement.query_and_then((now, namespace, key), |row| item(reader.database(), row))?;
            found.collect()
        });
        Ok(found.await?.pop())
    }

    async fn write_item(
        &self,
        namespace: &[&str],
        key: &str,
        new: Option<NewItem>,
        expect: Expect,
    ) -> Result<bool> {
        let (namespace, key, now) = (join(namespace), key.to_owned(), now());
        let item = Box::new(ItemWrite { namespace, key, new, expect, now, outcome: Cell::default() });
        let (holds, had_expired) = match self.0.write(&self.0.ticket(&"".into())?, Change::Item(item)).await?
        {
            Change::Item(item) => item.outcome.get(),
            _ => (false, false),
        };
        if had_expired {
            self.0.has_expired_in_log.store(true, Ordering::Relaxed);
        }
        Ok(holds)
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn get(&self, namespace: &[&str], key: &str) -> Result<Option<Item>> {
        self.get_item(namespace, key, None).await
    }

    async fn get_with(&self, namespace: &[&str], key: &str, refresh: bool) -> Result<Option<Item>> {
        self.get_item(namespace, key, Some(refresh)).await
    }

    async fn write(
        &self,
        namespace: &[&str],
        key: &str,
        value: Option<Value>,
        expect: Expect,
    ) -> Result<bool> {
        let new = self.1.prepare_any(namespace, value.as_ref()).await?;
        self.write_item(namespace, key, new, expect).await
    }

    async fn write_with(
        &self,
        namespace: &[&str],
        key: &str,
        value: Value,
        expect: Expect,
        options: &PutOptions,
    ) -> Result<bool> {
        let new = self.1.prepare(namespace, &value, options).await?;
        self.write_item(namespace, key, Some(new), expect).await
    }

    async fn search(&self, search: Search) -> Result<Vec<Item>> {
        let found = self.read_items(search.asked_refresh(), move |reader, now| {
            let ((labels, key), mut statement) = (search.prefixes(), reader.prepare_of_items(sql::ITEMS)?);
            let found =
                statement.query_and_then((now, join(labels), key), |row| item(reader.database(), row))?;
            search.select(found)
        });
        found.await
    }

    async fn search_by_meaning(&self, query: &str, search: Search) -> Result<Vec<Match>> {
        let query = self.1.query(query).await?;
        let found = self.read_items(search.asked_refresh(), move |reader, now| {
            if reader.is_old()? { Ok(Vec::new()) } else { vectors::search(reader, &query, &search, now) }
        });
        found.await
    }

    fn index(&self) -> Option<&Index> {
        self.1.index.as_ref()
    }

    async fn sweep(&self) -> Result<u64> {
        self.sweep_items().await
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
        let params = (now(), join(listing.prefix()));
        let found = self.0.read(move |reader| {
            listing.select(reader.prepare_of_items(sql::ITEM_NAMESPACES)?.query_and_then(params, labels)?)
        });
        found.await
    }
}
