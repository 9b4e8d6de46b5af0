//! The database's key: checking it, and changing it.
//!
//! The table `encryption` names the key. Once a database has had one, triggers refuse any value that is not in the
//! form of its present key, so a process that was open during a change can add nothing that others could not read.

use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension as _, params_from_iter};

use super::connect::Database;
use super::fault::{Fault, KEY_CHANGED};
use super::writer::Writer;
use super::{rows, words};
use crate::cipher::{Cipher, Kind, Locked};

/// A table with content: its name, its primary key, whether it has a `checksum`, the content's column, and the
/// content's home as a kind and the SQL for its owner and name.
type Table = (&'static str, &'static [&'static str], bool, &'static str, Kind, &'static str);

const SEALED: &[Table] = &[
    ("threads", &["id"], true, "record", Kind::Thread, "id, ''"),
    ("runs", &["thread", "number"], true, "record", Kind::Thread, "thread, ''"),
    ("entries", &["key"], true, "body", Kind::Thread, HOME_OF_ENTRY),
    ("shapes", &["digest"], false, "body", Kind::Shape, "'', ''"),
    ("signals", &["number"], true, "body", Kind::Signal, "thread, name"),
    ("items", &["version"], true, "value", Kind::Item, "namespace, key"),
    ("old_items", &["version"], true, "value", Kind::Item, "namespace, key"),
    ("vectors", &["version"], true, "body", Kind::Vector, "'', ''"),
    ("sketches", &["block"], true, "body", Kind::Vector, "'', ''"),
];
const HOME_OF_ENTRY: &str = "coalesce((SELECT thread FROM lanes WHERE lane = key >> 32), ''), ''";

fn recorded(database: &Connection) -> Result<Option<Vec<u8>>, Fault> {
    Ok(database.query_row("SELECT header FROM encryption", [], |row| row.get(0)).optional()?)
}

fn is_empty(database: &Connection) -> Result<bool, Fault> {
    for (table, ..) in SEALED {
        if database.prepare(&format!("SELECT 1 FROM {table}"))?.exists([])? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// For a reader. `has_table` is false in a format from before encryption.
pub(super) fn check(database: &Database, has_table: bool) -> Result<(), Fault> {
    let recorded = if has_table { recorded(database)? } else { None };
    Ok(database.cipher.check(recorded.as_deref())?)
}

/// For a writer, inside its transaction. A database that holds nothing takes the writer's key, and this says so.
pub(super) fn check_or_set(database: &Database) -> Result<bool, Fault> {
    match database.cipher.check(recorded(database)?.as_deref()) {
        Err(Locked::NotEncrypted) if is_empty(database)? => {
            rewrite(database, &Cipher(None), &database.cipher).map(|()| true)
        }
        checked => Ok(checked.map(|()| false)?),
    }
}

/// One transaction rewrites everything, so after a kill the database has one key or the other. The rest removes
/// what the file and its log still hold in the old form, and is done again if the key has changed already.
pub(super) fn change(writer: &Writer, new: &Cipher) -> Result<(), Fault> {
    writer.transaction(|database| {
        let recorded = recorded(database)?;
        if new.check(recorded.as_deref()).is_ok() {
            return Ok(());
        }
        database.cipher.check(recorded.as_deref())?;
        rewrite(database, &database.cipher, new)
    })?;
    wipe(writer)
}

/// Leaves nothing in the file and its log but the present rows.
pub(super) fn wipe(writer: &Writer) -> Result<(), Fault> {
    writer.connection().execute_batch("VACUUM")?;
    writer.log.empty()
}

fn rewrite(database: &Connection, old: &Cipher, new: &Cipher) -> Result<(), Fault> {
    let (start, is_required) = new.guard();
    let (length, differs) = (start.len() / 2, if is_required { "IS NOT" } else { "IS" });
    for &(table, keys, has_checksum, column, kind, home) in SEALED {
        for (name, event) in [("insert", "INSERT".to_owned()), ("update", format!("UPDATE OF {column}"))] {
            database.execute_batch(&format!(
                "DROP TRIGGER IF EXISTS {table}_key_on_{name};
                CREATE TRIGGER {table}_key_on_{name} BEFORE {event} ON {table}
                WHEN substr(CAST(NEW.{column} AS BLOB), 1, {length}) {differs} x'{start}'
                BEGIN SELECT RAISE(ABORT, '{KEY_CHANGED}'); END"
            ))?;
        }
        let (sum, set_sum) = if has_checksum { ("checksum", "checksum = ?1,") } else { ("0", "") };
        let places: Vec<_> = keys.iter().zip(3..).map(|(key, number)| format!("{key} = ?{number}")).collect();
        let update = format!("UPDATE {table} SET {set_sum} {column} = ?2 WHERE {}", places.join(" AND "));
        let mut update = database.prepare(&update)?;
        let mut select =
            database.prepare(&format!("SELECT {sum}, {column}, {home}, {} FROM {table}", keys.join(", ")))?;
        let mut found = select.query([])?;
        while let Some(row) = found.next()? {
            let stored = rows::raw(row, 1)?;
            // SQLite may show a row again after it was changed.
            if new.is_own(stored) {
                continue;
            }
            let home = kind.of(rows::raw(row, 2)?).named(rows::raw(row, 3)?);
            let (sum, plain) = old.open(home, row.get(0)?, stored).map_err(|_| Locked::Damaged)?;
            let (sum, body) = new.seal(home, sum, &plain)?;
            let body = String::from_utf8(body.into_owned())
                .map_or_else(|it| Value::Blob(it.into_bytes()), Value::Text);
            let place = (4..4 + keys.len())
                .map(|column| row.get(column))
                .collect::<rusqlite::Result<Vec<Value>>>()?;
            update.execute(params_from_iter([Value::from(sum), body].into_iter().chain(place)))?;
        }
    }
    words::remove_all(database)?;
    database.execute("DELETE FROM encryption", [])?;
    if let Some(header) = new.header() {
        database.execute("INSERT INTO encryption VALUES (?1)", [header])?;
    }
    Ok(())
}
