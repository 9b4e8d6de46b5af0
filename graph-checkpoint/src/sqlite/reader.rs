//! Reads. Each is one statement, and so sees whole commits only.

use graph_core::storage::{Damage, Listed, Scan, Shape};
use graph_core::{Namespace, RunRecord, ThreadId, ThreadRecord};
use rusqlite::{CachedStatement, Params, Row};

use super::connect::Database;
use super::fault::Fault;
use super::owner::{self, OwnerId};
use super::page::Page;
use super::rows::{self, record};
use super::{SqliteBuilder, keys, schema, statements as sql};
use crate::cipher::Kind;
use crate::stored;

/// A scan reads each page once, and reusing a few buffers is faster than touching new memory.
const CACHED_PAGES: i32 = 16;

/// The format that added expiry, vectors and encryption.
const FORMAT_OF_LIFETIMES: i32 = 4;
const NO_LIFETIMES: &str = "WITH lifetimes (version, lifetime, expires) AS (SELECT 0, 0, 0 WHERE 0)";

pub(super) struct Reader {
    database: Database,
    has_tables: bool,
    checks_key: bool,
    /// Only then can the file have an older format.
    is_read_only: bool,
}

impl Reader {
    pub(super) fn new(database: Database, options: &SqliteBuilder) -> Result<Self, Fault> {
        database.pragma_update(None, "query_only", true)?;
        database.pragma_update(None, "cache_size", CACHED_PAGES)?;
        let (checks_key, is_read_only) = (options.checks_key, options.read_only);
        let mut reader = Self { database, has_tables: false, checks_key, is_read_only };
        reader.has_tables()?;
        Ok(reader)
    }

    /// False while a file that was opened read-only is still blank.
    pub(super) fn has_tables(&mut self) -> Result<bool, Fault> {
        if !self.has_tables && schema::is_present(&self.database)? {
            for statement in sql::READS {
                self.database.prepare_cached(statement)?;
            }
            self.prepare_of_items(sql::ITEM)?;
            if self.checks_key {
                keys::check(&self.database, !self.is_old()?)?;
            }
            self.has_tables = true;
        }
        Ok(self.has_tables)
    }

    pub(super) fn format(&self) -> Result<i32, Fault> {
        schema::format(&self.database)
    }

    pub(super) fn database(&self) -> &Database {
        &self.database
    }

    /// Whether the file has none of the tables of expiry, vectors and encryption.
    pub(super) fn is_old(&self) -> Result<bool, Fault> {
        Ok(self.is_read_only && self.format()? < FORMAT_OF_LIFETIMES)
    }

    /// As [`prepare`](Self::prepare), for a statement that names the table `lifetimes`.
    pub(super) fn prepare_of_items(&self, statement: &str) -> Result<CachedStatement<'_>, Fault> {
        if self.is_old()? {
            self.prepare(&format!("{NO_LIFETIMES} {statement}"))
        } else {
            self.prepare(statement)
        }
    }

    /// The owner of the thread's claim, if it is alive.
    pub(super) fn live_owner(&self, thread: &ThreadId) -> Result<Option<OwnerId>, Fault> {
        let Some((owner, _)) = sql::holder(&self.database, thread)? else { return Ok(None) };
        Ok(owner::is_alive(self.database.path(), owner)?.then_some(owner))
    }

    pub(super) fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>, Fault> {
        Ok(self.rows(sql::THREAD, [thread.as_str()], 1, |row| record(&self.database, row))?.pop())
    }

    pub(super) fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>, Fault> {
        let after = after.map(ThreadId::as_str);
        self.rows(sql::THREADS, (after.unwrap_or(""), after), limit, |row| record(&self.database, row))
    }

    pub(super) fn sound_threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Listed, Fault> {
        let (after, mut statement) = (after.map(ThreadId::as_str), self.prepare(sql::THREADS)?);
        let (mut rows, mut listed) = (statement.query((after.unwrap_or(""), after))?, Listed::default());
        while listed.threads.len() < limit
            && let Some(row) = rows.next()?
        {
            match record(&self.database, row) {
                Ok(record) => listed.threads.push(record),
                Err(Fault::Damaged(why)) => {
                    let thread = row.get::<_, String>(0).ok().map(ThreadId::from);
                    listed.damaged.push(Damage::new(thread.as_ref(), why.to_string()));
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(listed)
    }

    pub(super) fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>, Fault> {
        self.rows(sql::RUNS, [thread.as_str()], usize::MAX, |row| record(&self.database, row))
    }

    pub(super) fn runs_from(&self, thread: &ThreadId, first: u64) -> Result<Vec<RunRecord>, Fault> {
        self.rows(sql::RUNS_FROM, (thread.as_str(), stored::bigint(first)), usize::MAX, |row| {
            record(&self.database, row)
        })
    }

    pub(super) fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>, Fault> {
        self.rows(sql::NAMESPACES, [thread.as_str()], usize::MAX, |row| Ok(row.get::<_, String>(0)?.into()))
    }

    pub(super) fn entries(&self, thread: &ThreadId, scan: &Scan, mut page: Page) -> Result<Page, Fault> {
        let Some((first, last)) = schema::numbers(&scan.range) else { return Ok(page) };
        let params = (thread.as_str(), scan.namespace.as_str(), first, last, scan.checkpoints_only);
        if scan.namespace.is_root()
            && last == u32::MAX
            && let Some(lost) =
                self.rows(sql::LOST_END, [params.0], 1, |row| Ok(row.get::<_, i64>(0)?))?.pop()
        {
            return Err(Fault::Damaged(format!("entry {lost} of thread {thread:?} is missing").into()));
        }
        let place = stored::place(thread.as_str(), scan.namespace.as_str());
        self.rows(sql::ENTRIES, params, scan.limit, |row| {
            match page.add(&self.database, row, params.0, place)? {
                seq if scan.range.contains(&seq) => Ok(()),
                _ => Err(Fault::Damaged(format!("the entries of thread {thread:?} are out of order").into())),
            }
        })?;
        Ok(page)
    }

    pub(super) fn shape(&self, digest: &str) -> Result<Option<Shape>, Fault> {
        let shape =
            |row: &Row<'_>| Ok(Shape::new(&*rows::text(&self.database, Kind::Shape.of(""), row, 0, 0)?.1));
        match self.rows(sql::SHAPE, [digest], 1, shape)?.pop() {
            Some(shape) if shape.digest != digest => {
                Err(Fault::Damaged("a graph shape does not match its digest".into()))
            }
            shape => Ok(shape),
        }
    }

    pub(super) fn prepare(&self, statement: &str) -> Result<CachedStatement<'_>, Fault> {
        Ok(self.database.prepare_cached(statement)?)
    }

    // The limit is not in the SQL, where binding a new one would make SQLite prepare the statement again.
    pub(super) fn rows<T>(
        &self,
        statement: &str,
        params: impl Params,
        limit: usize,
        decode: impl FnMut(&Row<'_>) -> Result<T, Fault>,
    ) -> Result<Vec<T>, Fault> {
        self.database.prepare_cached(statement)?.query_and_then(params, decode)?.take(limit).collect()
    }
}
