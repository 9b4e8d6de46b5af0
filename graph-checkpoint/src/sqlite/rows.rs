//! Rows and their checksums.
//!
//! SQLite has no checksums of its own. Ours cover what a row is filed under as well as what it says, so that a
//! damaged index cannot pass one thread's row off as another's.

use graph_core::storage::{Entry, EntryKind};
use graph_core::{Error, ErrorKind, RunRecord, ThreadId, ThreadRecord};
use rusqlite::{Connection, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::fault::Fault;
use super::statements::{self as sql, execute};

pub(super) fn checksum(parts: &[&str]) -> u32 {
    parts.iter().fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed)) as u32
}

/// What the checksums of a log's entries are mixed with, so that they match only in that log.
pub(super) fn place(thread: &str, namespace: &str) -> u32 {
    checksum(&[thread, namespace])
}

/// From the columns `key`, `checkpoint`, `parent`, `checksum` and `body`.
pub(super) fn entry(row: &Row<'_>, place: u32) -> Result<Entry, Fault> {
    let parent = row.get::<_, Option<i64>>(2)?.map(i64::cast_unsigned);
    let kind = if row.get(1)? { EntryKind::Checkpoint { parent } } else { EntryKind::Note };
    let seq = row.get::<_, i64>(0)?.cast_unsigned() & Entry::MAX_SEQ;
    Ok(Entry::stored(seq, kind, row.get(4)?, row.get::<_, u32>(3)? ^ place))
}

/// From the columns of a thread's id, `checksum` and `record`.
pub(super) fn record<T: DeserializeOwned>(row: &Row<'_>) -> Result<T, Fault> {
    let (thread, sum, json): (String, u32, String) = row.try_into()?;
    let damaged = |why: &str| Fault::Damaged(format!("a record of thread {thread:?} {why}").into());
    if sum != checksum(&[&thread, &json]) {
        return Err(damaged("does not match its checksum"));
    }
    serde_json::from_str(&json).map_err(|error| damaged(&format!("cannot be read: {error}")))
}

pub(super) fn stored_thread(database: &Connection, thread: &ThreadId) -> Result<Option<ThreadRecord>, Fault> {
    database.prepare_cached(sql::THREAD)?.query_and_then([thread.as_str()], record)?.next().transpose()
}

pub(super) fn put_thread(database: &Connection, record: &ThreadRecord) -> Result<(), Fault> {
    let (id, json) = (record.id.as_str(), encode(record)?);
    if !record.metadata.is_empty() {
        // serde_json writes nesting that it will not read, and one such record would break every listing.
        serde_json::from_str::<ThreadRecord>(&json).map_err(unencodable)?;
    }
    execute(database, sql::PUT_THREAD, (id, checksum(&[id, &json]), &json))?;
    Ok(())
}

pub(super) fn put_run(database: &Connection, thread: &ThreadId, run: &RunRecord) -> Result<(), Fault> {
    let (id, json) = (thread.as_str(), encode(run)?);
    execute(database, sql::PUT_RUN, (id, run.number.cast_signed(), checksum(&[id, &json]), &json))?;
    Ok(())
}

fn encode(record: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(record).map_err(unencodable)
}

fn unencodable(cause: serde_json::Error) -> Error {
    let message = format!("a record would not load again ({cause}); simplify the thread's metadata");
    Error::new(ErrorKind::Encode, message).caused_by(cause)
}
