//! What is known of a run, as clients see it and as it is kept.
//!
//! Later releases read these records, so a new field needs a default. `tests/it/format.rs` has their first form.

use std::fmt;
use std::str::FromStr;

use graph_core::wire::Prepared;
use graph_core::{Caller, CheckpointId, ErrorKind, ThreadId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::afterwards::Afterwards;
use super::stream_options::StreamOptions;
use crate::RunConfig;
use crate::reply::Refusal;

/// Later runs have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct RunId(Uuid);

impl RunId {
    pub(crate) fn generate() -> Self {
        Self(Uuid::now_v7())
    }

    /// This id or, if a clock that is ahead made `earlier`, the one that follows that.
    pub(crate) fn after(self, earlier: Self) -> Self {
        self.max(Self(Uuid::from_u128(earlier.0.as_u128().saturating_add(1))))
    }

    /// When it was made, in milliseconds since 1970.
    pub(crate) fn time_ms(self) -> u64 {
        (self.0.as_u128() >> 80) as u64
    }

    /// A key that sorts the newest run first.
    pub(crate) fn descending(self) -> String {
        format!("{:032x}", !self.0.as_u128())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for RunId {
    type Err = Refusal;

    fn from_str(id: &str) -> Result<Self, Refusal> {
        id.parse().map(Self).map_err(|_| Refusal::invalid(format!("the run id `{id}` is not a UUID")))
    }
}

impl From<RunId> for String {
    fn from(id: RunId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for RunId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        id.parse().map_err(|refusal: Refusal| refusal.detail)
    }
}

/// A run that pauses is a `success`; `interrupted` means cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunStatus {
    Pending,
    Running,
    Success,
    Error,
    Interrupted,
    /// Clients may filter by it, but no run has it.
    Timeout,
}

/// What a new run does if its thread is busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Strategy {
    #[default]
    Enqueue,
    Reject,
    Interrupt,
    Rollback,
}

impl Strategy {
    /// What it does to the runs ahead.
    pub(crate) fn stop(self) -> Option<Stop> {
        match self {
            Self::Enqueue | Self::Reject => None,
            Self::Interrupt => Some(Stop::Interrupt),
            Self::Rollback => Some(Stop::Rollback),
        }
    }
}

/// How a run is cancelled. A rollback outranks an interrupt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stop {
    #[default]
    Interrupt,
    Rollback,
}

/// Why a run failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Failure {
    /// A stable code, such as `STEP_LIMIT`.
    pub error: String,
    pub message: String,
}

impl Failure {
    pub(crate) const OTHER: &str = "FAILED";
    pub(crate) const GAVE_UP: &str = "GAVE_UP";

    pub(crate) fn new(code: &str, message: impl Into<String>) -> Self {
        Self { error: code.to_owned(), message: message.into() }
    }
}

impl From<&graph_core::Error> for Failure {
    fn from(error: &graph_core::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::RecursionLimit => "STEP_LIMIT",
            ErrorKind::Storage | ErrorKind::Damaged => "STORAGE",
            ErrorKind::Busy | ErrorKind::Superseded => "BUSY",
            ErrorKind::InvalidAnswer | ErrorKind::UnknownInterrupt => "INVALID_ANSWER",
            _ => Self::OTHER,
        };
        Self::new(code, error.to_string())
    }
}

/// A run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Run")]
pub(crate) struct RunInfo {
    #[schemars(with = "String")]
    pub run_id: RunId,
    #[schemars(with = "String")]
    pub thread_id: ThreadId,
    pub assistant_id: String,
    /// Only if its assistant is not a graph's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph_id: Option<String>,
    pub status: RunStatus,
    pub metadata: Map<String, Value>,
    /// How its events are streamed.
    pub kwargs: StreamOptions,
    pub multitask_strategy: Strategy,
    pub created_at: String,
    pub updated_at: String,
    pub error: Option<Failure>,
    /// The owner of its thread, if that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

impl RunInfo {
    /// For a finished run, when it ended.
    pub(crate) fn updated_ms(&self) -> u64 {
        super::time::parse_ms(&self.updated_at).unwrap_or_default()
    }

    /// Its graph's name or id.
    pub(crate) fn graph(&self) -> &str {
        self.graph_id.as_ref().unwrap_or(&self.assistant_id)
    }
}

/// All that it takes to do a run, even in another process.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub info: RunInfo,
    /// Its order among its thread's unfinished runs. Ids will not do, since the clock can be set back.
    pub place: u64,
    /// Stored under this name.
    pub terms: RunOptions,
    pub start: Prepared,
}

/// How a run is to be done.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RunOptions {
    pub graph: String,
    /// The id of its assistant, unless that is the graph's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assistant: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub afterwards: Option<Box<Afterwards>>,
    pub config: RunConfig,
    /// Set by `Runs::submit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Box<Caller>>,
    pub recursion_limit: Option<u64>,
    pub concurrency: Option<usize>,
    pub saves_only_at_exit: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saves_in_background: bool,
    /// Its thread is removed when it ends.
    pub is_temporary: bool,
    pub not_before_ms: u64,
}

/// What stays of a run that has ended.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Finished {
    pub info: RunInfo,
    /// Where it left its thread, if it succeeded.
    pub checkpoint: Option<CheckpointId>,
}
