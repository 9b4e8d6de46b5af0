//! Opens and closes connections, without changing a file that is not ours.
//!
//! Only SQLite may open the database file: closing any other descriptor of it would drop this process's POSIX
//! locks on it.

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, SQLITE_DBCONFIG_TRUSTED_SCHEMA};
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags};

use super::fault::{Fault, is_busy};
use super::{SqliteBuilder, schema};
use crate::cipher::Cipher;

/// The smallest page that SQLite has. It would take a file of one byte for empty, and overwrite it.
const SMALLEST_DATABASE: u64 = 512;
/// A database of ours before it has tables: one page.
const BLANK_DATABASE: u64 = 4096;

/// A connection that, when dropped, leaves the database file as it is.
///
/// The last connection to close normally moves the log into the database and removes the `-wal` and `-shm`
/// files. This one does so only if the log is empty.
pub(super) struct Database {
    connection: Connection,
    /// Absolute, with symbolic links resolved, so that every process finds the same files beside it.
    path: PathBuf,
    /// Read as a file that nobody changes, which takes no `-wal` and `-shm` files.
    is_frozen: bool,
    pub cipher: Cipher,
}

impl Database {
    /// Opens the file that `options` names, if it is ours or blank.
    pub(super) fn open(options: &SqliteBuilder) -> Result<Self, Fault> {
        Self::open_file(options).map(|database| database.with(&options.cipher))
    }

    fn with(mut self, cipher: &Cipher) -> Self {
        self.cipher = cipher.clone();
        self
    }

    fn open_file(options: &SqliteBuilder) -> Result<Self, Fault> {
        // An absolute path is never taken for `:memory:` or a URI.
        let path = std::path::absolute(&options.path).map_err(|_| Fault::NotAFile)?;
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE;
        match fs::metadata(&path) {
            Ok(file) if !file.is_file() => return Err(Fault::NotAFile),
            Ok(file) if (1..SMALLEST_DATABASE).contains(&file.len()) => return Err(Fault::NotSqlite),
            Ok(file)
                if file.len() > BLANK_DATABASE && beside(&fs::canonicalize(&path)?, "-journal").exists() =>
            {
                // A connection that can write would first roll the other application's transaction back.
                schema::is_present(&*Self::connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?)?;
            }
            Ok(_) => {}
            Err(error) if !matches!(error.kind(), NotFound | NotADirectory) => return Err(error.into()),
            Err(_) if !path.parent().is_some_and(Path::is_dir) => return Err(Fault::NoFolder),
            Err(_) if options.must_exist || options.read_only => return Err(Fault::Missing),
            Err(_) => flags |= OpenFlags::SQLITE_OPEN_CREATE,
        }
        let database = Self::connect(&path, flags)?;
        let is_protected = database.is_readonly(MAIN_DB)?;
        if is_protected && !options.read_only {
            return Err(Fault::WriteProtected);
        }
        // With no log beside it the file is whole. Making one may be impossible, and beside a protected file would
        // leave a protected log, which would keep the owner from writing later.
        let has_log = fs::metadata(beside(&database.path, "-wal")).is_ok_and(|log| log.len() > 0);
        let is_in_use = beside(&database.path, "-shm").exists();
        let can_freeze = options.read_only && !has_log && !is_in_use;
        if !(can_freeze && is_protected) {
            match schema::is_present(&database) {
                Err(Fault::Sql(error)) if can_freeze && lacks_permission(&error) => {}
                checked => return checked.map(|_| database),
            }
        }
        let frozen = Self::frozen(&database.path)?;
        schema::is_present(&frozen).map(|_| frozen)
    }

    /// A further connection to the same file.
    pub(super) fn another(&self) -> Result<Self, Fault> {
        if self.is_frozen {
            return Ok(Self::frozen(&self.path)?.with(&self.cipher));
        }
        // Even to read, since a read-only connection cannot remove the files that it makes beside the database.
        Ok(Self::connect(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?.with(&self.cipher))
    }

    fn frozen(path: &Path) -> Result<Self, Fault> {
        let escaped: String =
            path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        let flags =
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Self::set_up(Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?, path, true)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self, Fault> {
        Self::set_up(Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?, path, false)
    }

    fn set_up(connection: Connection, path: &Path, is_frozen: bool) -> Result<Self, Fault> {
        connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.set_db_config(SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
        connection.set_prepared_statement_cache_capacity(64);
        let mut database =
            Self { connection, path: fs::canonicalize(path)?, is_frozen, cipher: Cipher(None) };
        database.wait_with(wait_for_lock)?;
        Ok(database)
    }

    /// Sets who decides, from the number of waits so far, whether to try a lock again.
    pub(super) fn wait_with(&mut self, wait: fn(i32) -> bool) -> Result<(), Fault> {
        Ok(self.connection.busy_handler(Some(wait))?)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Switches to write-ahead logging, in which readers and the writer do not wait for each other.
    pub(super) fn use_wal(&self) -> Result<(), Fault> {
        if self.is_empty_file() {
            // There is nothing to roll back to, and a journal would wait for the disk three times.
            let _ = self.query_row("PRAGMA journal_mode = OFF", [], |_| Ok(()));
        }
        let mut waits = 0;
        // When two processes switch at once, SQLite fails one of them without calling its busy handler.
        let mode: String = loop {
            match self.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0)) {
                Err(error) if is_busy(&error) && wait_for_lock(waits) => {
                    waits += 1;
                }
                mode => break mode?,
            }
        };
        if mode == "wal" { Ok(()) } else { Err(Fault::NoWal) }
    }

    fn is_empty_file(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|file| file.len() == 0)
    }

    /// Sets when this connection waits for the disk, and how long it lets the log stay.
    pub(super) fn set_durability(&self, survive_power_loss: bool) -> Result<(), Fault> {
        self.pragma_update(None, "synchronous", if survive_power_loss { "FULL" } else { "NORMAL" })?;
        // On macOS a plain `fsync` stops at the drive's cache, and a power cut during a move could then damage the file.
        let full_sync = if survive_power_loss { "fullfsync" } else { "checkpoint_fullfsync" };
        self.pragma_update(None, full_sync, true)?;
        // Lets the log shrink again after a huge step or a long read.
        Ok(self.pragma_update(None, "journal_size_limit", 16 << 20)?)
    }

    /// Lets this connection, if it is the last to close, take in what is left of the log.
    pub(super) fn tidy_on_close(&self) {
        // Failing leaves two harmless files, which the next connection picks up.
        let _ = self.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false);
    }
}

impl Deref for Database {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if fs::metadata(beside(&self.path, "-wal")).is_ok_and(|log| log.len() == 0) {
            self.tidy_on_close();
        }
    }
}

fn lacks_permission(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen))
}

/// The database's path with `suffix` added to its name.
pub(super) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Whether to try a lock again, for about a minute in all. SQLite's own handler backs off to ten tries a
/// second, which lets a busy writer in another process starve this one.
pub(super) fn wait_for_lock(waits: i32) -> bool {
    thread::sleep(Duration::from_millis(1));
    waits < 60_000
}
