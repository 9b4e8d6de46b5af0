//! The SQL that runs on an open database.

use graph_core::ThreadId;
use rusqlite::{Connection, OptionalExtension as _, Params};

use super::owner::OwnerId;

const HOLDER: &str = "SELECT owner, epoch FROM claims WHERE thread = ?1";
pub(super) const THREAD: &str = "SELECT id, checksum, record FROM threads WHERE id = ?1";
pub(super) const THREADS: &str =
    "SELECT id, checksum, record FROM threads WHERE id >= ?1 AND id IS NOT ?2 ORDER BY id";
pub(super) const RUNS: &str = "SELECT thread, checksum, record FROM runs WHERE thread = ?1 ORDER BY number";
pub(super) const RUNS_FROM: &str =
    "SELECT thread, checksum, record FROM runs WHERE thread = ?1 AND number >= ?2 ORDER BY number";
pub(super) const NAMESPACES: &str = "SELECT namespace FROM lanes WHERE thread = ?1 ORDER BY lane";
pub(super) const SHAPE: &str = "SELECT body FROM shapes WHERE digest = ?1";
pub(super) const ENTRIES: &str = "SELECT key, checkpoint, parent, checksum, body
    FROM lanes CROSS JOIN entries ON key BETWEEN lane << 32 | ?3 AND lane << 32 | ?4
    WHERE thread = ?1 AND namespace = ?2 AND checkpoint >= ?5 ORDER BY key DESC";

/// The highest number in the root log of thread `?1`, or -1.
macro_rules! last {
    () => {
        "coalesce((SELECT key & 0xffffffff
            FROM lanes CROSS JOIN entries ON key BETWEEN lane << 32 AND lane << 32 | 0xffffffff
            WHERE thread = ?1 AND namespace = '' ORDER BY key DESC LIMIT 1), -1)"
    };
}
pub(super) const LOST_END: &str = concat!("SELECT last FROM threads WHERE id = ?1 AND last > ", last!());
pub(super) const RAISE_LAST: &str =
    concat!("UPDATE threads SET last = max(last, ", last!(), ") WHERE id = ?1");
pub(super) const RESET_LAST: &str = concat!("UPDATE threads SET last = ", last!(), " WHERE id = ?1");

pub(super) const BEGIN: &str = "BEGIN IMMEDIATE";
pub(super) const BEGIN_READ: &str = "BEGIN";
pub(super) const COMMIT: &str = "COMMIT";
pub(super) const ROLLBACK: &str = "ROLLBACK";
pub(super) const CLAIM: &str = "REPLACE INTO claims VALUES (?1, ?2, ?3)";
pub(super) const RELEASE: &str = "DELETE FROM claims WHERE thread = ?1 AND owner = ?2 AND epoch = ?3";
pub(super) const OWNERS: &str = "SELECT DISTINCT owner FROM claims";
pub(super) const RELEASE_ALL: &str = "DELETE FROM claims WHERE owner = ?1";
pub(super) const PUT_THREAD: &str = "INSERT INTO threads VALUES (?1, -1, ?2, ?3)
    ON CONFLICT DO UPDATE SET checksum = ?2, record = ?3";
pub(super) const PUT_RUN: &str = "REPLACE INTO runs VALUES (?1, ?2, ?3, ?4)";
pub(super) const ADD_SHAPE: &str = "INSERT INTO shapes VALUES (?1, ?2) ON CONFLICT DO NOTHING";
pub(super) const LANE: &str = "SELECT lane FROM lanes WHERE thread = ?1 AND namespace = ?2";
pub(super) const ADD_LANE: &str = "INSERT INTO lanes (thread, namespace) VALUES (?1, ?2)";
pub(super) const ADD_ENTRY: &str = "INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
pub(super) const REMOVE_THREAD: &str = "DELETE FROM threads WHERE id = ?1";
pub(super) const REMOVE_RUNS: &str = "DELETE FROM runs WHERE thread = ?1";
pub(super) const REMOVE_RUN: &str = "DELETE FROM runs WHERE thread = ?1 AND number = ?2";
pub(super) const LANES: &str = "SELECT lane FROM lanes WHERE thread = ?1";
pub(super) const REMOVE_ENTRIES: &str =
    "DELETE FROM entries WHERE key BETWEEN ?1 << 32 | ?2 AND ?1 << 32 | ?3";
pub(super) const REMOVE_EMPTY_LANE: &str = "DELETE FROM lanes WHERE lane = ?1
    AND NOT EXISTS (SELECT 1 FROM entries WHERE key BETWEEN ?1 << 32 AND ?1 << 32 | 0xffffffff)";

/// Selects from the items that have not expired at the time `?1`.
macro_rules! live {
    ($columns:literal, $rest:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM items WHERE NOT EXISTS (SELECT 1 FROM lifetimes WHERE version = items.version AND expires <= ?1) AND ",
            $rest
        )
    };
    ($rest:literal) => {
        live!("namespace, key, version, created, updated, checksum, value", $rest)
    };
}
pub(super) const ITEM: &str = live!("namespace = ?2 AND key = ?3");
pub(super) const ITEM_OF_VERSION: &str = live!("version = ?2");
// No UTF-8 text has the byte FF, so these ranges are prefixes, with no pattern syntax to escape.
pub(super) const ITEMS: &str =
    live!("namespace BETWEEN ?2 AND ?2 || x'ff' AND key BETWEEN ?3 AND ?3 || x'ff' ORDER BY namespace, key");
pub(super) const ITEM_NAMESPACES: &str =
    live!("DISTINCT namespace", "namespace BETWEEN ?2 AND ?2 || x'ff' ORDER BY namespace");
pub(super) const ITEM_VERSION: &str = "SELECT version, created, expires FROM items LEFT JOIN lifetimes USING (version) WHERE namespace = ?1 AND key = ?2";
// Each put makes a new row, and `AUTOINCREMENT` never gives a row's number out twice.
pub(super) const PUT_ITEM: &str = "REPLACE INTO items VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)";
pub(super) const NOW: &str = "SELECT CAST(round(unixepoch('subsec') * 1000) AS INTEGER)";
pub(super) const DELETE_ITEM: &str = "DELETE FROM items WHERE namespace = ?1 AND key = ?2";

/// With [`ITEM`] these name every column, so preparing them finds a schema that was tampered with.
pub(super) const READS: [&str; 8] = [LOST_END, HOLDER, THREAD, THREADS, RUNS, NAMESPACES, SHAPE, ENTRIES];

/// Runs a statement that returns no rows, and counts the rows that it changed.
pub(super) fn execute(connection: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
    connection.prepare_cached(sql)?.execute(params)
}

/// The owner and epoch of the thread's claim. The owner may have died.
pub(super) fn holder(connection: &Connection, thread: &ThreadId) -> rusqlite::Result<Option<(OwnerId, i64)>> {
    connection.prepare_cached(HOLDER)?.query_row([thread.as_str()], |row| row.try_into()).optional()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sqlite::schema;

    #[test]
    fn a_scan_is_one_rowid_range_and_sorts_nothing() {
        let connection = Connection::open_in_memory().unwrap();
        schema::upgrade(&connection).unwrap();
        let mut explain = connection.prepare(&format!("EXPLAIN QUERY PLAN {ENTRIES}")).unwrap();
        let plan = explain.query_map(("t", "", 0, 9, 0), |row| row.get::<_, String>(3)).unwrap();
        let plan: Vec<_> = plan.map(Result::unwrap).collect();
        assert_eq!(plan.len(), 2, "{plan:?}");
        assert!(plan[0].starts_with("SEARCH lanes"), "{plan:?}");
        assert!(plan[1].ends_with("(rowid>? AND rowid<?)"), "{plan:?}");
    }
}
