//! Accepting runs and cancellations. Each is on disk before it takes effect.

use std::sync::Arc;

use super::Single;
use super::active::Local;
use super::load::Share;
use super::queue::LocalQueue;
use super::runner::LocalRunner;
use crate::reply::Reply;
use crate::runs::host::Accepted;
use crate::runs::request::{Draft, RunRequest};
use crate::runs::stopping;
use crate::stream::Activity;
use crate::types::{Job, RunStatus, Stop};

impl Single {
    pub(super) async fn take(self: Arc<Self>, request: RunRequest) -> Reply<Accepted> {
        let (queue, is_watched) = (self.queues.open(&request.thread), request.is_watched);
        let _gate = queue.gate.lock().await;
        let place = queue.next_place();
        let turn = self.load.turn_to_accept().await;
        let draft = self.services.draft(request, place).await?;

        // Counted first, so that a drain which begins now waits for it.
        let share = self.load.admit(&draft.saved, place.is_some() || draft.job.terms.not_before_ms > 0)?;
        if self.draining.is_cancelled() {
            return Err(stopping());
        }
        self.services.make_room(&draft).await?;
        let Draft { job, saved, .. } = draft;
        self.services.run_store.queue(job.info.run_id, &saved, None, 0).await?;
        drop(turn);

        let info = job.info.clone();
        let runner = self.enlist(&queue, job, saved, share).await;
        let run = runner.run.clone();
        let reader = is_watched.then(|| run.feed.join(None));
        runner.start();
        Ok(Accepted { run, info, reader })
    }

    /// Puts a run at the end of its queue, and stops those ahead if its strategy says so.
    async fn enlist(
        self: &Arc<Self>,
        queue: &Arc<LocalQueue>,
        job: Job,
        saved: Arc<str>,
        share: Share,
    ) -> LocalRunner {
        if let Some(stop) = job.info.multitask_strategy.stop() {
            for ahead in queue.runs().iter().rev() {
                // The stop takes effect even if it cannot be saved: after a restart the same strategy stops the same runs.
                if let Err(error) = self.save_stop(ahead, stop).await {
                    tracing::warn!(run = %ahead.id, %error, "a cancellation could not be saved");
                }
                ahead.request_stop(stop);
            }
        }
        let run = Local::new(&job, saved, queue.clone(), self.settings.stream_buffer_bytes);
        if run.feed.is_resumable() {
            self.unread.watch(&run.feed);
        }
        queue.push(run.clone());
        queue.announce(Activity::Status(run.id, RunStatus::Pending));
        LocalRunner::new(self.clone(), run, job, share)
    }

    pub(super) async fn save_stop(&self, run: &Local, stop: Stop) -> graph_core::Result<()> {
        if run.stop() >= Some(stop) {
            return Ok(());
        }
        self.services.run_store.queue(run.id, &run.saved, Some(stop), run.deaths()).await
    }

    /// Carries on the runs that the last server left.
    pub(super) async fn inherit(self: &Arc<Self>) -> graph_core::Result<()> {
        let mut enlisted = Vec::new();
        for (job, queued) in self.services.run_store.unfinished().await? {
            let (queue, share) = (self.queues.open(&job.info.thread_id), self.load.inherit(&queued.job));
            let mut runner = self.enlist(&queue, job, queued.job, share).await;
            queued.stop.inspect(|&stop| runner.run.request_stop(stop));
            runner.run.set_deaths(queued.deaths);
            runner.is_inherited = true;
            enlisted.push(runner);
        }
        // They start only once all are queued, since a later run may stop an earlier one.
        enlisted.into_iter().for_each(LocalRunner::start);
        Ok(())
    }
}
