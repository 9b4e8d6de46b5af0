//! Accepting runs and cancellations. Each is on disk before it takes effect.

use std::sync::Arc;

use graph_core::housekeeping::IfExists;
use graph_core::wire::Start;
use graph_core::{ErrorKind, ThreadId, ThreadRecord};
use serde_json::{Map, Value};

use super::active::Active;
use super::conduct::Conductor;
use super::follow::Activity;
use super::lane::Lane;
use super::load::Share;
use super::record::{Job, RunId, RunInfo, RunStatus, Stop, Strategy, Terms};
use super::{Runs, busy, ledger, stopping};
use crate::protocol::{self, now};
use crate::reply::{Refusal, Reply};
use crate::stream::{Reader, StreamOptions};

/// A request for a run.
pub(crate) struct Order {
    pub thread: ThreadId,
    pub creates_thread: bool,
    /// Not admitted yet.
    pub start: Start,
    pub terms: Terms,
    pub strategy: Strategy,
    pub metadata: Map<String, Value>,
    pub stream: StreamOptions,
    /// Whether the caller reads its events, from the first on.
    pub is_watched: bool,
}

pub(crate) struct Accepted {
    pub run: Arc<Active>,
    /// As it was accepted.
    pub info: RunInfo,
    pub reader: Option<Reader>,
}

impl Runs {
    pub(crate) async fn submit(self: &Arc<Self>, order: Order) -> Reply<Accepted> {
        detached(self.clone().accept(order)).await
    }

    /// Says whether the run was still there to cancel.
    pub(crate) async fn cancel(self: &Arc<Self>, run: &Arc<Active>, stop: Stop) -> Reply<bool> {
        let (runs, run) = (self.clone(), run.clone());
        detached(async move {
            let _gate = run.lane.gate.lock().await;
            if run.has_ended() {
                return Ok(false);
            }
            if runs.drained.is_cancelled() {
                return Err(stopping());
            }
            runs.save_stop(&run, stop).await?;
            run.request_stop(stop);
            Ok(true)
        })
        .await
    }

    /// Creates a thread. Records of runs are dropped that an earlier thread of that id left, which was deleted
    /// by other means than the server.
    pub(crate) async fn create_thread(
        &self,
        thread: &ThreadId,
        metadata: Map<String, Value>,
        if_exists: IfExists,
    ) -> Reply<ThreadRecord> {
        let lane = self.lanes.open(thread);
        let _gate = lane.gate.lock().await;
        if self.archive.thread(thread).await?.is_none() {
            protocol::check_new_id(thread)?;
            self.ledger.forget_all(thread).await?;
        }
        Ok(self.archive.create(thread, metadata, if_exists).await?)
    }

    async fn accept(self: Arc<Self>, order: Order) -> Reply<Accepted> {
        let Order { thread, start, terms, strategy, .. } = order;
        let served = self.graphs.by_name(&terms.graph).ok_or_else(|| self.graphs.unknown(&terms.graph))?;
        let lane = self.lanes.open(&thread);
        let _gate = lane.gate.lock().await;
        let is_new = self.archive.thread(&thread).await?.is_none();
        if is_new && !order.creates_thread {
            return Err(protocol::unknown_thread(&thread));
        } else if is_new {
            protocol::check_new_id(&thread)?;
        }
        let place = lane.next_place();
        if place.is_some() && strategy == Strategy::Reject {
            return Err(busy(&thread));
        }
        // The graph's `admit` hooks run here, so what they remove never reaches the disk.
        let start =
            served.graph.thread(&thread).prepare(start).await.map_err(|error| match error.kind() {
                ErrorKind::UnknownThread => {
                    Refusal::invalid("the thread has nothing to go on from; give `input`")
                }
                _ => error.into(),
            })?;
        let created_at = now();
        let info = RunInfo {
            run_id: RunId::generate(),
            thread_id: thread.clone(),
            assistant_id: served.id.clone(),
            status: RunStatus::Pending,
            metadata: order.metadata,
            kwargs: order.stream,
            multitask_strategy: strategy,
            updated_at: created_at.clone(),
            created_at,
            error: None,
        };
        let job = Job { info: info.clone(), place: place.unwrap_or(0), terms, start };
        let saved = ledger::encode(&job)?;

        // Counted first, so that a drain which begins now waits for it.
        let share = self.load.admit(saved.len(), place.is_some() || job.terms.not_before_ms > 0)?;
        if self.is_draining() {
            return Err(stopping());
        }
        if is_new {
            self.ledger.forget_all(&thread).await?;
            self.archive.create(&thread, served.labels(), IfExists::Keep).await?;
        }
        self.ledger.queue(info.run_id, &saved, None).await?;

        let conductor = self.enlist(&lane, &job, saved, share).await;
        let run = conductor.run.clone();
        let reader = order.is_watched.then(|| run.feed.join(None));
        conductor.start(job);
        Ok(Accepted { run, info, reader })
    }

    /// Puts a run at the end of its lane, and stops those ahead if its strategy says so.
    async fn enlist(
        self: &Arc<Self>,
        lane: &Arc<Lane>,
        job: &Job,
        saved: Arc<str>,
        share: Share,
    ) -> Conductor {
        if let Some(stop) = job.info.multitask_strategy.stop() {
            for ahead in lane.runs().iter().rev() {
                // Unsaved, it still holds: after a restart the same strategy stops the same runs.
                if let Err(error) = self.save_stop(ahead, stop).await {
                    tracing::warn!(run = %ahead.id, %error, "a cancellation could not be saved");
                }
                ahead.request_stop(stop);
            }
        }
        let run = Active::new(job, saved, lane.clone(), self.settings.stream_buffer_bytes);
        lane.push(run.clone());
        lane.announce(Activity::Status(run.id, RunStatus::Pending));
        Conductor { runs: self.clone(), run, share, is_inherited: false }
    }

    async fn save_stop(&self, run: &Active, stop: Stop) -> graph_core::Result<()> {
        if run.stop() >= Some(stop) {
            return Ok(());
        }
        self.ledger.queue(run.id, &run.saved, Some(stop)).await
    }

    /// Carries on the runs that the last server left.
    pub(super) async fn inherit(self: &Arc<Self>) -> graph_core::Result<()> {
        let mut enlisted = Vec::new();
        for (job, queued) in self.ledger.unfinished().await? {
            let (lane, share) = (self.lanes.open(&job.info.thread_id), self.load.inherit(queued.job.len()));
            let conductor = self.enlist(&lane, &job, queued.job, share).await;
            queued.stop.inspect(|&stop| conductor.run.request_stop(stop));
            enlisted.push((Conductor { is_inherited: true, ..conductor }, job));
        }
        // Only now, since a later run may stop an earlier one.
        enlisted.into_iter().for_each(|(conductor, job)| conductor.start(job));
        Ok(())
    }
}

/// A handler is dropped when its client leaves, which must not happen between the disk and the memory.
async fn detached<T: Send + 'static>(work: impl Future<Output = Reply<T>> + Send + 'static) -> Reply<T> {
    tokio::spawn(work).await.unwrap_or_else(|_| Err(stopping()))
}
