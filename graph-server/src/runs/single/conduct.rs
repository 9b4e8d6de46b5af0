//! The life of an accepted run: waiting for its turn, running, and ending.

use std::sync::Arc;
use std::time::{Duration, Instant};

use graph_core::storage::now_ms;
use graph_core::{ErrorKind, Result};

use super::Single;
use super::active::Local;
use super::load::Share;
use crate::protocol::now;
use crate::runs::ending::{End, Ending};
use crate::runs::execute::{self, Attempt, Finish, Progress};
use crate::runs::follow::Activity;
use crate::runs::host::{Active, Past};
use crate::runs::record::{Failure, Finished, Job, RunStatus, Stop};
use crate::stream::Narrator;

const STORAGE_RETRY: Duration = Duration::from_secs(1);

pub(super) struct Conductor {
    pub runs: Arc<Single>,
    pub run: Arc<Local>,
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
        let finish = execute::contained(self.perform(job, &mut narrator)).await;
        let finish = finish.unwrap_or_else(|error| self.runs.books.failed(&error));
        let is_drained = matches!(finish, Finish::Cancelled) && self.runs.draining.is_cancelled();
        if is_drained && self.run.stop().is_none() {
            return self.suspend();
        }
        self.conclude(finish, is_temporary, narrator).await;
    }

    async fn perform(&self, job: Job, narrator: &mut Narrator) -> Result<Finish> {
        let (runs, run) = (&*self.runs, &*self.run);
        let Some(served) = runs.books.graphs.by_name(&job.terms.graph) else {
            let why = format!("the server was restarted without the graph `{}`", job.terms.graph);
            return Ok(Finish::Failed(Failure::new("UNKNOWN_GRAPH", why)));
        };
        let mut cut_off = 0;
        if self.is_inherited {
            match execute::progress(&runs.books.archive, served, &job.info, false).await? {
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
        let mut deaths = run.deaths();
        if self.is_inherited {
            deaths = deaths.max(execute::abandoned(&runs.books.archive, &job.info).await?);
        }
        if deaths >= runs.settings.max_attempts {
            return Ok(Finish::given_up(deaths));
        }
        // An ordinary first attempt needs no write for this: its first commit shows that it began.
        let is_counted = self.is_inherited || job.terms.saves_only_at_exit;
        if is_counted {
            self.save_deaths(deaths + 1).await;
        }
        self.set_running();

        let stopped = async {
            tokio::select! {
                () = run.stopped.cancelled() => {},
                () = runs.out_of_grace.cancelled() => {},
            }
        };
        let report = |event| run.lane.announce(Activity::Event(run.id, Arc::new(event)));
        let (thread, started) = (served.graph.thread(&run.lane.thread), Instant::now());
        let finish = Attempt { job, has_begun: cut_off > 0, narrator }.run(thread, stopped, report).await;
        runs.metrics.time_run(started.elapsed());
        if is_counted {
            self.save_deaths(deaths).await;
        }
        finish
    }

    /// Counted beforehand and taken back afterwards, since a run that kills its process can count nothing.
    async fn save_deaths(&self, deaths: u32) {
        let run = &*self.run;
        let _gate = run.lane.gate.lock().await;
        run.set_deaths(deaths);
        if let Err(error) = self.runs.books.ledger.queue(run.id, &run.saved, run.stop(), deaths).await {
            tracing::warn!(run = %run.id, %error, "an attempt could not be counted");
        }
    }

    fn set_running(&self) {
        let mut info = self.run.info.lock();
        (info.status, info.updated_at) = (RunStatus::Running, now());
        self.run.lane.announce(Activity::Status(info.run_id, info.status));
    }

    /// Leaves it in the ledger for the next server.
    fn suspend(&self) {
        self.run.info.lock().status = RunStatus::Pending;
        self.run.feed.break_off();
        self.run.end(End::Suspended);
    }

    /// Saves how it ended, and only then says so: a client that has seen the end finds the thread free.
    async fn conclude(self, finish: Finish, is_temporary: bool, narrator: Narrator) {
        let (runs, run) = (&*self.runs, &*self.run);
        let _gate = run.lane.gate.lock().await;
        let mut ending = Ending::of(run.info(), finish);
        if run.stop() == Some(Stop::Rollback) && !is_temporary {
            ending = match self.persist(|| Ending::by_rolling_back(&runs.books.archive, run.info())).await {
                None => return self.suspend(),
                Some(undone) => {
                    undone.unwrap_or_else(|error| Ending::of(run.info(), runs.books.failed(&error)))
                }
            };
        }
        let finished = ending.finished();
        match self.persist(|| self.record(&finished, is_temporary, ending.is_rolled_back)).await {
            None => return self.suspend(),
            Some(Err(error)) => tracing::error!(run = %run.id, %error, "the end of a run could not be saved"),
            Some(Ok(())) => {}
        }

        let last_words = narrator.finish(&ending);
        if is_temporary || run.feed.is_resumable() {
            let result = is_temporary.then(|| ending.result());
            runs.recent.lock().keep(Past { run: finished, result }, run.feed.clone());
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
        let (books, run) = (&*self.runs.books, &*self.run);
        if is_temporary {
            // With its thread gone it would look like a run that has not begun.
            books.ledger.queue(run.id, &run.saved, Some(Stop::Interrupt), run.deaths()).await?;
        }
        books.record(&books.archive, finished, is_temporary, is_rolled_back).await?;
        books.ledger.dequeue(run.id).await
    }

    /// Tries again while the disk is full or another writer has the thread; `None` if the server stops first.
    async fn persist<T, F: Future<Output = Result<T>>>(&self, write: impl Fn() -> F) -> Option<Result<T>> {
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
