//! The states that runs leave in memory, so that a thread's next run need not load its own.
//!
//! The run that leaves a state saves a random key in the thread's record with its last commit, and every other writer
//! clears that key with its first. So a state whose key is still in the record is the stored one.

use lru::LruCache;
use parking_lot::Mutex;

use super::text_versions::KnownTexts;
use crate::state::StateRef;
use crate::{EarlierRuns, ThreadId};

/// The most that one graph keeps, in bytes of JSON.
const MAX_BYTES: usize = 64 << 20;

/// What a load of a thread's newest checkpoint would give, apart from its header and its notes.
pub(crate) struct Kept {
    pub key: u64,
    /// The checkpoint's number.
    pub head: u64,
    pub state: StateRef,
    pub size: StateSize,
    /// These three are the checkpoint writer's.
    pub weight: usize,
    pub state_size: usize,
    pub shape_is_stored: bool,
    /// What a resume finds that the thread has spent, if its runs ask for that.
    pub spent: Option<EarlierRuns>,
    pub texts: Option<KnownTexts>,
}

/// A state has about the size that was last measured, and at most what was written since then on top.
#[derive(Clone, Copy)]
pub(crate) struct StateSize {
    pub measured: usize,
    pub written: usize,
}

/// One graph's, with the least recently used dropped first.
pub(crate) struct KeptStates(Mutex<States>);

struct States {
    by_thread: LruCache<ThreadId, (Box<Kept>, usize)>,
    bytes: usize,
}

impl Default for KeptStates {
    fn default() -> Self {
        Self(Mutex::new(States { by_thread: LruCache::unbounded(), bytes: 0 }))
    }
}

impl KeptStates {
    /// Takes a thread's state out, and gives it if it has this key.
    pub(crate) fn take(&self, thread: &ThreadId, key: u64) -> Option<Box<Kept>> {
        let kept = {
            let states = &mut *self.0.lock();
            let (kept, bytes) = states.by_thread.pop(thread)?;
            states.bytes -= bytes;
            kept
        };
        (kept.key == key).then_some(kept)
    }

    /// The key, the checkpoint's number and the state of a thread's. It is the stored one only while the record has that key.
    pub(crate) fn peek(&self, thread: &ThreadId) -> Option<(u64, u64, StateRef)> {
        self.0.lock().by_thread.peek(thread).map(|(kept, _)| (kept.key, kept.head, kept.state.clone()))
    }

    pub(crate) fn put(&self, thread: &ThreadId, kept: Box<Kept>) {
        let bytes = kept.size.measured + kept.size.written + kept.texts.as_ref().map_or(0, KnownTexts::bytes);
        if bytes > MAX_BYTES {
            return;
        }
        // Declared first, so that the states are freed after the lock is.
        let mut dropped = Vec::new();
        let states = &mut *self.0.lock();
        states.bytes += bytes;
        let mut next = states.by_thread.put(thread.clone(), (kept, bytes));
        loop {
            if let Some((old, bytes)) = next {
                states.bytes -= bytes;
                dropped.push(old);
            }
            next =
                (states.bytes > MAX_BYTES).then(|| states.by_thread.pop_lru()).flatten().map(|(_, old)| old);
            if next.is_none() {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Channels;

    #[test]
    fn the_oldest_states_make_room_and_a_key_must_match() {
        let (states, state): (_, StateRef) = (KeptStates::default(), Arc::new(Channels::default()));
        let put = |thread: &str, measured| {
            let (state, size) = (state.clone(), StateSize { measured, written: 0 });
            let (weight, state_size, shape_is_stored, spent, texts) = Default::default();
            let kept =
                Kept { key: 1, head: 0, state, size, weight, state_size, shape_is_stored, spent, texts };
            states.put(&thread.into(), Box::new(kept));
        };
        ["a", "b", "c", "c"].into_iter().for_each(|thread| put(thread, MAX_BYTES / 2));
        put("d", MAX_BYTES + 1);
        assert_eq!(Arc::strong_count(&state), 3);
        let found =
            [("a", 1), ("b", 1), ("c", 2), ("d", 1)].map(|(id, key)| states.take(&id.into(), key).is_some());
        assert_eq!((found, states.0.lock().bytes), ([false, true, false, false], 0));
    }
}
