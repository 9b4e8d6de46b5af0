//! A thread.

use std::collections::BTreeMap;

use graph_core::wire::JsonSnapshot;
use graph_core::{Status, ThreadRecord};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Awaited, Question, questions, select_with_state, waits};
use crate::reply::Reply;
use crate::types::{Failure, StateJson, TextBuffer, time};

/// `interrupted` means that something is left to run, after a pause, a wait or a cancellation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ThreadStatus {
    Busy,
    Error,
    Idle,
    Interrupted,
}

impl ThreadStatus {
    pub(crate) fn of(record: &ThreadRecord, has_unfinished_runs: bool) -> Self {
        match record.status {
            _ if has_unfinished_runs => Self::Busy,
            Status::Running => Self::Busy,
            Status::Failed => Self::Error,
            Status::Paused | Status::Waiting | Status::Cancelled | Status::Abandoned => Self::Interrupted,
            _ => Self::Idle,
        }
    }
}

/// A thread, with its newest state.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Thread {
    thread_id: String,
    created_at: String,
    updated_at: String,
    state_updated_at: String,
    metadata: BTreeMap<String, Value>,
    status: ThreadStatus,
    config: Map<String, Value>,
    context: Map<String, Value>,
    /// Null before the first run.
    values: Value,
    /// Takes the place of `values` in its text.
    #[serde(skip)]
    state: Option<StateJson>,
    /// By the id of the task that asked.
    interrupts: BTreeMap<String, Vec<Question>>,
    /// The times and signals that it waits for.
    waits: Vec<Awaited>,
    /// When the server wakes it, unless a signal comes first.
    wakes_at: Option<String>,
    error: Option<Failure>,
    /// Only if the request includes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Value>,
}

impl Thread {
    pub(crate) fn new(
        record: ThreadRecord,
        status: ThreadStatus,
        mut state: Option<JsonSnapshot>,
        error: Option<Failure>,
    ) -> Self {
        let values = state.as_mut().map(StateJson::take);
        let asking = state.iter().flat_map(|state| &state.tasks).filter(|task| !task.interrupts.is_empty());
        let state_updated_ms = state.as_ref().map_or(record.created_ms, |state| state.checkpoint.time_ms);
        Self {
            thread_id: record.id.to_string(),
            created_at: time(record.created_ms),
            updated_at: time(record.updated_ms),
            state_updated_at: time(state_updated_ms),
            metadata: record.metadata,
            status,
            config: Map::new(),
            context: Map::new(),
            interrupts: asking.map(|task| (task.id.to_string(), questions(&task.interrupts))).collect(),
            waits: state.as_ref().map(|state| waits(&state.waits)).unwrap_or_default(),
            wakes_at: record.wake.and_then(|wake| wake.at_ms).map(time),
            values: Value::Null,
            state: values,
            error,
            ttl: None,
        }
    }

    /// As JSON text, with only these fields if any is named.
    pub(crate) fn text(&self, fields: &[String]) -> Reply<TextBuffer> {
        select_with_state(self, self.state.as_ref(), fields)
    }
}
