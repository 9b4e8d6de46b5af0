//! How a run ends.

use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use graph_core::{CheckpointId, Interrupt, Result, Wait};
use serde_json::Value;

use super::record::{Failure, Finished, RunInfo, RunStatus};
use super::state_json::StateJson;
use super::time::now;

/// How a run left this process.
#[derive(Clone)]
pub(crate) enum End {
    Ended(Arc<Ending>),
    /// The server is stopping. The run goes on without it.
    Suspended,
}

/// How a run ended.
pub(crate) struct Ending {
    pub run: RunInfo,
    pub is_rolled_back: bool,
    /// It stopped at a question, a wait or a breakpoint.
    pub is_paused: bool,
    pub interrupts: Vec<Interrupt>,
    pub waits: Vec<Wait>,
    pub(crate) output: Option<Output>,
    /// Where it left its thread, if it succeeded.
    pub(crate) checkpoint: Option<CheckpointId>,
    pub(crate) weight: OnceLock<usize>,
    /// As WebSockets send it, without and with its values. It is made once for all of them.
    pub texts: [OnceLock<Bytes>; 2],
}

/// A graph's output, which is made into JSON only if somebody asks.
pub(crate) enum Output {
    Live(StateJson),
    Loaded(StateJson),
}

impl Ending {
    pub(crate) fn of(mut run: RunInfo, finish: Finish) -> Self {
        run.updated_at = now();
        let mut ending = Self::from(Finished { info: run, checkpoint: None });
        match finish {
            Finish::Succeeded(success) => {
                ending.run.status = RunStatus::Success;
                (ending.is_paused, ending.interrupts) = (success.is_paused, success.interrupts);
                (ending.output, ending.checkpoint) = (Some(success.output), success.checkpoint);
                ending.waits = success.waits;
            }
            Finish::Failed(failure) => {
                (ending.run.status, ending.run.error) = (RunStatus::Error, Some(failure))
            }
            Finish::Cancelled => ending.run.status = RunStatus::Interrupted,
            Finish::NotDue => (ending.run.status, ending.is_rolled_back) = (RunStatus::Interrupted, true),
        }
        ending
    }

    pub(crate) fn rolled_back(run: RunInfo) -> Self {
        Self { is_rolled_back: true, ..Self::of(run, Finish::Cancelled) }
    }

    pub(crate) fn finished(&self) -> Finished {
        Finished { info: self.run.clone(), checkpoint: self.checkpoint.clone() }
    }

    /// The output of a run that succeeded.
    pub(crate) fn values(&self) -> Option<Value> {
        self.try_values().and_then(Result::ok)
    }

    /// Whether its output was read from the database, so that no stream of this process has had it.
    pub(crate) fn is_loaded(&self) -> bool {
        matches!(self.output, Some(Output::Loaded(_)))
    }

    pub(crate) fn try_values(&self) -> Option<Result<Value>> {
        self.state().map(StateJson::to_json)
    }

    pub(crate) fn state(&self) -> Option<&StateJson> {
        self.output.as_ref().map(|(Output::Live(state) | Output::Loaded(state))| state)
    }
}

/// Without its output.
impl From<Finished> for Ending {
    fn from(Finished { info: run, checkpoint }: Finished) -> Self {
        let (is_rolled_back, is_paused, interrupts, waits, output, weight, texts) = Default::default();
        Self { run, is_rolled_back, is_paused, interrupts, waits, output, checkpoint, weight, texts }
    }
}

/// How an attempt at a job ended.
pub(crate) enum Finish {
    Succeeded(Success),
    Failed(Failure),
    Cancelled,
    /// It was to wake a thread that something else has carried on. It has saved nothing, and leaves no record.
    NotDue,
}

impl Finish {
    pub(crate) fn given_up(attempts: u32) -> Self {
        let times = if attempts == 1 { "once".into() } else { format!("{attempts} times") };
        let why = format!("the run was given up after its process died {times}; resume the thread to go on");
        Self::Failed(Failure::new(Failure::GAVE_UP, why))
    }

    pub(crate) fn cannot_wait() -> Self {
        let why = "the run stopped to wait, and its temporary thread is removed; run it in a thread, or set \
                   `on_completion` to `keep`";
        Self::Failed(Failure::new("CANNOT_WAIT", why))
    }
}

pub(crate) struct Success {
    pub is_paused: bool,
    pub interrupts: Vec<Interrupt>,
    pub waits: Vec<Wait>,
    pub output: Output,
    pub checkpoint: Option<CheckpointId>,
}

impl Success {
    pub(crate) fn is_waiting(&self) -> bool {
        self.interrupts.is_empty() && !self.waits.is_empty()
    }
}
