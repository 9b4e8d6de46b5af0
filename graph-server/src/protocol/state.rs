//! A thread at a checkpoint.

use graph_core::wire::{JsonSnapshot, TaskState};
use graph_core::{CheckpointInfo, Namespace, ThreadId};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Checkpoint, Question, questions, select_with_state};
use crate::reply::Reply;
use crate::types::{StateJson, TextBuffer, time};

/// A graph's state at a checkpoint, and what runs next.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct ThreadState {
    values: Value,
    next: Vec<String>,
    tasks: Vec<Task>,
    interrupts: Vec<Question>,
    metadata: Value,
    created_at: Option<String>,
    checkpoint: Option<Checkpoint>,
    parent_checkpoint: Option<Checkpoint>,
}

/// A task of the step after a checkpoint.
#[derive(Serialize, JsonSchema)]
struct Task {
    id: String,
    name: String,
    path: (&'static str, Value),
    error: Option<String>,
    interrupts: Vec<Question>,
    /// Names the graph that it runs, if any.
    checkpoint: Option<Checkpoint>,
    /// That graph's state, with `subgraphs`.
    state: Option<Box<ThreadState>>,
    result: Option<Value>,
}

impl ThreadState {
    /// Before the first run.
    pub(crate) fn empty() -> Self {
        Self { values: json!({}), ..Self::default() }
    }

    /// A snapshot as JSON text, with only these fields if any is named.
    pub(crate) fn text(
        thread: &ThreadId,
        mut snapshot: JsonSnapshot,
        fields: &[String],
    ) -> Reply<TextBuffer> {
        let state = StateJson::take(&mut snapshot);
        select_with_state(Self::new(thread, snapshot), Some(&state), fields)
    }

    fn new(thread: &ThreadId, snapshot: JsonSnapshot) -> Self {
        let saved = &snapshot.checkpoint;
        Self {
            next: snapshot.next.iter().map(ToString::to_string).collect(),
            interrupts: questions(&snapshot.interrupts),
            metadata: checkpoint_metadata(saved),
            created_at: Some(time(saved.time_ms)),
            checkpoint: Some(Checkpoint::of(thread, &saved.id)),
            parent_checkpoint: saved.parent.as_ref().map(|parent| Checkpoint::of(thread, parent)),
            tasks: snapshot
                .tasks
                .into_iter()
                .enumerate()
                .map(|(index, task)| Task::new(thread, index, task))
                .collect(),
            values: snapshot.values,
        }
    }
}

impl Task {
    fn new(thread: &ThreadId, index: usize, task: TaskState) -> Self {
        let checkpoint = task.nested.last().map(|graph| Checkpoint::newest(thread, graph_name(&task, graph)));
        Self {
            id: task.id.to_string(),
            name: task.wire_name.unwrap_or(task.node.as_str()).to_owned(),
            path: if task.is_sent {
                ("__pregel_push", index.into())
            } else {
                ("__pregel_pull", json!(task.node))
            },
            error: task.error,
            interrupts: questions(&task.interrupts),
            checkpoint,
            state: task.state.map(|state| ThreadState::new(thread, *state).into()),
            result: task.result,
        }
    }
}

/// Clients read a name and a task from the namespace of a graph that the root ran, as they do in its events.
fn graph_name(task: &TaskState, graph: &Namespace) -> String {
    match &graph.path()[..] {
        [own] if own.starts_with(char::is_alphabetic) && !own.contains([':', '|']) => {
            format!("{}:{}", task.wire_name.unwrap_or(own.as_str()), task.id)
        }
        _ => graph.to_string(),
    }
}

pub(crate) fn checkpoint_metadata(saved: &CheckpointInfo) -> Value {
    json!({ "source": saved.source, "step": saved.step, "parents": {} })
}
