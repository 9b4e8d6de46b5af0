//! Accepting runs and cancellations. Each is on disk before it takes effect.

use std::sync::Arc;

use super::Single;
use super::active::Local;
use super::conduct::Conductor;
use super::lane::Lane;
use super::load::Share;
use crate::reply::Reply;
use crate::runs::follow::Activity;
use crate::runs::host::Accepted;
use crate::runs::order::{Draft, Order};
use crate::runs::record::{Job, RunStatus, Stop};
use crate::runs::stopping;

impl Single {
    pub(super) async fn take(self: Arc<Self>, order: Order) -> Reply<Accepted> {
        let (lane, is_watched) = (self.lanes.open(&order.thread), order.is_watched);
        let _gate = lane.gate.lock().await;
        let place = lane.next_place();
        let draft = self.books.draft(order, place).await?;

        // Counted first, so that a drain which begins now waits for it.
        let share = self.load.admit(&draft.saved, place.is_some() || draft.job.terms.not_before_ms > 0)?;
        if self.draining.is_cancelled() {
            return Err(stopping());
        }
        self.books.make_room(&draft).await?;
        let Draft { job, saved, .. } = draft;
        self.books.ledger.queue(job.info.run_id, &saved, None, 0).await?;

        let conductor = self.enlist(&lane, &job, saved, share).await;
        let (run, info) = (conductor.run.clone(), job.info.clone());
        let reader = is_watched.then(|| run.feed.join(None));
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
        let run = Local::new(job, saved, lane.clone(), self.settings.stream_buffer_bytes);
        if run.feed.is_resumable() {
            self.unread.watch(&run.feed);
        }
        lane.push(run.clone());
        lane.announce(Activity::Status(run.id, RunStatus::Pending));
        Conductor { runs: self.clone(), run, share, is_inherited: false }
    }

    pub(super) async fn save_stop(&self, run: &Local, stop: Stop) -> graph_core::Result<()> {
        if run.stop() >= Some(stop) {
            return Ok(());
        }
        self.books.ledger.queue(run.id, &run.saved, Some(stop), run.deaths()).await
    }

    /// Carries on the runs that the last server left.
    pub(super) async fn inherit(self: &Arc<Self>) -> graph_core::Result<()> {
        let mut enlisted = Vec::new();
        for (job, queued) in self.books.ledger.unfinished().await? {
            let (lane, share) = (self.lanes.open(&job.info.thread_id), self.load.inherit(&queued.job));
            let conductor = self.enlist(&lane, &job, queued.job, share).await;
            queued.stop.inspect(|&stop| conductor.run.request_stop(stop));
            conductor.run.set_deaths(queued.deaths);
            enlisted.push((Conductor { is_inherited: true, ..conductor }, job));
        }
        // Only now, since a later run may stop an earlier one.
        enlisted.into_iter().for_each(|(conductor, job)| conductor.start(job));
        Ok(())
    }
}
