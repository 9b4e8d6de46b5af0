use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::waits::Wake;
use crate::clock::now_ms;
use crate::{CheckpointId, InterruptId, ThreadId, Usage};

/// A thread's labels, which are the user's own.
pub type Metadata = BTreeMap<String, serde_json::Value>;

/// Where a run, or a thread's newest run, stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The thread was created, and has no checkpoint yet.
    Empty,
    /// A writer is at work.
    Running,
    /// It waits at a question, a breakpoint or an edit.
    Paused,
    /// It waits for a time or a signal, and for no answer.
    Waiting,
    /// Nothing is left to run.
    Done,
    /// It stopped on an error, and can be resumed.
    Failed,
    /// It was cancelled or drained, and can be resumed.
    Cancelled,
    /// Its process died or its future was dropped; it can be resumed. This is how `Running` reads once the
    /// writer is gone.
    Abandoned,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Empty => "empty",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Waiting => "waiting",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Abandoned => "abandoned",
        })
    }
}

/// What is known of a thread apart from its checkpoints. Its serde form is its stored form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ThreadRecord {
    /// Its id.
    pub id: ThreadId,
    /// The name of the graph that last wrote it.
    pub graph: String,
    /// Where it stands.
    pub status: Status,
    /// How many runs it has had, those that were rolled back included.
    pub runs: u64,
    /// When it was made, in milliseconds since 1970.
    pub created_ms: u64,
    /// A random part of its idempotency keys, since its id and time may be those of a thread in another database.
    /// It is 0 in a thread from before format 4.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub salt: u64,
    /// When a run last started or ended, or it was last edited.
    pub updated_ms: u64,
    /// The user's own labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: Metadata,
    /// The thread and checkpoint that it was forked from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<(ThreadId, CheckpointId)>,
    /// Names that stand for checkpoints.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bookmarks: BTreeMap<String, CheckpointId>,
    /// In a copy, or an import under a new id: the id that its history was begun under. The ids of list items
    /// go on deriving from that, so that the history replays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_id: Option<ThreadId>,
    /// Whether pruning has left gaps in its history.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pruned: bool,
    /// Rises with each prune and rollback, so that a long read can tell that it overlapped with one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub revision: u64,
    /// Names the state that its last run left in memory. Any other writer clears it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) kept_key: u64,
    /// What wakes it, if it waits for a time or a signal or has a question with a deadline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake: Option<Box<Wake>>,
    /// Where it came from, if another engine began it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<Box<Imported>>,
}

/// What a later [import](crate::Archive::begin_import) needs to know of an earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// Tells the original from other threads with its id.
    pub origin: String,
    /// The version of the original.
    pub version: String,
    /// The thread's [`updated_ms`](ThreadRecord::updated_ms) when the import ended; `None` until then.
    pub updated_ms: Option<u64>,
}

impl ThreadRecord {
    /// The key in a thread's metadata that marks it as a what-if fork. Its own forks inherit the mark.
    pub const WHAT_IF: &str = "deepgraph_what_if";

    /// The key in a thread's metadata that has its [owner](Self::owner). Forks, copies and exports keep it.
    pub const OWNER: &str = "deepgraph_owner";

    /// The id of the user whom it belongs to. A server shows it to no other, and its runs see only that user's
    /// [part of the store](crate::store::UserStore).
    pub fn owner(&self) -> Option<&str> {
        self.metadata.get(Self::OWNER)?.as_str()
    }

    /// Whether it is a what-if fork, which only a run [`as_what_if`](crate::Run::as_what_if) may carry on.
    pub fn is_what_if(&self) -> bool {
        self.metadata.contains_key(Self::WHAT_IF)
    }

    /// The record of a thread that is made now.
    pub fn new(id: impl Into<ThreadId>, graph: impl Into<String>) -> Self {
        let now = now_ms();
        Self {
            id: id.into(),
            graph: graph.into(),
            status: Status::Paused,
            runs: 0,
            created_ms: now,
            salt: Self::new_salt(),
            updated_ms: now,
            metadata: BTreeMap::new(),
            forked_from: None,
            bookmarks: BTreeMap::new(),
            first_id: None,
            pruned: false,
            revision: 0,
            kept_key: 0,
            wake: None,
            imported: None,
        }
    }

    /// Whether its import is under way or was cut off, so that its newest checkpoints are missing.
    pub(crate) fn is_half_imported(&self) -> bool {
        self.imported.as_ref().is_some_and(|imported| imported.updated_ms.is_none())
    }

    /// Small enough for a JSON reader that has only floats.
    pub(crate) fn new_salt() -> u64 {
        uuid::Uuid::now_v7().as_u64_pair().1 & ((1 << 53) - 1)
    }

    /// Sets these keys of its metadata, and counts that as an edit.
    pub fn label(&mut self, metadata: Metadata) {
        self.metadata.extend(metadata);
        self.updated_ms = self.updated_ms.max(now_ms());
    }

    /// What a commit of this record leaves in the place of `stored`.
    #[must_use]
    pub fn replacing(mut self, stored: Option<Self>) -> Self {
        let mut metadata = stored.map(|stored| stored.metadata).unwrap_or_default();
        metadata.append(&mut self.metadata);
        Self { metadata, ..self }
    }

    /// What the ids of its list items derive from.
    pub(crate) fn seed(&self) -> &ThreadId {
        self.first_id.as_ref().unwrap_or(&self.id)
    }
}

/// What a run was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStart {
    /// New input, which this checkpoint holds as it was given.
    Input(CheckpointId),
    /// No input, and the answers to these questions, if any.
    Resume(Vec<InterruptId>),
    /// This checkpoint, to run again.
    Rerun(CheckpointId),
}

/// One run of a thread. Its serde form is its stored form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunRecord {
    /// Its number in the thread, from 1.
    pub number: u64,
    /// The caller's own [`id`](crate::Run::id) for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// What it was given.
    pub start: RunStart,
    /// Where it stands.
    pub status: Status,
    /// When it started, in milliseconds since 1970.
    pub started_ms: u64,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_ms: Option<u64>,
    /// How long it has worked, in milliseconds. After a crash, that is up to when its usage was last saved.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub working_ms: u64,
    /// What it has spent, nested graphs included.
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What was to wake the thread when it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake: Option<Box<Wake>>,
}

impl RunRecord {
    /// The record of a run that starts now.
    pub fn new(number: u64, start: RunStart) -> Self {
        let (status, usage) = (Status::Running, Usage::default());
        Self {
            number,
            id: None,
            start,
            status,
            started_ms: now_ms(),
            ended_ms: None,
            working_ms: 0,
            usage,
            error: None,
            wake: None,
        }
    }
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}
