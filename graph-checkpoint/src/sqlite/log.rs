//! Moves the write-ahead log into the database, on a thread of its own.
//!
//! That waits for the disk twice. Left to SQLite it happens inside a commit, and holds up every run.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::{Mutex, MutexGuard};

use super::connect::Database;
use super::fault::Fault;

/// After about this many pages the log is moved: SQLite's own default.
const USUAL_PAGES: usize = 1000;
/// The log starts over only once all of it is moved, which never happens beside a writer that does not pause.
/// At this length the writer moves the rest itself.
const MOST_PAGES: i32 = 4000;
/// What was written during a move follows this much later, when a burst of writes may be over.
const FOLLOW_UP: Duration = Duration::from_millis(40);

pub(super) struct LogMover {
    database: Arc<Mutex<Database>>,
    /// About how many were written since the last move began.
    pages: usize,
    /// Started on first need, which a short run never has.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl LogMover {
    /// Takes the work over from `writer`, whose log must exist.
    pub(super) fn new(writer: &Database, survive_power_loss: bool) -> Result<Self, Fault> {
        let database = writer.another()?;
        database.use_wal(survive_power_loss)?;
        writer.pragma_update(None, "wal_autocheckpoint", MOST_PAGES)?;
        Ok(Self { database: Arc::new(Mutex::new(database)), pages: 0, thread: None })
    }

    /// Notes that about this many pages were committed.
    pub(super) fn wrote(&mut self, pages: usize) {
        self.pages = self.pages.saturating_add(pages);
        if self.pages < USUAL_PAGES {
            return;
        }
        if self.thread.is_none() {
            // With no room in the channel a busy mover takes no request, so the writer gets its turn between moves.
            let (database, (ask, asked)) = (self.database.clone(), bounded(0));
            let spawned =
                thread::Builder::new().name("sqlite-log".into()).spawn(move || serve(&database, &asked));
            self.thread = spawned.ok().map(|thread| (ask, thread));
        }
        if self.thread.as_ref().is_none_or(|(ask, _)| ask.try_send(()).is_ok()) {
            self.pages = 0;
        }
    }

    /// Waits for a move that is under way, and lets none start.
    pub(super) fn pause(&self) -> MutexGuard<'_, Database> {
        self.database.lock()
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

fn serve(database: &Mutex<Database>, asked: &Receiver<()>) {
    // A move that fails loses nothing: the log keeps it all.
    let move_log = || drop(database.lock().query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())));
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
