//! Rows and their checksums, of which SQLite has none of its own.

use graph_core::storage::{Entry, EntryKind};
use graph_core::{RunRecord, ThreadId, ThreadRecord};
use rusqlite::{Connection, Row};
use serde::de::DeserializeOwned;

use super::fault::Fault;
use super::statements::{self as sql, execute};
use crate::stored::{self, checksum};

/// The place of `body` among an entry's columns.
pub(super) const BODY: usize = 4;

/// From the columns `key`, `checkpoint`, `parent`, `checksum` and `body`.
pub(super) fn entry(row: &Row<'_>, place: u32) -> Result<Entry, Fault> {
    entry_with(row, place, row.get(BODY)?)
}

pub(super) fn entry_with(row: &Row<'_>, place: u32, body: String) -> Result<Entry, Fault> {
    let parent = row.get::<_, Option<i64>>(2)?.map(i64::cast_unsigned);
    let kind = if row.get(1)? { EntryKind::Checkpoint { parent } } else { EntryKind::Note };
    let seq = row.get::<_, i64>(0)?.cast_unsigned() & Entry::MAX_SEQ;
    Ok(Entry::stored(seq, kind, body, row.get::<_, u32>(3)? ^ place))
}

/// From the columns of a thread's id, `checksum` and `record`.
pub(super) fn record<T: DeserializeOwned>(row: &Row<'_>) -> Result<T, Fault> {
    let (thread, sum, json): (String, u32, String) = row.try_into()?;
    stored::decode(&thread, sum.into(), &json).map_err(|why| Fault::Damaged(why.into()))
}

pub(super) fn stored_thread(database: &Connection, thread: &ThreadId) -> Result<Option<ThreadRecord>, Fault> {
    database.prepare_cached(sql::THREAD)?.query_and_then([thread.as_str()], record)?.next().transpose()
}

pub(super) fn put_thread(database: &Connection, record: &ThreadRecord) -> Result<(), Fault> {
    let (id, json) = (record.id.as_str(), stored::encode_thread(record)?);
    execute(database, sql::PUT_THREAD, (id, checksum(&[id, &json]), &json))?;
    Ok(())
}

pub(super) fn put_run(database: &Connection, thread: &ThreadId, run: &RunRecord) -> Result<(), Fault> {
    let (id, json) = (thread.as_str(), stored::encode(run)?);
    execute(database, sql::PUT_RUN, (id, run.number.cast_signed(), checksum(&[id, &json]), &json))?;
    Ok(())
}
