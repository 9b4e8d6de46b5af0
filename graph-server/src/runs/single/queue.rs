//! A thread's unfinished runs, in order, and those who follow them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Weak};

use graph_core::ThreadId;
use parking_lot::Mutex;

use super::active::Local;
use crate::runs::follow::Followers;
use crate::stream::Activity;
use crate::types::RunId;

/// A queue exists while a run, a follower or a request holds it.
#[derive(Clone, Default)]
pub(super) struct LocalQueues(Arc<Mutex<HashMap<ThreadId, Weak<LocalQueue>>>>);

impl LocalQueues {
    pub(super) fn open(&self, thread: &ThreadId) -> Arc<LocalQueue> {
        let mut queues = self.0.lock();
        if let Some(queue) = queues.get(thread).and_then(Weak::upgrade) {
            return queue;
        }
        let (gate, runs, followers) = Default::default();
        let queue =
            Arc::new(LocalQueue { thread: thread.clone(), gate, runs, followers, queues: self.clone() });
        queues.insert(thread.clone(), Arc::downgrade(&queue));
        queue
    }

    pub(super) fn runs(&self, thread: &ThreadId) -> Vec<Arc<Local>> {
        let queue = self.0.lock().get(thread).and_then(Weak::upgrade);
        queue.map(|queue| queue.runs()).unwrap_or_default()
    }

    pub(super) fn busy(&self) -> HashSet<ThreadId> {
        let busy = self.all().into_iter().filter(|queue| queue.next_place().is_some());
        busy.map(|queue| queue.thread.clone()).collect()
    }

    fn all(&self) -> Vec<Arc<LocalQueue>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// Lets go of the runs that a drain has left, each of which holds its queue in turn.
    pub(super) fn clear(&self) {
        self.all().iter().for_each(|queue| queue.runs.lock().clear());
    }
}

pub(super) struct LocalQueue {
    pub thread: ThreadId,
    /// Held to accept, cancel or conclude a run, or to edit the thread, so that disk and memory agree.
    pub gate: Arc<tokio::sync::Mutex<()>>,
    runs: Mutex<VecDeque<Arc<Local>>>,
    pub followers: Mutex<Followers>,
    queues: LocalQueues,
}

impl LocalQueue {
    /// Oldest first.
    pub(super) fn runs(&self) -> Vec<Arc<Local>> {
        self.runs.lock().iter().cloned().collect()
    }

    /// It looks from the end, since a thread's runs are all cancelled last first.
    pub(super) fn find(&self, id: RunId) -> Option<Arc<Local>> {
        self.runs.lock().iter().rfind(|run| run.id == id).cloned()
    }

    /// The place after the last run's; `None` if the thread is idle.
    pub(super) fn next_place(&self) -> Option<u64> {
        self.runs.lock().back().map(|last| last.place + 1)
    }

    pub(super) fn push(&self, run: Arc<Local>) {
        let mut runs = self.runs.lock();
        if runs.is_empty() {
            run.turn.notify_one();
        }
        runs.push_back(run);
    }

    pub(super) fn remove(&self, gone: &Local) {
        let mut runs = self.runs.lock();
        let first = runs.partition_point(|run| run.place < gone.place);
        if let Some(offset) = runs.range(first..).position(|run| run.id == gone.id) {
            runs.remove(first + offset);
        }
        if let Some(first) = runs.front() {
            first.turn.notify_one();
        }
    }

    pub(super) fn announce(&self, activity: Activity) {
        self.followers.lock().tell(activity);
    }
}

impl Drop for LocalQueue {
    fn drop(&mut self) {
        let mut queues = self.queues.0.lock();
        // A new queue may have taken its place already.
        if queues.get(&self.thread).is_some_and(|queue| queue.strong_count() == 0) {
            queues.remove(&self.thread);
        }
    }
}
