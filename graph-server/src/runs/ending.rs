//! How a run ends.

use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use graph_core::event::Values;
use graph_core::{Archive, CheckpointId, ErrorKind, Interrupt, Result};
use serde_json::{Value, json};

use super::execute::{self, Finish};
use super::record::{Finished, RunInfo, RunStatus};
use crate::protocol::{self, now};
use crate::weight;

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
    /// It stopped at a question or a breakpoint.
    pub is_paused: bool,
    pub interrupts: Vec<Interrupt>,
    pub(super) output: Option<Output>,
    /// Where it left its thread, if it succeeded.
    pub(super) checkpoint: Option<CheckpointId>,
    pub(super) weight: OnceLock<usize>,
    /// As WebSockets send it, without and with its values. It is made once for all of them.
    pub texts: [OnceLock<Bytes>; 2],
}

/// A graph's output, which is made into JSON only if somebody asks.
pub(super) enum Output {
    Live(Values),
    Loaded(Value),
}

impl Ending {
    pub(super) fn of(mut run: RunInfo, finish: Finish) -> Self {
        run.updated_at = now();
        let mut ending = Self::from(Finished { info: run, checkpoint: None });
        match finish {
            Finish::Succeeded(success) => {
                ending.run.status = RunStatus::Success;
                (ending.is_paused, ending.interrupts) = (success.is_paused, success.interrupts);
                (ending.output, ending.checkpoint) = (Some(success.output), success.checkpoint);
            }
            Finish::Failed(failure) => {
                (ending.run.status, ending.run.error) = (RunStatus::Error, Some(failure))
            }
            Finish::Cancelled => ending.run.status = RunStatus::Interrupted,
        }
        ending
    }

    pub(super) fn rolled_back(run: RunInfo) -> Self {
        Self { is_rolled_back: true, ..Self::of(run, Finish::Cancelled) }
    }

    /// Takes back all that the run saved. It is safe to repeat, and fails only where that may help.
    pub(super) async fn by_rolling_back(archive: &Archive, run: RunInfo) -> Result<Self> {
        match execute::roll_back(archive, &run).await {
            Ok(()) => Ok(Self::rolled_back(run)),
            Err(error)
                if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Busy | ErrorKind::Superseded) =>
            {
                Err(error)
            }
            Err(error) => Ok(Self::of(run, Finish::Failed((&error).into()))),
        }
    }

    pub(super) fn finished(&self) -> Finished {
        Finished { info: self.run.clone(), checkpoint: self.checkpoint.clone() }
    }

    /// What a join gives once its thread is gone.
    pub(super) fn result(&self) -> Bytes {
        protocol::result_of(self).unwrap_or_else(|| json!({})).to_string().into()
    }

    /// The output of a run that succeeded.
    pub(crate) fn values(&self) -> Option<Value> {
        self.try_values().and_then(Result::ok)
    }

    /// Worked out only for a run that has followers, and once for them all.
    pub(super) fn weight(&self) -> usize {
        let result = || protocol::result_of(self).as_ref().map_or(0, weight::of_value);
        *self.weight.get_or_init(|| weight::of_fields(&self.run.metadata) + result())
    }

    /// Whether its output was read from the database, so that no stream of this process has had it.
    pub(crate) fn is_loaded(&self) -> bool {
        matches!(self.output, Some(Output::Loaded(_)))
    }

    pub(crate) fn try_values(&self) -> Option<Result<Value>> {
        self.output.as_ref().map(|output| match output {
            Output::Live(values) => values.to_json(),
            Output::Loaded(values) => Ok(values.clone()),
        })
    }
}

/// Without its output.
impl From<Finished> for Ending {
    fn from(Finished { info: run, checkpoint }: Finished) -> Self {
        let (is_rolled_back, is_paused, interrupts, output, weight, texts) = Default::default();
        Self { run, is_rolled_back, is_paused, interrupts, output, checkpoint, weight, texts }
    }
}
