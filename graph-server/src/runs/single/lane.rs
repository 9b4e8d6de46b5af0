//! A thread's unfinished runs, in order, and those who follow them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Weak};

use graph_core::ThreadId;
use parking_lot::Mutex;

use super::active::Local;
use crate::runs::follow::{Activity, Followers};
use crate::runs::record::RunId;

/// A lane exists while a run, a follower or a request holds it.
#[derive(Clone, Default)]
pub(super) struct Lanes(Arc<Mutex<HashMap<ThreadId, Weak<Lane>>>>);

impl Lanes {
    pub(super) fn open(&self, thread: &ThreadId) -> Arc<Lane> {
        let mut lanes = self.0.lock();
        if let Some(lane) = lanes.get(thread).and_then(Weak::upgrade) {
            return lane;
        }
        let (gate, runs, followers) = Default::default();
        let lane = Arc::new(Lane { thread: thread.clone(), gate, runs, followers, lanes: self.clone() });
        lanes.insert(thread.clone(), Arc::downgrade(&lane));
        lane
    }

    pub(super) fn runs(&self, thread: &ThreadId) -> Vec<Arc<Local>> {
        let lane = self.0.lock().get(thread).and_then(Weak::upgrade);
        lane.map(|lane| lane.runs()).unwrap_or_default()
    }

    pub(super) fn busy(&self) -> HashSet<ThreadId> {
        self.all().iter().filter(|lane| lane.next_place().is_some()).map(|lane| lane.thread.clone()).collect()
    }

    fn all(&self) -> Vec<Arc<Lane>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// Lets go of the runs that a drain has left, each of which holds its lane in turn.
    pub(super) fn clear(&self) {
        self.all().iter().for_each(|lane| lane.runs.lock().clear());
    }
}

pub(super) struct Lane {
    pub thread: ThreadId,
    /// Held to accept, cancel or conclude a run, or to edit the thread, so that disk and memory agree.
    pub gate: Arc<tokio::sync::Mutex<()>>,
    runs: Mutex<VecDeque<Arc<Local>>>,
    pub followers: Mutex<Followers>,
    lanes: Lanes,
}

impl Lane {
    /// Oldest first.
    pub(super) fn runs(&self) -> Vec<Arc<Local>> {
        self.runs.lock().iter().cloned().collect()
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

    pub(super) fn remove(&self, id: RunId) {
        let mut runs = self.runs.lock();
        if let Some(index) = runs.iter().position(|run| run.id == id) {
            runs.remove(index);
        }
        if let Some(first) = runs.front() {
            first.turn.notify_one();
        }
    }

    pub(super) fn announce(&self, activity: Activity) {
        self.followers.lock().tell(activity);
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let mut lanes = self.lanes.0.lock();
        // A new lane may have taken its place already.
        if lanes.get(&self.thread).is_some_and(|lane| lane.strong_count() == 0) {
            lanes.remove(&self.thread);
        }
    }
}
