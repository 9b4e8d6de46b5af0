//! The life of an accepted run: waiting for its turn, running, and ending.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use graph_core::event::Modes;
use graph_core::{Cancel, CheckpointId, ErrorKind, Result};
use serde_json::json;

use super::Runs;
use super::active::{Active, End, Ending};
use super::execute::{self, Attempt, Finish, Progress};
use super::follow::Activity;
use super::load::Share;
use super::recent::Past;
use super::record::{Failure, Finished, Job, RunInfo, RunStatus, Stop};
use crate::lock;
use crate::protocol::{self, now, now_ms};
use crate::stream::Narrator;

/// A follower can come at any time, so these are built whatever the run streams. None of them copies a value.
fn followed_modes() -> Modes {
    Modes::TASKS | Modes::UPDATES | Modes::CHECKPOINTS | Modes::TOKENS | Modes::CUSTOM
}

const STORAGE_RETRY: Duration = Duration::from_secs(1);

pub(super) struct Conductor {
    pub runs: Arc<Runs>,
    pub run: Arc<Active>,
    pub share: Share,
    /// An earlier process accepted it, and may have begun it.
    pub is_inherited: bool,
}

impl Conductor {
    pub(super) fn start(self, job: Job) {
        tokio::spawn(self.conduct(job));
    }

    async fn conduct(self, job: Job) {
        let mut narrator = Narrator::new(self.run.feed.clone(), &job.info, &job.terms.graph);
        let is_temporary = job.terms.is_temporary;
        // A panic here would otherwise leave the thread busy for ever.
        let finish = AssertUnwindSafe(self.perform(job, &mut narrator)).catch_unwind().await;
        let finish = match finish {
            Ok(Ok(finish)) => finish,
            Ok(Err(error)) => Finish::Failed(self.runs.failure(&error)),
            Err(_) => {
                Finish::Failed(Failure::new(Failure::OTHER, "a value panicked while it was being streamed"))
            }
        };
        let is_drained = matches!(finish, Finish::Cancelled) && self.runs.draining.is_cancelled();
        if is_drained && self.run.stop().is_none() {
            return self.suspend();
        }
        self.conclude(finish, is_temporary, narrator).await;
    }

    async fn perform(&self, job: Job, narrator: &mut Narrator) -> Result<Finish> {
        let (runs, run) = (&*self.runs, &*self.run);
        let Some(served) = runs.graphs.by_name(&job.terms.graph) else {
            let why = format!("the server was restarted without the graph `{}`", job.terms.graph);
            return Ok(Finish::Failed(Failure::new("UNKNOWN_GRAPH", why)));
        };
        let mut cut_off = 0;
        if self.is_inherited {
            match execute::progress(&runs.archive, served, &job.info).await? {
                Progress::NotBegun => {}
                Progress::CutOff(times) => cut_off = times,
                Progress::Over(finish) => return Ok(finish),
            }
        }
        narrator.begin(cut_off + 1);

        let turn = async {
            run.turn.notified().await;
            if let Some(wait @ 1..) = job.terms.not_before_ms.checked_sub(now_ms()) {
                tokio::time::sleep(Duration::from_millis(wait)).await;
            }
            runs.load.slot().await
        };
        let _slot = tokio::select! {
            biased;
            () = run.stopped.cancelled() => return Ok(Finish::Cancelled),
            () = runs.draining.cancelled() => return Ok(Finish::Cancelled),
            slot = turn => slot,
        };
        self.set_running();

        let (cancel, started) = (Cancel::new(), Instant::now());
        let thread = served.graph.thread(&run.lane.thread);
        let modes = followed_modes() | narrator.modes();
        let attempt = Attempt { job, has_begun: cut_off > 0, modes, cancel: &cancel }.run(thread, |event| {
            narrator.tell(&event);
            run.lane.announce(Activity::Event(run.id, Arc::new(event)));
        });
        let cancelling = async {
            tokio::select! {
                () = run.stopped.cancelled() => {},
                () = runs.out_of_grace.cancelled() => {},
            }
            cancel.cancel();
            std::future::pending().await
        };
        let finish = tokio::select! {
            finish = attempt => finish,
            never = cancelling => never,
        };
        runs.metrics.time_run(started.elapsed());
        finish
    }

    fn set_running(&self) {
        let mut info = lock(&self.run.info);
        (info.status, info.updated_at) = (RunStatus::Running, now());
        self.run.lane.announce(Activity::Status(info.run_id, info.status));
    }

    /// Leaves it in the ledger for the next server.
    fn suspend(&self) {
        lock(&self.run.info).status = RunStatus::Pending;
        self.run.feed.break_off();
        self.run.end(End::Suspended);
    }

    /// Saves how it ended, and only then says so: a client that has seen the end finds the thread free.
    async fn conclude(self, finish: Finish, is_temporary: bool, narrator: Narrator) {
        let (runs, run) = (&*self.runs, &*self.run);
        let _gate = run.lane.gate.lock().await;
        let (mut ending, mut checkpoint) = ending(run.info(), finish);
        if run.stop() == Some(Stop::Rollback) && !is_temporary {
            let Some(undone) = self.persist(|| execute::roll_back(&runs.archive, &ending.run)).await else {
                return self.suspend();
            };
            let finish =
                undone.as_ref().map_or_else(|error| Finish::Failed(error.into()), |()| Finish::Cancelled);
            (ending, checkpoint) = self::ending(run.info(), finish);
            ending.is_rolled_back = undone.is_ok();
        }
        let finished = Finished { info: ending.run.clone(), checkpoint };
        match self.persist(|| self.record(&finished, is_temporary, ending.is_rolled_back)).await {
            None => return self.suspend(),
            Some(Err(error)) => tracing::error!(run = %run.id, %error, "the end of a run could not be saved"),
            Some(Ok(())) => {}
        }

        let last_words = narrator.finish(&ending);
        if is_temporary || run.feed.is_resumable() {
            let result = is_temporary.then(|| protocol::result_of(&ending).unwrap_or_else(|| json!({})));
            let result = result.map(|result| result.to_string().into());
            lock(&runs.recent).keep(Past { run: finished, feed: Some(run.feed.clone()), result });
        }
        let ending = Arc::new(ending);
        runs.metrics.count_run(ending.run.status);
        drop(self.share);
        run.lane.announce(Activity::Ended(ending.clone()));
        run.lane.remove(run.id);
        run.end(End::Ended(ending));
        run.feed.close(last_words);
    }

    /// Each write is safe to repeat, and the run stays in the queue until the last.
    async fn record(&self, finished: &Finished, is_temporary: bool, is_rolled_back: bool) -> Result<()> {
        let (runs, run) = (&*self.runs, &*self.run);
        if is_temporary {
            // With its thread gone it would look like a run that has not begun.
            runs.ledger.queue(run.id, &run.saved, Some(Stop::Interrupt)).await?;
            match runs.archive.delete(&run.lane.thread).await {
                Err(error) if error.kind() != ErrorKind::UnknownThread => return Err(error),
                _ => {}
            }
        } else if is_rolled_back {
            runs.ledger.forget(&run.lane.thread, run.id).await?;
        } else {
            runs.ledger.finish(finished).await?;
        }
        runs.ledger.dequeue(run.id).await
    }

    /// Tries again while the disk is full or another writer has the thread; `None` if the server stops first.
    async fn persist<F: Future<Output = Result<()>>>(&self, write: impl Fn() -> F) -> Option<Result<()>> {
        loop {
            match write().await {
                Err(error) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Busy) => {
                    tracing::warn!(run = %self.run.id, %error, "the end of a run is not saved yet");
                }
                result => return Some(result),
            }
            self.runs.out_of_grace.run_until_cancelled(tokio::time::sleep(STORAGE_RETRY)).await?;
        }
    }
}

fn ending(mut run: RunInfo, finish: Finish) -> (Ending, Option<CheckpointId>) {
    run.updated_at = now();
    let mut ending =
        Ending { run, is_rolled_back: false, is_paused: false, interrupts: Vec::new(), output: None };
    let mut checkpoint = None;
    match finish {
        Finish::Succeeded(success) => {
            ending.run.status = RunStatus::Success;
            (ending.is_paused, ending.interrupts) = (success.is_paused, success.interrupts);
            (ending.output, checkpoint) = (Some(success.output), success.checkpoint);
        }
        Finish::Failed(failure) => (ending.run.status, ending.run.error) = (RunStatus::Error, Some(failure)),
        Finish::Cancelled => ending.run.status = RunStatus::Interrupted,
    }
    (ending, checkpoint)
}
