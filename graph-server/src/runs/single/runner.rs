//! How a single server owns a run.

use std::sync::Arc;
use std::time::Duration;

use graph_core::storage::now_ms;
use graph_core::{ErrorKind, Result};
use tokio::sync::OwnedSemaphorePermit;

use super::Single;
use super::active::Local;
use super::load::Share;
use crate::RunConfig;
use crate::graphs::Served;
use crate::runs::execute::Attempt;
use crate::runs::host::{Active, Past};
use crate::runs::lifecycle::{self, Deaths, Owner, Progress};
use crate::runs::run_store;
use crate::runs::services::Services;
use crate::stream::{Activity, EventEncoder};
use crate::types::{End, Ending, Failure, Finish, Finished, Job, RunOptions, RunStatus, Stop, now};

const STORAGE_RETRY: Duration = Duration::from_secs(1);

pub(super) struct LocalRunner {
    pub run: Arc<Local>,
    /// An earlier process accepted the run, and may have begun it.
    pub is_inherited: bool,
    runs: Arc<Single>,
    /// The job's, without its `config`, which can be large.
    options: RunOptions,
    /// Taken by the run, so that a large input does not stay in memory until the end.
    job: Option<Job>,
    share: Option<Share>,
    slot: Option<OwnedSemaphorePermit>,
    deaths: u32,
}

impl Owner for LocalRunner {
    fn services(&self) -> &Services {
        &self.runs.services
    }

    fn is_temporary(&self) -> bool {
        self.options.is_temporary
    }

    fn encoder(&self) -> EventEncoder {
        EventEncoder::new(self.run.feed.clone(), &self.run.info.lock(), &self.options.graph)
    }

    async fn recover(&self, encoder: &mut EventEncoder) -> Result<Progress> {
        let Some(served) = self.served() else { return Ok(Progress::Over(self.unknown_graph())) };
        let progress = match self.is_inherited {
            true => lifecycle::progress(&self.services().archive, served, &self.run.info(), false).await?,
            false => Progress::NotBegun,
        };
        match progress {
            Progress::NotBegun => encoder.begin(1),
            Progress::CutOff(times) => encoder.begin(times + 1),
            Progress::Over(_) => {}
        }
        Ok(progress)
    }

    async fn wait_for_turn(&mut self) -> Result<Option<Deaths>> {
        let (runs, run) = (&*self.runs, &*self.run);
        let turn = async {
            run.turn.notified().await;
            if let Some(wait @ 1..) = self.options.not_before_ms.checked_sub(now_ms()) {
                tokio::time::sleep(Duration::from_millis(wait)).await;
            }
            // Behind the requests that wait to be accepted now, since their clients are waiting too.
            drop(runs.load.turn_to_accept().await);
            runs.load.slot().await
        };
        self.slot = tokio::select! {
            biased;
            () = run.stopped.cancelled() => return Ok(None),
            () = runs.draining.cancelled() => return Ok(None),
            slot = turn => slot,
        };
        self.deaths = run.deaths();
        if self.is_inherited {
            self.deaths = self.deaths.max(lifecycle::abandoned(&runs.services.archive, &run.info()).await?);
        }
        Ok(Some(Deaths { count: self.deaths, limit: runs.settings.max_attempts }))
    }

    async fn run(&mut self, has_begun: bool, encoder: &mut EventEncoder) -> Result<Finish> {
        let _slot = self.slot.take();
        let Some((job, served)) = self.job.take().zip(self.served()) else { return Ok(self.unknown_graph()) };
        let (runs, run) = (&*self.runs, &*self.run);
        // An ordinary first attempt needs no write for this: its first commit shows that it began.
        let is_counted = self.is_inherited || self.options.saves_only_at_exit;
        if is_counted {
            self.save_deaths(self.deaths + 1).await;
        }
        self.set_running();

        let stopped = async {
            tokio::select! {
                () = run.stopped.cancelled() => {},
                () = runs.out_of_grace.cancelled() => {},
            }
        };
        let report = |event| run.queue.announce(Activity::Event(run.id, Arc::new(event)));
        let thread = served.graph.thread(&run.queue.thread);
        let finish =
            Attempt { job, has_begun, encoder, drain: &runs.drain }.run(thread, stopped, report).await;
        if is_counted {
            self.save_deaths(self.deaths).await;
        }
        finish
    }

    async fn hand_on(&mut self) -> Result<bool> {
        let is_drained = self.runs.draining.is_cancelled() && self.run.stop().is_none();
        if is_drained {
            self.suspend();
        }
        Ok(is_drained)
    }

    async fn conclude(
        &mut self,
        finish: Finish,
        encoder: EventEncoder,
        time: Option<Duration>,
    ) -> Result<()> {
        (self.job, self.slot) = (None, None);
        let (runs, run, is_temporary) = (&*self.runs, &*self.run, self.options.is_temporary);
        let _gate = run.queue.gate.lock().await;
        // Saved before it is announced, so that a client that has seen the end finds the thread free.
        let Some(ending) = self.save(finish).await else {
            self.suspend();
            return Ok(());
        };
        let last_events = encoder.finish(&ending);
        if is_temporary || run.feed.is_resumable() {
            let result = is_temporary.then(|| ending.result());
            runs.recent.lock().keep(Past { run: ending.finished(), result }, run.feed.clone());
        }
        let ending = Arc::new(ending);
        runs.metrics.count_run(ending.run.status, time);
        self.share = None;
        run.queue.announce(Activity::Ended(ending.clone()));
        run.queue.remove(run);
        run.end(End::Ended(ending));
        run.feed.close(last_events);
        Ok(())
    }
}

impl LocalRunner {
    pub(super) fn new(runs: Arc<Single>, run: Arc<Local>, job: Job, share: Share) -> Self {
        let options = RunOptions {
            graph: job.terms.graph.clone(),
            assistant: None,
            afterwards: job.terms.afterwards.clone(),
            config: RunConfig::default(),
            caller: None,
            ..job.terms
        };
        let (job, share) = (Some(job), Some(share));
        Self { run, is_inherited: false, runs, options, job, share, slot: None, deaths: 0 }
    }

    pub(super) fn start(mut self) {
        tokio::spawn(async move { lifecycle::carry_out(&mut self).await });
    }

    fn served(&self) -> Option<&Served> {
        self.runs.services.graphs.by_name(&self.options.graph)
    }

    fn unknown_graph(&self) -> Finish {
        let why = format!("the server was restarted without the graph `{}`", self.options.graph);
        Finish::Failed(Failure::new("UNKNOWN_GRAPH", why))
    }

    /// A death is counted before the run and taken back after it, since a run that kills its process can count nothing.
    async fn save_deaths(&self, deaths: u32) {
        let run = &*self.run;
        let _gate = run.queue.gate.lock().await;
        run.set_deaths(deaths);
        if let Err(error) = self.runs.services.run_store.queue(run.id, &run.saved, run.stop(), deaths).await {
            tracing::warn!(run = %run.id, %error, "an attempt could not be counted");
        }
    }

    fn set_running(&self) {
        let mut info = self.run.info.lock();
        (info.status, info.updated_at) = (RunStatus::Running, now());
        self.run.queue.announce(Activity::Status(info.run_id, info.status));
    }

    /// Leaves the run in the run store for the next server.
    fn suspend(&self) {
        self.run.info.lock().status = RunStatus::Pending;
        self.run.feed.break_off();
        self.run.end(End::Suspended);
    }

    /// Records how the run ended, or rolls it back; `None` if the server stops before that can be saved.
    async fn save(&self, finish: Finish) -> Option<Ending> {
        let (services, run, is_temporary) = (self.services(), &*self.run, self.options.is_temporary);
        let mut ending = Ending::of(run.info(), finish);
        if run.stop() == Some(Stop::Rollback) && !is_temporary {
            let undone = self.persist(|| lifecycle::roll_back(&services.archive, run.info())).await?;
            ending = undone.unwrap_or_else(|error| Ending::of(run.info(), services.failed(&error)));
        }
        if let Some(afterwards) = &self.options.afterwards {
            // It gives no error but those that are tried again.
            Box::pin(self.persist(|| services.settle(afterwards, &ending))).await?.ok();
        }
        let finished = ending.finished();
        if let Err(error) =
            self.persist(|| self.record(&finished, is_temporary, ending.is_rolled_back)).await?
        {
            tracing::error!(run = %run.id, %error, "the end of a run could not be saved");
        }
        Some(ending)
    }

    /// Each write is safe to repeat, and the run stays in the queue until the last.
    async fn record(&self, finished: &Finished, is_temporary: bool, is_rolled_back: bool) -> Result<()> {
        let (services, run) = (&*self.runs.services, &*self.run);
        if is_temporary {
            // With its thread gone it would look like a run that has not begun.
            services.run_store.queue(run.id, &run.saved, Some(Stop::Interrupt), run.deaths()).await?;
        }
        let job = async { run_store::parse(&run.saved).map(Some) };
        services.record(&services.archive, finished, is_temporary, is_rolled_back, job).await?;
        services.run_store.dequeue(run.id).await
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
