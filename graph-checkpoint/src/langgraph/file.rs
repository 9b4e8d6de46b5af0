//! Reading another application's SQLite file, without changing it or any file beside it.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use graph_core::{Error, ErrorKind, Result};
use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, SQLITE_DBCONFIG_TRUSTED_SCHEMA};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, params_from_iter};
use tokio::sync::oneshot;

const SMALLEST_DATABASE: u64 = 512;
const WITHOUT_LOCKS: &str = if cfg!(windows) { "vfs=win32-none" } else { "vfs=unix-none" };

/// The length and time of the database and of its log.
type Stamp = [Option<(u64, Option<SystemTime>)>; 2];

type Job = Box<dyn FnOnce(&mut ForeignFile) + Send>;

/// Reads on one thread of its own. In a pool, each thread's allocator would keep room for the largest row.
pub(super) struct FileReader(mpsc::Sender<Job>);

impl FileReader {
    pub(super) async fn start(path: PathBuf) -> Result<Self> {
        let ((sender, jobs), (opened, opening)) = (mpsc::channel::<Job>(), oneshot::channel::<Result<()>>());
        let serve = move || match ForeignFile::open(&path) {
            Ok(mut file) => {
                drop(opened.send(Ok(())));
                jobs.into_iter().for_each(|job| job(&mut file));
            }
            Err(error) => drop(opened.send(Err(error))),
        };
        thread::Builder::new().name("deepgraph-import".into()).spawn(serve).map_err(stopped)?;
        opening.await.map_err(stopped)?.map(|()| Self(sender))
    }

    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut ForeignFile) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (done, outcome) = oneshot::channel();
        self.0.send(Box::new(move |file: &mut ForeignFile| drop(done.send(work(file))))).map_err(stopped)?;
        outcome.await.map_err(stopped)?
    }
}

fn stopped(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, format!("the reader of the database has stopped ({why}); try again"))
}

pub(super) struct ForeignFile {
    path: PathBuf,
    connection: Connection,
    /// If it is read without locks, how the files were when it was opened.
    stamp: Option<Stamp>,
}

impl ForeignFile {
    fn open(path: &Path) -> Result<Self> {
        let unusable = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Storage, format!("database {path:?}: {why}; check the path"))
        };
        let path = fs::canonicalize(path).map_err(|error| unusable(&error))?;
        let file = fs::metadata(&path).map_err(|error| unusable(&error))?;
        if !file.is_file() || file.len() < SMALLEST_DATABASE {
            return Err(unusable(&"it is not a SQLite database"));
        }
        let stamp = stamp(&path);
        // SQLite's usual reader makes a `-wal` and a `-shm` file, and writes to the second.
        let (options, has_locks) = match stamp[1] {
            Some(_) if beside(&path, "-shm").exists() => ("readonly_shm=1", true),
            Some((1.., _)) => (WITHOUT_LOCKS, false),
            _ if beside(&path, "-journal").exists() => ("mode=ro", true),
            _ => ("immutable=1", false),
        };
        let connection = connect(&path, options).map_err(|error| failed(&path, &error))?;
        Ok(Self { path, connection, stamp: (!has_locks).then_some(stamp) })
    }

    /// From here on, all reads see the database as it is now, provided that it then [is steady](Self::is_steady).
    pub(super) fn begin(&mut self) -> Result<()> {
        if !self.is_steady() {
            *self = Self::open(&self.path)?;
        }
        let mut tries = 0;
        loop {
            let end = if self.connection.is_autocommit() { "" } else { "ROLLBACK;" };
            let begun = self.connection.execute_batch(&format!("{end} BEGIN")).and_then(|()| {
                self.connection.query_row("SELECT count(*) FROM sqlite_master", [], |_| Ok(()))
            });
            match begun {
                // A reader that may not mend the log's index has caught a writer in the middle of changing it.
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::ReadOnly) && tries < 100 => {
                    tries += 1;
                    thread::sleep(Duration::from_millis(10));
                }
                begun => return begun.map_err(|error| failed(&self.path, &error)),
            }
        }
    }

    /// `false` if nobody had the file open when it was opened here, and someone has written to it since.
    pub(super) fn is_steady(&self) -> bool {
        self.stamp.is_none_or(|before| before == stamp(&self.path))
    }

    pub(super) fn query(&self, sql: &str, params: &[String]) -> Result<Vec<Vec<Option<Vec<u8>>>>> {
        let read = || -> rusqlite::Result<Vec<Vec<Option<Vec<u8>>>>> {
            let mut statement = self.connection.prepare_cached(&sql.replace('$', "?"))?;
            let columns = statement.column_count();
            let rows = statement.query_map(params_from_iter(params), |row| {
                (0..columns).map(|column| row.get_ref(column).map(bytes)).collect()
            })?;
            rows.collect()
        };
        read().map_err(|error| failed(&self.path, &error))
    }
}

fn connect(path: &Path, options: &str) -> rusqlite::Result<Connection> {
    let escaped: String =
        path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags =
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("file:{escaped}?{options}"), flags)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.set_db_config(SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.busy_timeout(Duration::from_secs(60))?;
    if options == WITHOUT_LOCKS {
        // The log's index is then kept in memory.
        connection.query_row("PRAGMA locking_mode = EXCLUSIVE", [], |_| Ok(()))?;
    }
    Ok(connection)
}

fn bytes(value: ValueRef<'_>) -> Option<Vec<u8>> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string().into_bytes()),
        ValueRef::Real(number) => Some(number.to_string().into_bytes()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(bytes.to_vec()),
    }
}

fn stamp(path: &Path) -> Stamp {
    ["", "-wal"]
        .map(|suffix| fs::metadata(beside(path, suffix)).ok().map(|file| (file.len(), file.modified().ok())))
}

fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

fn failed(path: &Path, error: &rusqlite::Error) -> Error {
    let (kind, remedy) = match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => (ErrorKind::Incompatible, "give the file that `SqliteSaver` wrote"),
        Some(ErrorCode::DatabaseCorrupt) => {
            (ErrorKind::Damaged, "salvage a copy with `.recover` in the sqlite3 shell, and import that")
        }
        _ => (
            ErrorKind::Storage,
            "check that you may read the file and those beside it, or import a copy of them",
        ),
    };
    Error::new(kind, format!("database {path:?}: {error}; {remedy}"))
}
