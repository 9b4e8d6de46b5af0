//! The file format.
//!
//! The header's `application_id` is [`APPLICATION_ID`] and its `user_version` is the format, [`FORMAT`]. Unless
//! it is encrypted, all content but vectors is JSON text, so the `sqlite3` shell and its JSON functions can read it.
//!
//! | Table | One row for each | Columns |
//! | --- | --- | --- |
//! | `threads` | thread | `id`; `last`, a number that its root log has reached; `checksum`; `record`, a `ThreadRecord` |
//! | `runs` | run | `thread`, `number`; `checksum`; `record`, a `RunRecord` |
//! | `lanes` | namespace of a thread | `lane`, which rises in order of first use; `thread`, `namespace` |
//! | `entries` | entry | `key`, which is `lane << 32` plus its number; `checkpoint`, 0 for a note; `parent`; `checksum`; `body` |
//! | `shapes` | graph shape | `digest`, `body` |
//! | `claims` | thread with a writer | `thread`; `owner`, which names a lock file; `epoch`, which tells that owner's claims apart, from [`FIRST_EPOCH`] up |
//! | `items` | item of the store | `version`; `namespace`, each label followed by U+0001; `key`; `created`, `updated`; `checksum`; `value` |
//! | `item_reads` | version of an item that a thread has read | `version`; `reader`, a hash of the thread's id |
//! | `old_items` | such a version, once it is replaced | As `items` |
//! | `lifetimes` | item that expires | `version`; `lifetime`, `expires`, in milliseconds |
//! | `vectors` | item that is embedded | `version`; `block`, which has its sketches; `checksum`; `body` |
//! | `sketches` | block of rounded vectors | `block`; `namespace`, `model`, `dimensions`; `size`; `checksum`; `body` |
//! | `encryption` | key, of which there is one or none | `header`, which its encrypted values start with |
//! | `signals` | signal in an inbox | `number`; `thread`, `name`, `key`; `sent`; `taken_by`, a run; `checksum`; `body` |
//! | `due` | thread that is due or will be | `thread`; `time` |
//! | `word_marks` | thread in the index of words | `thread`; `mark`, how far it has been read |
//! | `passages` | message in that index | `passage`, its row in the FTS5 table `words`; `thread`, `checkpoint` |
//!
//! `entries` has no index and nothing points at a thread's newest entry. So a step inserts one row and usually
//! changes one page, and a scan is one range of rowids:
//!
//! ```sql
//! SELECT key & 0xffffffff, body FROM lanes JOIN entries ON key BETWEEN lane << 32 AND lane << 32 | 0xffffffff
//! WHERE thread = 't' AND namespace = '';
//! ```

use std::ops::RangeInclusive;

use rusqlite::{Connection, ErrorCode, ffi};

use super::fault::Fault;

/// `DGph` in ASCII.
const APPLICATION_ID: i32 = 0x4447_7068;
/// The first makes format 1, and each further one the next. One that has been released never changes.
const MIGRATIONS: [&str; 5] = [FORMAT_1, FORMAT_2, FORMAT_3, FORMAT_4, FORMAT_5];
pub(super) const FORMAT: i32 = MIGRATIONS.len() as i32;
/// Where a writer's epochs start. Those of format 1 start at 1, which is how the file tells them apart.
pub(super) const FIRST_EPOCH: i64 = 1 << 48;

// The check keeps `lane << 32` positive. A body comes last, so that a skipped row's overflow pages stay unread.
const FORMAT_1: &str = "
CREATE TABLE threads (
    id TEXT PRIMARY KEY, last INTEGER NOT NULL, checksum INTEGER NOT NULL, record TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE runs (
    thread TEXT, number INTEGER, checksum INTEGER NOT NULL, record TEXT NOT NULL, PRIMARY KEY (thread, number)
) WITHOUT ROWID;
CREATE TABLE lanes (
    lane INTEGER PRIMARY KEY CHECK (lane < 1 << 31), thread TEXT NOT NULL, namespace TEXT NOT NULL,
    UNIQUE (thread, namespace)
);
CREATE TABLE entries (
    key INTEGER PRIMARY KEY, checkpoint INTEGER NOT NULL, parent INTEGER, checksum INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE TABLE shapes (digest TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE claims (thread TEXT PRIMARY KEY, owner INTEGER NOT NULL, epoch INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE items (
    version INTEGER PRIMARY KEY AUTOINCREMENT, namespace TEXT NOT NULL, key TEXT NOT NULL,
    created INTEGER NOT NULL, updated INTEGER NOT NULL, checksum INTEGER NOT NULL, value TEXT NOT NULL,
    UNIQUE (namespace, key)
);
";

// A writer of format 1 checks the format only as it opens the file, so the trigger keeps it off the threads.
const FORMAT_2: &str = "
CREATE TABLE item_reads (version INTEGER, reader INTEGER, PRIMARY KEY (version, reader)) WITHOUT ROWID;
CREATE INDEX item_reads_by_reader ON item_reads (reader);
CREATE TABLE old_items (
    version INTEGER PRIMARY KEY, namespace TEXT NOT NULL, key TEXT NOT NULL,
    created INTEGER NOT NULL, updated INTEGER NOT NULL, checksum INTEGER NOT NULL, value TEXT NOT NULL
);
CREATE INDEX old_items_by_place ON old_items (namespace, key);
CREATE TRIGGER refuse_format_1 BEFORE INSERT ON claims WHEN NEW.epoch < 1 << 48 BEGIN
    SELECT RAISE(ABORT, 'the file has format 2 or later, and this version writes 1; upgrade Deepgraph');
END;
";

// Entries can refer to long texts, which changes no table. A writer of format 2 can no longer give its threads up.
const FORMAT_3: &str = "DELETE FROM claims WHERE epoch >= 1 << 48;";

// A writer of format 3 can no longer give its threads up.
const FORMAT_4: &str = "
DELETE FROM claims WHERE epoch >= 1 << 48;
CREATE TABLE signals (
    number INTEGER PRIMARY KEY AUTOINCREMENT, thread TEXT NOT NULL, name TEXT NOT NULL, key TEXT,
    sent INTEGER NOT NULL, taken_by INTEGER, checksum INTEGER NOT NULL, body TEXT NOT NULL,
    UNIQUE (thread, name, key)
);
CREATE INDEX unread_signals ON signals (thread, name) WHERE taken_by IS NULL;
CREATE TABLE due (thread TEXT PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX due_by_time ON due (time, thread);
CREATE TABLE lifetimes (version INTEGER PRIMARY KEY, lifetime INTEGER NOT NULL, expires INTEGER NOT NULL);
CREATE INDEX lifetimes_by_end ON lifetimes (expires);
CREATE TABLE vectors (
    version INTEGER PRIMARY KEY, block INTEGER NOT NULL, checksum INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE TABLE sketches (
    block INTEGER PRIMARY KEY, namespace TEXT NOT NULL, model INTEGER NOT NULL, dimensions INTEGER NOT NULL,
    size INTEGER NOT NULL, checksum INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX sketches_by_place ON sketches (namespace, model, size);
CREATE TABLE encryption (header BLOB NOT NULL);
";

// A writer of format 4 can no longer give its threads up. The engine splits words, so `ascii` only parts them at spaces.
const FORMAT_5: &str = "
DELETE FROM claims WHERE epoch >= 1 << 48;
CREATE TABLE word_marks (thread TEXT PRIMARY KEY, mark TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE passages (passage INTEGER PRIMARY KEY, thread TEXT NOT NULL, checkpoint TEXT NOT NULL);
CREATE INDEX passages_by_thread ON passages (thread);
CREATE VIRTUAL TABLE words USING fts5 (body, content = '', contentless_delete = 1, detail = none, tokenize = ascii);
";

/// Whether the database has our tables, or else is blank. Any other file is an error. Writes nothing.
pub(super) fn is_present(connection: &Connection) -> Result<bool, Fault> {
    format(connection).map(|format| format > 0)
}

/// 0 if the database is blank.
pub(super) fn format(connection: &Connection) -> Result<i32, Fault> {
    // One statement, so that all three come from before or after another process's `upgrade`.
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    match connection.query_row(sql, [], |row| <(i32, i32, i64)>::try_from(row)) {
        Ok((0, 0, 0)) => Ok(0),
        Ok((APPLICATION_ID, format @ 1..=FORMAT, _)) => Ok(format),
        Ok((APPLICATION_ID, format, _)) if format > FORMAT => Err(Fault::Newer(format)),
        Ok((APPLICATION_ID, format, _)) => Err(Fault::Damaged(format!("there is no format {format}").into())),
        Ok(_) => Err(Fault::Foreign),
        Err(error) => Err(match error.sqlite_error() {
            Some(cause) if cause.code == ErrorCode::NotADatabase => Fault::NotSqlite,
            // A rollback journal, which a database of ours never has once it holds a table.
            Some(cause) if cause.extended_code.get() == ffi::SQLITE_READONLY_ROLLBACK => Fault::Foreign,
            _ => error.into(),
        }),
    }
}

/// Brings a blank or older database up to [`FORMAT`], inside the caller's write transaction.
pub(super) fn upgrade(connection: &Connection) -> Result<(), Fault> {
    let found = format(connection)?;
    for (_, migration) in (1..).zip(MIGRATIONS).filter(|(format, _)| *format > found) {
        connection.execute_batch(migration)?;
    }
    if found < FORMAT {
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", FORMAT)?;
    }
    Ok(())
}

/// Fails if a later release has migrated the file since it was opened. It reads only the header.
pub(super) fn ensure_current(connection: &Connection) -> Result<(), Fault> {
    match connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))? {
        format if format > FORMAT => Err(Fault::Newer(format)),
        _ => Ok(()),
    }
}

/// The ends of a range of entry numbers, as the low halves of keys. `None` if no entry can be in it.
pub(super) fn numbers(range: &RangeInclusive<u64>) -> Option<(u32, u32)> {
    Some((u32::try_from(*range.start()).ok()?, u32::try_from(*range.end()).unwrap_or(u32::MAX)))
}
