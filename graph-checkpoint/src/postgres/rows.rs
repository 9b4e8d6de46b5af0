//! The queries that read threads, and what their rows mean. Each is one statement, and so sees whole commits only.

use std::borrow::Cow;

use graph_core::storage::{Entry, EntryKind, Shape};
use graph_core::{RunRecord, ThreadRecord};
use tokio_postgres::Row;

use super::fault::Fault;
use crate::cipher::{Cipher, Home, Kind};
use crate::stored;
pub(super) use crate::stored::bigint;

/// Builds the parameters of a query.
macro_rules! params {
    ($($param:expr),* $(,)?) => { vec![$(Box::new($param)),*] };
}
pub(super) use params;

macro_rules! threads {
    ($rest:literal) => {
        concat!(
            "SELECT id, checksum, record, labelled,
                ARRAY(SELECT checksum FROM labels WHERE thread = threads.slot ORDER BY slot),
                ARRAY(SELECT body FROM labels WHERE thread = threads.slot ORDER BY slot)
            FROM threads ",
            $rest
        )
    };
}
pub(super) const THREAD: &str = threads!("WHERE slot = slot_of($1)");
/// From the id `$1` on. The index has only the start of each id, so those that share one are sorted.
pub(super) const THREADS: &str = threads!(
    "WHERE substr(id, 1, 512) >= substr($1::bytea, 1, 512) AND id >= $1 ORDER BY substr(id, 1, 512), id LIMIT $2"
);
pub(super) const RUNS: &str = "SELECT checksum, record FROM runs WHERE thread = slot_of($1) ORDER BY number";
pub(super) const RUNS_FROM: &str =
    "SELECT checksum, record FROM runs WHERE thread = slot_of($1) AND number >= $2 ORDER BY number";
// `lane + 0`, lest the planner walk through all lanes to save itself the sort.
pub(super) const NAMESPACES: &str =
    "SELECT namespace FROM lanes WHERE thread = slot_of($1) ORDER BY lane + 0";
pub(super) const SHAPE: &str = "SELECT slot, body FROM shapes WHERE slot = slot_of($1)";
pub(super) const IS_CLAIMED: &str =
    "SELECT owner = $2 OR is_live(owner, since) FROM claims WHERE thread = slot_of($1)";
/// With `$7`, a row with no body gives the number of an entry that is lost from the end of the root log.
pub(super) const ENTRIES: &str = "
    (SELECT number, checkpoint, parent, checksum, body FROM entries
        WHERE lane = (SELECT lane FROM lanes WHERE thread = slot_of($1) AND slot = slot_of($2))
            AND number BETWEEN $3 AND $4 AND checkpoint >= $5
        ORDER BY number DESC LIMIT $6)
    UNION ALL
    SELECT last, NULL, NULL, NULL, NULL FROM threads WHERE $7 AND slot = slot_of($1) AND last > last_of(slot)";

pub(super) fn bytes(text: &str) -> Vec<u8> {
    text.into()
}

/// The lowest bytes that sort after these.
pub(super) fn successor(bytes: &[u8]) -> Vec<u8> {
    [bytes, &[0]].concat()
}

pub(super) fn checksum(parts: &[&str]) -> i64 {
    stored::checksum(parts).into()
}

pub(super) fn text(row: &Row, column: usize) -> Result<&str, Fault> {
    str::from_utf8(row.try_get(column)?).map_err(|_| not_text())
}

fn not_text() -> Fault {
    Fault::damaged("a row holds text that is not UTF-8")
}

/// A text that may be encrypted, with its checksum. `checksum` is the one that is stored beside it.
pub(super) fn content<'r>(
    cipher: &Cipher,
    home: Home<'_>,
    checksum: i64,
    stored: &'r [u8],
) -> Result<(i64, Cow<'r, str>), Fault> {
    let (sum, plain) = cipher.open(home, checksum as u32, stored)?;
    Ok((with_low_half(checksum, sum), stored::text(plain).ok_or_else(not_text)?))
}

pub(super) fn with_low_half(number: i64, half: u32) -> i64 {
    number >> 32 << 32 | i64::from(half)
}

fn record<T: serde::de::DeserializeOwned>(
    cipher: &Cipher,
    thread: &str,
    checksum: i64,
    stored: &[u8],
) -> Result<T, Fault> {
    let (checksum, json) = content(cipher, Kind::Thread.of(thread), checksum, stored)?;
    stored::decode(thread, checksum, &json).map_err(Fault::damaged)
}

pub(super) fn thread(cipher: &Cipher, row: &Row) -> Result<ThreadRecord, Fault> {
    let id = text(row, 0)?;
    let mut thread: ThreadRecord = record(cipher, id, row.try_get(1)?, row.try_get(2)?)?;
    thread.updated_ms = thread.updated_ms.max(row.try_get::<_, i64>(3)?.cast_unsigned());
    let (checksums, labels): (Vec<i64>, Vec<&[u8]>) = (row.try_get(4)?, row.try_get(5)?);
    for (checksum, label) in checksums.into_iter().zip(labels) {
        let (key, value) = record(cipher, id, checksum, label)?;
        thread.metadata.insert(key, value);
    }
    Ok(thread)
}

pub(super) fn run(cipher: &Cipher, row: &Row, thread: &str) -> Result<RunRecord, Fault> {
    record(cipher, thread, row.try_get(0)?, row.try_get(1)?)
}

/// From the columns `number`, `checkpoint`, `parent`, `checksum` and `body`.
pub(super) fn entry(cipher: &Cipher, row: &Row, thread: &str, place: u32) -> Result<Entry, Fault> {
    let seq = row.try_get::<_, i64>(0)?.cast_unsigned();
    let kind = match row.try_get(1)? {
        Some(true) => {
            EntryKind::Checkpoint { parent: row.try_get::<_, Option<i64>>(2)?.map(i64::cast_unsigned) }
        }
        Some(false) => EntryKind::Note,
        None => return Err(Fault::damaged(format_args!("entry {seq} of thread {thread:?} is missing"))),
    };
    let (checksum, body) = content(cipher, Kind::Thread.of(thread), row.try_get(3)?, row.try_get(4)?)?;
    Ok(Entry::stored(seq, kind, body.into_owned(), checksum as u32 ^ place))
}

pub(super) fn shape(cipher: &Cipher, row: &Row) -> Result<Shape, Fault> {
    match (text(row, 0)?, Shape::new(&*content(cipher, Kind::Shape.of(""), 0, row.try_get(1)?)?.1)) {
        (digest, shape) if shape.digest == *digest => Ok(shape),
        (digest, _) => Err(Fault::damaged(format_args!("the shape {digest} does not match its digest"))),
    }
}
