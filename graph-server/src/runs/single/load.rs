//! The bounds on running and waiting runs.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit, watch};

use crate::reply::Reply;
use crate::runs::full;
use crate::settings::Settings;
use crate::weight;

/// Enough to fill the database's transactions. With no bound, a crowd would take each step of its acceptance together,
/// and the first would wait as long as the last.
const ACCEPTED_AT_ONCE: usize = 64;

#[derive(Default)]
struct Accepted {
    runs: usize,
    bytes: usize,
}

pub(super) struct Load {
    accepted: Arc<watch::Sender<Accepted>>,
    slots: Arc<Semaphore>,
    accepting: Semaphore,
    max_running: usize,
    max_queued: usize,
    /// The inputs of unfinished runs are in memory, so their number alone is no bound.
    max_weight: usize,
}

/// Counts one run as accepted until it is dropped.
pub(super) struct Share {
    accepted: Arc<watch::Sender<Accepted>>,
    bytes: usize,
}

impl Load {
    pub(super) fn new(settings: &Settings) -> Self {
        let max_running = settings.max_running.min(Semaphore::MAX_PERMITS);
        let slots = Arc::new(Semaphore::new(max_running));
        Self {
            accepted: Arc::default(),
            slots,
            accepting: Semaphore::new(ACCEPTED_AT_ONCE),
            max_running,
            max_queued: settings.max_queued,
            max_weight: settings.max_queue_weight(),
        }
    }

    /// Room for a new run, which `must_wait` even if a slot is free.
    pub(super) fn admit(&self, job: &str, must_wait: bool) -> Reply<Share> {
        let bytes = weight::of_text(job.as_bytes());
        let has_room = self.accepted.send_if_modified(|accepted| {
            let has_room = accepted.runs < self.max_running.saturating_add(self.max_queued)
                && (!must_wait || accepted.runs.saturating_sub(self.running()) < self.max_queued)
                && (accepted.runs == 0 || accepted.bytes.saturating_add(bytes) <= self.max_weight);
            if has_room {
                (accepted.runs, accepted.bytes) = (accepted.runs + 1, accepted.bytes + bytes);
            }
            has_room
        });
        has_room.then(|| Share { accepted: self.accepted.clone(), bytes }).ok_or_else(full)
    }

    /// Room for a run that an earlier server accepted, whatever today's bounds are.
    pub(super) fn inherit(&self, job: &str) -> Share {
        let bytes = weight::of_text(job.as_bytes());
        self.accepted.send_modify(|all| (all.runs, all.bytes) = (all.runs + 1, all.bytes + bytes));
        Share { accepted: self.accepted.clone(), bytes }
    }

    /// First come first served.
    pub(super) async fn turn_to_accept(&self) -> Option<SemaphorePermit<'_>> {
        self.accepting.acquire().await.ok()
    }

    /// Waits for a run's turn to run, first come first served.
    pub(super) async fn slot(&self) -> Option<OwnedSemaphorePermit> {
        self.slots.clone().acquire_owned().await.ok()
    }

    pub(super) fn running(&self) -> usize {
        self.max_running - self.slots.available_permits()
    }

    pub(super) fn waiting(&self) -> usize {
        self.accepted.borrow().runs.saturating_sub(self.running())
    }

    pub(super) async fn emptied(&self) {
        let _ = self.accepted.subscribe().wait_for(|accepted| accepted.runs == 0).await;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.accepted.send_modify(|all| (all.runs, all.bytes) = (all.runs - 1, all.bytes - self.bytes));
    }
}
