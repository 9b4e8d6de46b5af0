//! The newest states of the threads that pages follow, so that a step costs them only what it has changed.

use std::collections::VecDeque;
use std::sync::Arc;

use graph_core::{Archive, CheckpointId, Result, StateTail, ThreadId};
use parking_lot::Mutex;

use crate::weight;

/// How many items of a list are sent at once. `inspector/views/pages.js` has the same number.
pub(super) const PAGE: usize = 100;
const MOST_THREADS: usize = 64;
const MOST_WEIGHT: usize = 16 << 20;

/// The least recently read comes first. Each has its weight.
#[derive(Default)]
pub(super) struct Tails(Mutex<VecDeque<(ThreadId, Arc<StateTail>, usize)>>);

impl Tails {
    /// The state at a checkpoint, or the root graph's newest. `archive` uses a kept one only once it has read that
    /// checkpoint itself, so all callers can share them.
    pub(super) async fn read(
        &self,
        archive: &Archive,
        thread: &ThreadId,
        at: Option<&CheckpointId>,
    ) -> Result<Arc<StateTail>> {
        let earlier =
            self.0.lock().iter().find(|(known, ..)| known == thread).map(|(_, tail, _)| tail.clone());
        let tail = Arc::new(archive.state_tail(thread, at, PAGE, earlier.as_deref()).await?);
        if at.is_none() {
            self.keep(thread, tail.clone());
        }
        Ok(tail)
    }

    fn keep(&self, thread: &ThreadId, tail: Arc<StateTail>) {
        let (state, asked) = (&tail.snapshot.state, &tail.snapshot.interrupts);
        let values = state.values.values().chain(state.pending.iter().map(|write| &write.value));
        let questions = asked.iter().map(|asked| weight::of_value(&asked.question().unwrap_or_default()));
        let own = values.map(weight::of_value).chain(questions).sum();
        let mut all = self.0.lock();
        all.retain(|(known, ..)| known != thread);
        if own <= MOST_WEIGHT {
            all.push_back((thread.clone(), tail, own));
        }
        while all.len() > MOST_THREADS || all.iter().map(|(.., weight)| weight).sum::<usize>() > MOST_WEIGHT {
            all.pop_front();
        }
    }
}
