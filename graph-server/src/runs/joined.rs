//! The threads whose runs a client of this process reads one after another.

use std::collections::HashMap;
use std::sync::Arc;

use graph_core::ThreadId;
use parking_lot::Mutex;

use super::Runs;

/// How many clients each has.
#[derive(Default)]
pub(super) struct JoinedThreads(Mutex<HashMap<ThreadId, usize>>);

impl JoinedThreads {
    pub(super) fn has(&self, thread: &ThreadId) -> bool {
        self.0.lock().contains_key(thread)
    }
}

/// One client's share in [`JoinedThreads`].
pub(crate) struct Joined {
    threads: Arc<JoinedThreads>,
    thread: ThreadId,
}

impl Runs {
    /// While this is held, the thread's new runs are resumable, since the client gets to each only after its start.
    pub(crate) fn keep_events(&self, thread: &ThreadId) -> Joined {
        *self.joined.0.lock().entry(thread.clone()).or_default() += 1;
        Joined { threads: self.joined.clone(), thread: thread.clone() }
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        let mut threads = self.threads.0.lock();
        match threads.get_mut(&self.thread) {
            Some(clients) if *clients > 1 => *clients -= 1,
            _ => _ = threads.remove(&self.thread),
        }
    }
}
