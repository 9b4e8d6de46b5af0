//! The snapshot and the time of each checkpoint of a thread that is being replayed. Loading the state for each call
//! would make a replay's time grow with the square of the thread's length.

use std::collections::HashMap;
use std::sync::Arc;

use graph_core::{Archive, CheckpointId, Namespace, Result, ThreadId};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{SNAPSHOT, SnapshotName};

/// More than are replayed at a time.
const THREADS: usize = 256;

type StepEnd = (Option<SnapshotName>, u64);

/// A thread's time of creation, salt and revision, which change when its saved checkpoints can have.
type Version = Option<(u64, u64, u64)>;

type ByThread = HashMap<ThreadId, (Version, HashMap<CheckpointId, StepEnd>)>;

#[derive(Clone, Debug, Default)]
pub(super) struct StepEnds(Arc<Mutex<ByThread>>);

impl StepEnds {
    /// Of a checkpoint of the root graph. `None` if the thread does not have it.
    pub(super) async fn get(
        &self,
        archive: &Archive,
        thread: &ThreadId,
        at: &CheckpointId,
    ) -> Result<Option<StepEnd>> {
        let version =
            archive.thread(thread).await?.map(|record| (record.created_ms, record.salt, record.revision));
        if let Some((known, ends)) = self.0.lock().get(thread)
            && *known == version
            && let Some(end) = ends.get(at)
        {
            return Ok(Some(end.clone()));
        }
        let stamps = archive.stamps(thread, &Namespace::root(), SNAPSHOT.name()).await?.into_iter();
        let ends: HashMap<_, _> = stamps
            .map(|(info, stamp)| (info.id, (SnapshotName::deserialize(stamp).ok(), info.time_ms)))
            .collect();
        let (end, mut threads) = (ends.get(at).cloned(), self.0.lock());
        if threads.len() >= THREADS {
            threads.clear();
        }
        threads.insert(thread.clone(), (version, ends));
        Ok(end)
    }
}
