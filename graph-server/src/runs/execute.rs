//! Doing a job in this process. Nothing else in the server runs a graph.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures::FutureExt;
use graph_core::event::{Event, Modes};
use graph_core::wire::JsonThread;
use graph_core::{Archive, Cancel, CheckpointId, ErrorKind, Interrupt, OnBusy, Result, RunRecord, Status};

use super::ending::Output;
use super::record::{Failure, Job, RunInfo};
use crate::graphs::Served;
use crate::stream::Narrator;

const LONG_TELLING: Duration = Duration::from_millis(2);

/// How an attempt at a job ended.
pub(super) enum Finish {
    Succeeded(Success),
    Failed(Failure),
    Cancelled,
}

impl Finish {
    pub(super) fn given_up(attempts: u32) -> Self {
        let times = if attempts == 1 { "once".into() } else { format!("{attempts} times") };
        let why = format!("the run was given up after its process died {times}; resume the thread to go on");
        Self::Failed(Failure::new(Failure::GAVE_UP, why))
    }
}

pub(super) struct Success {
    pub is_paused: bool,
    pub interrupts: Vec<Interrupt>,
    pub output: Output,
    pub checkpoint: Option<CheckpointId>,
}

/// How far earlier processes got with a job.
pub(super) enum Progress {
    NotBegun,
    /// It was cut off this many times.
    CutOff(usize),
    Over(Finish),
}

/// The engine's records of a run, one for each attempt, and whether the last is the thread's newest.
async fn attempts(archive: &Archive, run: &RunInfo) -> Result<(Vec<RunRecord>, bool)> {
    let (mut records, id) = (archive.runs(&run.thread_id).await?, Some(run.run_id.to_string()));
    let is_newest = records.last().is_some_and(|record| record.id == id);
    records.retain(|record| record.id == id);
    Ok((records, is_newest))
}

/// How many of a run's attempts the thread shows to have died with their process.
pub(super) async fn abandoned(archive: &Archive, run: &RunInfo) -> Result<u32> {
    let (records, _) = attempts(archive, run).await?;
    Ok(records.iter().map(|record| u32::from(record.status == Status::Abandoned)).sum())
}

/// A run's id is saved in the same commit as its input or answers, so this never has them applied twice.
///
/// A run that `had_outage` may have recorded that as its failure, and so is carried on from one.
pub(super) async fn progress(
    archive: &Archive,
    served: &Served,
    run: &RunInfo,
    had_outage: bool,
) -> Result<Progress> {
    let (records, is_newest) = attempts(archive, run).await?;
    let Some(last) = records.last() else { return Ok(Progress::NotBegun) };
    Ok(match last.status {
        Status::Done | Status::Paused if last.error.is_none() => {
            let state = served.graph.thread(&run.thread_id).state().await?;
            Progress::Over(Finish::Succeeded(Success {
                is_paused: last.status == Status::Paused,
                interrupts: state.interrupts,
                output: Output::Loaded(served.output(state.values)),
                checkpoint: Some(state.checkpoint.id),
            }))
        }
        Status::Failed if had_outage && is_newest => Progress::CutOff(records.len()),
        Status::Done | Status::Paused | Status::Failed => Progress::Over(Finish::Failed(Failure::new(
            Failure::OTHER,
            last.error.clone().unwrap_or_default(),
        ))),
        _ if is_newest => Progress::CutOff(records.len()),
        // Something else, such as the command line, has carried the thread on.
        _ => Progress::Over(Finish::Cancelled),
    })
}

/// A follower can come at any time, so these are built whatever the run streams. None of them copies a value.
fn followed_modes() -> Modes {
    Modes::TASKS | Modes::UPDATES | Modes::CHECKPOINTS | Modes::TOKENS | Modes::CUSTOM
}

/// A panic here would otherwise leave the thread busy for ever.
pub(super) async fn contained(work: impl Future<Output = Result<Finish>>) -> Result<Finish> {
    let panicked =
        |_| Ok(Finish::Failed(Failure::new(Failure::OTHER, "a value panicked while it was being streamed")));
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(panicked)
}

/// One attempt at a job.
pub(super) struct Attempt<'a> {
    pub job: Job,
    pub has_begun: bool,
    pub narrator: &'a mut Narrator,
}

impl Attempt<'_> {
    /// Gives each event to the narrator and then to `report`, which must not wait. It is cancelled once `stopped` is.
    pub(super) async fn run(
        self,
        thread: JsonThread,
        stopped: impl Future<Output = ()>,
        report: impl FnMut(Event),
    ) -> Result<Finish> {
        let cancel = Cancel::new();
        let cancelling = async {
            stopped.await;
            cancel.cancel();
            std::future::pending().await
        };
        tokio::select! {
            finish = self.drive(thread, &cancel, report) => finish,
            never = cancelling => never,
        }
    }

    async fn drive(
        self,
        thread: JsonThread,
        cancel: &Cancel,
        mut report: impl FnMut(Event),
    ) -> Result<Finish> {
        let Job { info, terms, start, .. } = self.job;
        let mut run = if self.has_begun { thread.recover(start) } else { thread.run(start) }
            .id(info.run_id)
            .thread_metadata("graph_id", terms.graph)
            .thread_metadata("assistant_id", info.assistant_id)
            .provide(terms.config)
            .on_busy(OnBusy::Wait)
            .cancel_on(cancel);
        if let Some(steps) = terms.recursion_limit {
            run = run.recursion_limit(steps);
        }
        if let Some(tasks) = terms.concurrency {
            run = run.max_concurrency(tasks);
        }
        if terms.saves_only_at_exit {
            run = run.save_only_at_exit();
        }
        let mut events = run.stream(followed_modes() | self.narrator.modes());
        while let Some(event) = events.next().await {
            let started = Instant::now();
            self.narrator.tell(&event);
            report(event);
            // A step can have several large events, and requests such as a health check wait behind them.
            if started.elapsed() > LONG_TELLING {
                tokio::task::yield_now().await;
            }
        }
        match events.outcome().await {
            Ok(outcome) => Ok(Finish::Succeeded(Success {
                is_paused: outcome.is_paused(),
                interrupts: outcome.interrupts,
                output: Output::Live(outcome.state),
                checkpoint: outcome.checkpoint,
            })),
            Err(error) if error.kind() == ErrorKind::Cancelled => Ok(Finish::Cancelled),
            Err(error) => Err(error),
        }
    }
}

/// Takes back all that a run saved. It is safe to repeat.
pub(super) async fn roll_back(archive: &Archive, run: &RunInfo) -> Result<()> {
    for record in attempts(archive, run).await?.0.iter().rev() {
        archive.roll_back(&run.thread_id, record.number).await?;
    }
    Ok(())
}
