//! Work on the file as a whole: giving space back, and looking for damage.

use graph_core::storage::{Damage, Shape};
use graph_core::{ThreadId, ThreadRecord};
use rusqlite::Row;

use super::connect::Database;
use super::fault::Fault;
use super::reader::Reader;
use super::writer::Writer;
use super::{rows, store, vectors, words};
use crate::cipher::Kind;
use crate::rules::NeededShapes;
use crate::stored;

const ALL_ENTRIES: &str = "SELECT key, checkpoint, parent, checksum, body, thread, namespace
    FROM entries LEFT JOIN lanes ON lane = key >> 32";

/// Queries for rows that nothing leads to, each with what such rows are.
const STRAYS: [(&str, &str); 3] = [
    ("SELECT count(*) FROM entries WHERE key >> 32 NOT IN (SELECT lane FROM lanes)", "entries"),
    ("SELECT count(*) FROM lanes WHERE thread NOT IN (SELECT id FROM threads)", "logs"),
    ("SELECT count(*) FROM runs WHERE thread NOT IN (SELECT id FROM threads)", "runs"),
];

/// Rewrites the file without its free pages, and empties the log, which holds older versions of pages.
pub(super) fn compact(writer: &Writer) -> Result<u64, Fault> {
    let database = writer.connection();
    let size = || {
        let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        database.query_row(sql, [], |row| row.get(0)).map(i64::cast_unsigned)
    };
    let before = size()?;
    writer
        .transaction(|_| if is_any_thread_held(writer)? { Ok(()) } else { remove_unused_shapes(database) })?;
    writer.transaction(|_| words::compact(database))?;
    database.execute_batch("VACUUM")?;
    writer.log.empty()?;
    Ok(before.saturating_sub(size()?))
}

fn is_any_thread_held(writer: &Writer) -> Result<bool, Fault> {
    let mut claims = writer.connection().prepare("SELECT thread FROM claims")?;
    for thread in claims.query_map([], |row| row.get::<_, String>(0))? {
        if writer.is_claimed(&thread?.into())? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn remove_unused_shapes(database: &Database) -> Result<(), Fault> {
    let read = |row: &Row<'_>| {
        let (thread, namespace): (String, String) = (row.get(5)?, row.get(6)?);
        rows::entry(database, row, &thread, stored::place(&thread, &namespace))
    };
    let (mut needed, mut entries) = (NeededShapes::default(), database.prepare(ALL_ENTRIES)?);
    let mut entries = entries.query([])?;
    while let Some(row) = entries.next()? {
        match read(row) {
            Ok(entry) => needed.add(&entry),
            Err(_) => needed.keep_all(),
        }
    }
    let digests: Result<Vec<String>, _> =
        database.prepare("SELECT digest FROM shapes")?.query_map([], |row| row.get(0))?.collect();
    for digest in digests?.iter().filter(|digest| !needed.has(digest)) {
        database.execute("DELETE FROM shapes WHERE digest = ?1", [digest])?;
    }
    Ok(())
}

/// What the engine's walk through each thread cannot see.
pub(super) fn verify(reader: &Reader) -> Result<Vec<Damage>, Fault> {
    let (mut audit, database) = (Audit { reader, found: Vec::new() }, reader.database());
    let refuse = |problem: String| Err(Fault::Damaged(problem.into()));
    audit.rows("PRAGMA integrity_check", false, |row| match row.get::<_, String>(0)? {
        verdict if verdict == "ok" => Ok(()),
        problem => refuse(format!("SQLite's integrity check: {}", problem.replace('\n', " "))),
    })?;
    audit.rows("SELECT id, checksum, record FROM threads", true, |row| {
        rows::record::<ThreadRecord>(database, row).map(drop)
    })?;
    audit.rows("SELECT digest, body FROM shapes", false, |row| {
        match (row.get::<_, String>(0)?, rows::text(database, Kind::Shape.of(""), row, 0, 1)?.1) {
            (digest, body) if Shape::new(&*body).digest == *digest => Ok(()),
            (digest, _) => refuse(format!("the shape {digest} does not match its digest")),
        }
    })?;
    let items = "SELECT namespace, key, version, created, updated, checksum, value FROM items";
    audit.rows(items, false, |row| store::item(database, row).map(drop))?;
    if !reader.is_old()? {
        audit.rows(vectors::ALL_VECTORS, false, |row| vectors::exact(database, row).map(drop))?;
        audit.rows(vectors::ALL_BLOCKS, false, |row| vectors::Block::read(database, row).map(drop))?;
    }
    for (query, what) in STRAYS {
        audit.rows(query, false, |row| match row.get::<_, i64>(0)? {
            0 => Ok(()),
            count => refuse(format!("{what} that belong to no thread: {count}")),
        })?;
    }
    Ok(audit.found)
}

struct Audit<'a> {
    reader: &'a Reader,
    found: Vec<Damage>,
}

impl Audit<'_> {
    /// Judges each row of a query, as far as it can be read. With `of_threads`, a row starts with its thread.
    fn rows(
        &mut self,
        query: &str,
        of_threads: bool,
        judge: impl Fn(&Row<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let reader = self.reader;
        let read = reader.rows(query, [], usize::MAX, |row| {
            let thread = row.get::<_, String>(0).ok().filter(|_| of_threads).map(ThreadId::from);
            self.note(thread.as_ref(), judge(row))
        });
        self.note(None, read.map(drop))
    }

    fn note(&mut self, thread: Option<&ThreadId>, outcome: Result<(), Fault>) -> Result<(), Fault> {
        let Err(Fault::Damaged(cause)) = outcome else { return outcome };
        self.found.push(Damage::new(thread, cause.to_string()));
        Ok(())
    }
}
