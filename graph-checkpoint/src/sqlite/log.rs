//! Moves the write-ahead log into the database, on a thread of its own.
//!
//! That waits for the disk twice. Left to SQLite it happens inside a commit, and holds up every run.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;

use super::connect::{Database, beside, wait_for_lock};
use super::fault::{Fault, is_busy};

/// After about this many pages the log is moved: SQLite's own default.
const USUAL_PAGES: usize = 1000;
/// The log starts over only once all of it is moved, which never happens beside a writer that does not pause.
/// At this length the writer moves the rest itself.
const MOST_PAGES: i32 = 4000;
/// Other processes' writes, and reads that overlap, can still keep it from starting over. At this length the writer
/// pauses until it is empty.
const MOST_BYTES: u64 = 32 << 20;
/// For how many milliseconds one try to empty the log keeps other writers out. SQLite waits for a reader's slot even
/// after a newer read has taken it, so many short tries succeed where a long one would not.
const TRY_MILLIS: i32 = 20;
/// The tries of a writer that has steps waiting: about a second.
const QUICK_TRIES: u32 = 50;
/// About a minute.
const PATIENT_TRIES: u32 = 3000;
/// What was written during a move follows this much later, when a burst of writes may be over.
const FOLLOW_UP: Duration = Duration::from_millis(40);

pub(super) struct LogMover {
    mover: Arc<Mutex<Mover>>,
    file: PathBuf,
    /// About how many were written since the last move began.
    pages: usize,
    /// The same, since the last look at the file.
    unmeasured: usize,
    /// The length in bytes at which the writer next pauses.
    allowed: u64,
    /// Started on first need, which a short run never has.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Mover {
    database: Database,
    survive_power_loss: bool,
}

impl Mover {
    /// Its connection is set up here, since that reads the schema, which a short run has no need of.
    fn ready(&self) -> Result<&Database, Fault> {
        self.database.set_durability(self.survive_power_loss).map(|()| &self.database)
    }
}

impl LogMover {
    /// Takes the work over from `writer`, whose log must exist.
    pub(super) fn new(writer: &Database, survive_power_loss: bool) -> Result<Self, Fault> {
        let mut database = writer.another()?;
        // Opens the log now, while its path is sure to name this database's.
        database.query_row("PRAGMA user_version", [], |_| Ok(()))?;
        database.wait_with(|waits| waits < TRY_MILLIS && wait_for_lock(waits))?;
        writer.pragma_update(None, "wal_autocheckpoint", MOST_PAGES)?;
        let mover = Arc::new(Mutex::new(Mover { database, survive_power_loss }));
        let file = beside(writer.path(), "-wal");
        Ok(Self { mover, file, pages: 0, unmeasured: 0, allowed: MOST_BYTES, thread: None })
    }

    /// Notes that about this many pages were committed.
    pub(super) fn wrote(&mut self, pages: usize) {
        self.unmeasured = self.unmeasured.saturating_add(pages);
        if self.unmeasured >= USUAL_PAGES {
            self.unmeasured = 0;
            self.keep_short();
        }
        self.pages = self.pages.saturating_add(pages);
        if self.pages < USUAL_PAGES {
            return;
        }
        if self.thread.is_none() {
            // With no room in the channel a busy mover takes no request, so the writer gets its turn between moves.
            let (mover, (ask, asked)) = (self.mover.clone(), bounded(0));
            let spawned =
                thread::Builder::new().name("sqlite-log".into()).spawn(move || serve(&mover, &asked));
            self.thread = spawned.ok().map(|thread| (ask, thread));
        }
        if self.thread.as_ref().is_none_or(|(ask, _)| ask.try_send(()).is_ok()) {
            self.pages = 0;
        }
    }

    /// Moves all of the log and empties its file.
    pub(super) fn empty(&self) -> Result<(), Fault> {
        self.shorten(0, PATIENT_TRIES)
    }

    /// As [`empty`](Self::empty), but gives up before steps have waited long.
    pub(super) fn empty_soon(&self) -> Result<(), Fault> {
        self.shorten(0, QUICK_TRIES)
    }

    fn keep_short(&mut self) {
        let length = self.length();
        if length <= MOST_BYTES {
            self.allowed = MOST_BYTES;
        } else if length > self.allowed && self.shorten(MOST_BYTES, QUICK_TRIES).is_err() {
            // Nothing helps against a read that stays open, so it must not cost a pause at every look.
            self.allowed = length.saturating_mul(2);
        }
    }

    /// Tries to empty the log, until that works or another process has brought it down to `enough` bytes.
    fn shorten(&self, enough: u64, mut tries: u32) -> Result<(), Fault> {
        let (mover, mut waits) = (self.mover.lock(), 0);
        let database = mover.ready()?;
        while tries > 0 {
            let outcome = database.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| {
                Ok((row.get::<_, bool>(0)?, row.get::<_, i64>(1)?))
            });
            match outcome {
                Ok((false, _)) => return Ok(()),
                Err(error) if !is_busy(&error) => return Err(error.into()),
                _ if enough > 0 && self.length() <= enough => return Ok(()),
                // Another process is moving the log, which will end. SQLite calls no busy handler for that.
                Ok((_, -1)) if wait_for_lock(waits) => waits += 1,
                _ => tries -= 1,
            }
        }
        Err(Fault::LogInUse)
    }

    fn length(&self) -> u64 {
        fs::metadata(&self.file).map_or(0, |file| file.len())
    }
}

impl Drop for LogMover {
    fn drop(&mut self) {
        if let Some((ask, thread)) = self.thread.take() {
            drop(ask);
            let _ = thread.join();
        }
    }
}

fn serve(mover: &Mutex<Mover>, asked: &Receiver<()>) {
    // A move that fails loses nothing: the log keeps it all.
    let move_log = || {
        if let Ok(database) = mover.lock().ready() {
            let _ = database.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
        }
    };
    while asked.recv().is_ok() {
        loop {
            move_log();
            match asked.recv_timeout(FOLLOW_UP) {
                Ok(()) => {}
                Err(RecvTimeoutError::Timeout) => break move_log(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}
