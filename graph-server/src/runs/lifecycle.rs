//! The life of an accepted run: recover, wait, give up or run, then roll back or record.
//!
//! A single server and a pool's worker both go through [`carry_out`]. What differs between them is an [`Owner`].

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures::FutureExt;
use graph_core::{Archive, Error, ErrorKind, Result, RunRecord, Status};

use super::services::Services;
use crate::graphs::Served;
use crate::stream::EventEncoder;
use crate::types::{Ending, Failure, Finish, Output, RunInfo, Success};

/// Whoever has the right to run a run and to end it.
pub(super) trait Owner {
    fn services(&self) -> &Services;

    /// Whether the run's thread is removed when it ends.
    fn is_temporary(&self) -> bool;

    /// An encoder for one attempt's events.
    fn encoder(&self) -> EventEncoder;

    /// Shuts earlier owners out, and says how far they got.
    async fn recover(&self, encoder: &mut EventEncoder) -> Result<Progress>;

    /// Waits until the run may start; `None` if it is stopped first.
    async fn wait_for_turn(&mut self) -> Result<Option<Deaths>>;

    /// Runs the graph.
    async fn run(&mut self, has_begun: bool, encoder: &mut EventEncoder) -> Result<Finish>;

    /// Whether to make another attempt after `error`, instead of failing the run.
    async fn retries(&mut self, _error: &Error) -> Result<bool> {
        Ok(false)
    }

    /// Leaves a run that was cancelled only because this process is stopping, and says whether it did.
    async fn hand_on(&mut self) -> Result<bool>;

    /// Saves how the run ended, or rolls it back if a client asked for that. Then it tells the run's clients and
    /// counts the run. `time` is how long the graph ran, if it did.
    async fn conclude(&mut self, finish: Finish, encoder: EventEncoder, time: Option<Duration>)
    -> Result<()>;
}

/// How often a run has died with its process.
pub(super) struct Deaths {
    pub count: u32,
    /// At this count the run is given up.
    pub limit: u32,
}

/// Takes a run to its end, or to where another process must go on.
pub(super) async fn carry_out(owner: &mut impl Owner) -> Result<()> {
    let mut started = None;
    let (finish, encoder) = loop {
        let mut encoder = owner.encoder();
        // A panic would otherwise leave the thread busy for ever.
        let finish = match AssertUnwindSafe(attempt(owner, &mut encoder, &mut started)).catch_unwind().await {
            Ok(Ok(Finish::Succeeded(success))) if success.is_waiting() && owner.is_temporary() => {
                Finish::cannot_wait()
            }
            Ok(Ok(finish)) => finish,
            Ok(Err(error)) if owner.retries(&error).await? => continue,
            Ok(Err(error)) => owner.services().failed(&error),
            Err(_) => {
                Finish::Failed(Failure::new(Failure::OTHER, "a value panicked while it was being streamed"))
            }
        };
        break (finish, encoder);
    };
    if matches!(finish, Finish::Cancelled) && owner.hand_on().await? {
        return Ok(());
    }
    owner.conclude(finish, encoder, started.map(|started| started.elapsed())).await
}

async fn attempt(
    owner: &mut impl Owner,
    encoder: &mut EventEncoder,
    started: &mut Option<Instant>,
) -> Result<Finish> {
    let has_begun = match owner.recover(encoder).await? {
        Progress::NotBegun => false,
        Progress::CutOff(_) => true,
        Progress::Over(finish) => return Ok(finish),
    };
    let Some(deaths) = owner.wait_for_turn().await? else { return Ok(Finish::Cancelled) };
    if deaths.count >= deaths.limit {
        return Ok(Finish::given_up(deaths.count));
    }
    started.get_or_insert_with(Instant::now);
    owner.run(has_begun, encoder).await
}

/// How far earlier processes got with a run.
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

/// Reads a run's progress from its thread. A run's id is saved in the same commit as its input or answers, so they
/// are never applied twice.
///
/// A run that `had_outage` may have recorded the outage as its failure, so it counts as cut off and not as failed.
pub(super) async fn progress(
    archive: &Archive,
    served: &Served,
    run: &RunInfo,
    had_outage: bool,
) -> Result<Progress> {
    let (records, is_newest) = attempts(archive, run).await?;
    let Some(last) = records.last() else { return Ok(Progress::NotBegun) };
    Ok(match last.status {
        Status::Done | Status::Paused | Status::Waiting if last.error.is_none() => {
            let mut state = served.graph.thread(&run.thread_id).lazily().state().await?;
            Progress::Over(Finish::Succeeded(Success {
                output: Output::Loaded(served.output(&mut state)),
                is_paused: last.status != Status::Done,
                interrupts: state.interrupts,
                waits: state.waits,
                checkpoint: Some(state.checkpoint.id),
            }))
        }
        Status::Failed if had_outage && is_newest => Progress::CutOff(records.len()),
        Status::Done | Status::Paused | Status::Waiting | Status::Failed => Progress::Over(Finish::Failed(
            Failure::new(Failure::OTHER, last.error.clone().unwrap_or_default()),
        )),
        _ if is_newest => Progress::CutOff(records.len()),
        // Something else, such as the command line, has carried the thread on.
        _ => Progress::Over(Finish::Cancelled),
    })
}

/// Takes back all that a run saved. It is safe to repeat, and fails only where repeating may help.
pub(super) async fn roll_back(archive: &Archive, run: RunInfo) -> Result<Ending> {
    let undo = async {
        for record in attempts(archive, &run).await?.0.iter().rev() {
            archive.roll_back(&run.thread_id, record.number).await?;
        }
        Ok::<_, Error>(())
    };
    match undo.await {
        Ok(()) => Ok(Ending::rolled_back(run)),
        Err(error)
            if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Busy | ErrorKind::Superseded) =>
        {
            Err(error)
        }
        Err(error) => Ok(Ending::of(run, Finish::Failed((&error).into()))),
    }
}
