//! A thread's unfinished runs, in order: one item of the store, which changes only by compare-and-put.

use std::sync::Arc;

use graph_core::storage::Fence;
use graph_core::store::{Expect, Item, RESERVED, Search};
use graph_core::{Result, Store, ThreadId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::runs::dispatch::Ticket;
use crate::runs::run_store::{decode, to_value};
use crate::runs::services::Services;
use crate::types::{Afterwards, Finished, Job, RunId, RunInfo, Stop};

const QUEUES: [&str; 2] = [RESERVED, "lines"];
const EDIT_LOCKS: usize = 256;

/// In place of an attempt's number: the run is being ended without a worker, and no attempt may begin.
pub(super) const SEIZED: u32 = u32::MAX;

/// The fields of a later release. Old and new processes edit one queue during an upgrade, so these must be written back.
///
/// What is inside a run's `info` or its verdict is not, and so a new fact that must last belongs beside those.
type Unknown = Map<String, Value>;

/// Oldest first. Only the first can run. A thread without unfinished runs has no item.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct PoolQueue {
    pub runs: Vec<Entry>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub info: RunInfo,
    /// Its job's key in the payload store.
    pub job: String,
    pub is_temporary: bool,
    pub not_before_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub afterwards: Option<Box<Afterwards>>,
    /// A client has asked for its stream.
    pub is_heard: bool,
    pub stop: Option<Stop>,
    pub attempts: Attempts,
    /// Once it is there, the run has ended and nothing changes how.
    pub verdict: Option<Verdict>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Attempts {
    /// The number of the newest that has begun, or [`SEIZED`].
    pub newest: u32,
    /// The token of whoever may write its thread and end it.
    pub holder: Option<String>,
    pub begun: u32,
    /// How many neither ended the run nor let go of it.
    pub deaths: u32,
    /// How often the run was started again because it could not read or write.
    pub outages: u32,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub run: Finished,
    pub is_rolled_back: bool,
    /// All of a temporary run's ending, as the payload store keeps it.
    pub remains: Option<Arc<str>>,
}

impl PoolQueue {
    pub(super) fn get(&self, id: RunId) -> Option<&Entry> {
        self.runs.iter().find(|entry| entry.id() == id)
    }

    pub(super) fn get_mut(&mut self, id: RunId) -> Option<&mut Entry> {
        self.runs.iter_mut().find(|entry| entry.id() == id)
    }
}

impl Entry {
    pub(super) fn new(Job { info, terms, .. }: &Job, is_watched: bool) -> Self {
        Self {
            job: info.run_id.to_string(),
            info: info.clone(),
            is_temporary: terms.is_temporary,
            not_before_ms: terms.not_before_ms,
            afterwards: terms.afterwards.clone(),
            is_heard: is_watched || info.kwargs.stream_resumable,
            stop: None,
            attempts: Attempts::default(),
            verdict: None,
            unknown: Unknown::new(),
        }
    }

    pub(super) fn id(&self) -> RunId {
        self.info.run_id
    }

    pub(super) fn ticket(&self) -> Ticket {
        Ticket { thread: self.info.thread_id.to_string(), run: self.id().to_string() }
    }

    /// Says whether it was in time.
    pub(super) fn request_stop(&mut self, stop: Stop) -> bool {
        if self.verdict.is_none() {
            self.stop = self.stop.max(Some(stop));
        }
        self.verdict.is_none()
    }

    pub(super) fn is_with_worker(&self) -> bool {
        self.attempts.holder.is_some() && self.attempts.newest != SEIZED
    }
}

pub(super) struct PoolQueues {
    store: Arc<dyn Store>,
    /// So that this process's edits of one queue take turns, and do not spoil each other's writes.
    edit_locks: [Mutex<()>; EDIT_LOCKS],
}

impl PoolQueues {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, edit_locks: std::array::from_fn(|_| Mutex::default()) }
    }

    pub(super) async fn read(&self, thread: &ThreadId) -> Result<PoolQueue> {
        Ok(self.read_guard(thread).await?.map(|(queue, _)| queue).unwrap_or_default())
    }

    /// The queue, with its item as a guard for writes that rest on it.
    pub(super) async fn read_guard(&self, thread: &ThreadId) -> Result<Option<(PoolQueue, Item)>> {
        let item = self.store.get(&QUEUES, thread.as_str()).await?;
        item.map(|mut item| Ok((decode(item.value.take())?, item))).transpose()
    }

    pub(super) async fn all(&self) -> Result<Vec<(ThreadId, Result<PoolQueue>)>> {
        let items = self.store.search(Search::within(&QUEUES)).await?;
        Ok(items.into_iter().map(|item| (item.key.into(), decode(item.value))).collect())
    }

    /// Applies `change` atomically. It may be given a queue that has its change already, since a write can land and
    /// still be reported as failed.
    pub(super) async fn edit<T>(&self, thread: &ThreadId, change: impl Fn(&mut PoolQueue) -> T) -> Result<T> {
        self.edit_guarded(thread, None, change).await
    }

    /// With a guard, it fails with `Superseded` once that item has changed.
    pub(super) async fn edit_guarded<T>(
        &self,
        thread: &ThreadId,
        guard: Option<(&dyn Fence, &Item)>,
        change: impl Fn(&mut PoolQueue) -> T,
    ) -> Result<T> {
        let _turn = self.edit_locks[xxh3_64(thread.as_str().as_bytes()) as usize % EDIT_LOCKS].lock().await;
        loop {
            let item = self.store.get(&QUEUES, thread.as_str()).await?;
            let expect = item.as_ref().map_or(Expect::Absent, |item| Expect::Version(item.version));
            let before = item.map(|item| item.value);
            let mut queue = before.clone().map_or_else(|| Ok(PoolQueue::default()), decode)?;
            let answer = change(&mut queue);
            let after = if queue.runs.is_empty() { None } else { Some(to_value(&queue)?) };
            let is_written = match guard {
                _ if after == before => true,
                Some((fence, guard)) => {
                    fence.write_guarded(guard, &QUEUES, thread.as_str(), after, expect).await?
                }
                None => self.store.write(&QUEUES, thread.as_str(), after, expect).await?,
            };
            if is_written {
                return Ok(answer);
            }
        }
    }
}

/// Whether a pool has unfinished runs in this database.
pub(in crate::runs) async fn has_runs(services: &Services) -> Result<bool> {
    Ok(!services.run_store.0.search(Search::within(&QUEUES).limit(1)).await?.is_empty())
}
