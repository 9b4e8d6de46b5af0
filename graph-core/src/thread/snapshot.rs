use serde::Serialize;

use crate::record::{Header, Loaded};
use crate::{CheckpointId, CheckpointSource, Interrupt, Text, WaitingJoin};

/// A checkpoint without its values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CheckpointInfo {
    /// Its id.
    pub id: CheckpointId,
    /// The checkpoint that it follows. Several with one parent are branches.
    pub parent: Option<CheckpointId>,
    /// Its parent's step plus one. A thread's first input is step -1.
    pub step: i64,
    /// What made it.
    pub source: CheckpointSource,
    /// The nodes of the last step that finished.
    pub ran: Vec<Text>,
    /// The node of each task of the step after it, in task order.
    pub next: Vec<Text>,
    /// The number of the run that saved it; `None` for an edit.
    pub run: Option<u64>,
    /// When it was saved, in milliseconds since 1970.
    pub time_ms: u64,
}

impl CheckpointInfo {
    pub(crate) fn new(id: CheckpointId, parent: Option<u64>, header: &Header) -> Self {
        Self {
            parent: parent.map(|seq| CheckpointId::new(&id.namespace, seq)),
            id,
            step: header.step,
            source: header.source,
            ran: header.ran.clone(),
            next: header.next.iter().map(|task| task.node.clone()).collect(),
            run: header.run,
            time_ms: header.time,
        }
    }
}

/// A graph at a checkpoint.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot<S> {
    /// Which checkpoint.
    pub checkpoint: CheckpointInfo,
    /// Every channel, private ones too.
    pub state: S,
    /// The node of each task that is still to run.
    pub next: Vec<Text>,
    /// The pending questions, at any depth, in task order.
    pub interrupts: Vec<Interrupt>,
    /// The tasks that failed when they last ran.
    pub failures: Vec<TaskFailure>,
    /// The joins that only some of their sources have reached.
    pub waiting_joins: Vec<WaitingJoin>,
}

/// A task that failed, and that a resume runs again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TaskFailure {
    /// Its node.
    pub node: Text,
    /// The message of its error.
    pub error: String,
}

impl Snapshot<()> {
    pub(super) fn of(loaded: &Loaded) -> Self {
        let tasks = || (0..).zip(&loaded.header.next).map(|(index, task)| (index, task.node.clone()));
        let failure = |(index, node)| {
            Some(TaskFailure { node, error: loaded.progress.tasks.get(&index)?.error.clone()? })
        };
        Self {
            checkpoint: loaded.info(),
            state: (),
            next: tasks()
                .filter(|(index, _)| !loaded.progress.is_finished(*index))
                .map(|(_, node)| node)
                .collect(),
            interrupts: loaded.progress.pending().cloned().collect(),
            failures: tasks().filter_map(failure).collect(),
            waiting_joins: loaded
                .header
                .joins
                .iter()
                .filter(|join| !join.missing.is_empty())
                .cloned()
                .collect(),
        }
    }

    pub(super) fn with<S>(self, state: S) -> Snapshot<S> {
        let Self { checkpoint, state: (), next, interrupts, failures, waiting_joins } = self;
        Snapshot { checkpoint, state, next, interrupts, failures, waiting_joins }
    }
}
