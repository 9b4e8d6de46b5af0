//! The JSON bodies of entries. `docs/storage.md` describes them; a change here is a change of format.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::Deserializer;
use serde::{Deserialize, Serialize};

use super::journal::{self, Attempt, JournalEntry, TaskRecord};
use super::pack::Packer;
use super::questions::Questions;
use crate::codec::{Change, Json, StoredWrite, even_if_null, is_zero};
use crate::storage::{Entry, EntryKind};
use crate::{CheckpointId, Error, ErrorKind, Interrupt, InterruptId, Result, Text};

/// What made a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckpointSource {
    /// A run's input arrived. The values are those from before it.
    Input,
    /// A step finished.
    Loop,
    /// An edit stood in for a node.
    Update,
    /// An earlier checkpoint was copied, with or without edits, to go on from there.
    Fork,
}

impl fmt::Display for CheckpointSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Input => "input",
            Self::Loop => "loop",
            Self::Update => "update",
            Self::Fork => "fork",
        })
    }
}

/// A join that some of its sources have reached. If a run ends with one, a source was routed around.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WaitingJoin {
    /// The node that it leads to.
    pub target: Text,
    /// The sources that have run.
    pub arrived: Vec<Text>,
    /// The sources that it waits for.
    pub missing: Vec<Text>,
}

/// The call that a task ran a nested graph for. See [`Context::for_call`](crate::Context::for_call).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParentCall {
    /// The call's id.
    pub id: Text,
    /// The id of the list item that made the call, such as a model's reply. Calls of different items can share an id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<Text>,
}

impl WaitingJoin {
    /// A join that leads to `target`.
    pub fn new(target: Text, arrived: Vec<Text>, missing: Vec<Text>) -> Self {
        Self { target, arrived, missing }
    }
}

/// A checkpoint's body. Readers parse only the part that they need.
#[derive(Serialize)]
pub(crate) struct Checkpoint<'a> {
    #[serde(flatten)]
    pub delta: &'a Delta,
    #[serde(flatten)]
    pub header: &'a Header,
    /// What the tasks of the step before it recorded.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub journal: &'a [TaskRecord],
}

/// Where a checkpoint stands, and what runs next.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Header {
    #[serde(deserialize_with = "countable")]
    pub step: i64,
    pub source: CheckpointSource,
    /// `None` for an edit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<u64>,
    pub time: u64,
    /// How many parents lie between it and a snapshot; 0 if it is one.
    #[serde(deserialize_with = "countable")]
    pub depth: usize,
    /// The state version of its values. It changes only at a snapshot.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub version: u32,
    /// The nodes of the last step.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ran: Vec<Text>,
    /// One of them failed, and its error handler chose its route.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recovered: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<StoredTask>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub joins: Vec<WaitingJoin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<Text>,
    /// In a nested graph's first checkpoint: the journal entries and answers that its task had used by then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preceded_by: Vec<String>,
    /// Beside `preceded_by`: how many of the task's other graphs had ended. Format 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graphs_ended: Option<u32>,
    /// Beside `preceded_by`: the call that the graph runs for. Formats 1 to 4 lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Box<ParentCall>>,
    /// Goes into the idempotency keys of the step after it. A run that is lost unsaved leaves its entry numbers to
    /// the next, so each input and edit sets this anew: to its own number, or if it may be lost, to its digest.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub keys: u64,
}

/// A checkpoint's values, as changes to its parent's or whole.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Delta {
    /// The digest of the graph's shape: in each snapshot, and wherever it changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Text>,

    /// A snapshot: all values, `changes` included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<BTreeMap<Text, Json>>,
    /// Channels that the snapshot leaves out because the enclosing graph's checkpoint has their values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherits: Vec<Text>,
    /// Channels that the snapshot leaves out because the enclosing graph remembers them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recalls: Option<Box<Recalled>>,
    /// A subgraph's writes for its parent: this step's, or in a snapshot all so far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outbox: Vec<StoredWrite>,
    /// Last of these, so that a body which starts with it has none of the others, and a load need read no more.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
}

impl Delta {
    pub(super) fn is_empty(&self) -> bool {
        self.shape.is_none() && self.values.is_none() && self.outbox.is_empty() && self.changes.is_empty()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Recalled {
    /// The channel of the enclosing graph's checkpoint that has them.
    pub from: Text,
    pub channels: Vec<Text>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredTask {
    pub node: Text,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub payload: Option<Json>,
    /// The state version of its payload.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub version: u32,
}

/// Refuses a number that no thread reaches, so that counting on from a stored one cannot overflow.
fn countable<'de, D: Deserializer<'de>, N: TryFrom<i64>>(deserializer: D) -> Result<N, D::Error> {
    let number = i64::deserialize(deserializer)?;
    let countable = N::try_from(number).ok().filter(|_| number.unsigned_abs() < 1 << 53);
    countable.ok_or_else(|| serde::de::Error::custom(format_args!("the count {number} is out of range")))
}

/// Progress in an unfinished step.
#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    /// The entry that opened the step.
    pub round: u64,
    /// `None` for an edit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<u64>,
    pub event: NoteEvent,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NoteEvent {
    /// A task's result: it does not run again.
    Finished {
        task: u32,
        writes: Vec<StoredWrite>,
        /// The targets of its command and its branches.
        routes: Vec<StoredTask>,
        /// All of it, what earlier notes had included.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        journal: Vec<JournalEntry>,
        /// A fork brought it from another step.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        copied: bool,
    },
    /// A task paused or failed. `asked` is all that it now waits for, at any depth.
    Stopped {
        task: u32,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        asked: Vec<Interrupt>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        journal: Vec<JournalEntry>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        attempt: Option<Attempt>,
        /// When it stopped, which can be long before its run did. Formats 1 to 4 lack it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        time: Option<u64>,
    },
    Once {
        task: u32,
        entry: JournalEntry,
    },
    /// Writes that count only if new input abandons the task. A task that starts again gives its parts again.
    Partial {
        task: u32,
        part: u32,
        writes: Vec<StoredWrite>,
    },
    /// Answers for any depth. Only the root graph has these.
    Answers(BTreeMap<InterruptId, Json>),
    /// The questions and answers that came with a step from another checkpoint. Only the root graph has these.
    Carried(Questions),
    /// The step starts over, in a round that this note opens.
    Restart,
}

impl Checkpoint<'_> {
    pub(crate) fn to_entry(&self, seq: u64, parent: Option<u64>) -> Result<Entry> {
        entry(seq, EntryKind::Checkpoint { parent }, self)
    }
}

impl Note {
    pub(crate) fn to_entry(&self, seq: u64) -> Result<Entry> {
        match &self.event {
            NoteEvent::Finished { task, writes, routes, journal, copied } if !journal.is_empty() => {
                let mut journal = journal.clone();
                journal::pack(&mut journal, &mut Packer::new(writes.iter().map(|write| &write.value)));
                let (task, writes, routes, copied) = (*task, writes.clone(), routes.clone(), *copied);
                let event = NoteEvent::Finished { task, writes, routes, journal, copied };
                entry(seq, EntryKind::Note, &Self { round: self.round, run: self.run, event })
            }
            _ => entry(seq, EntryKind::Note, self),
        }
    }

    /// A note of the step after `id`.
    pub(crate) fn read(id: &CheckpointId, entry: &Entry) -> Result<Self> {
        let mut note: Self = parse(id, entry)?;
        if let NoteEvent::Finished { writes, journal, .. } = &mut note.event {
            let packer = Packer::new(writes.iter().map(|write| &write.value));
            journal::unpack(journal, &packer).ok_or_else(|| journal::misfit(id, entry))?;
        }
        Ok(note)
    }
}

fn entry(seq: u64, kind: EntryKind, body: &impl Serialize) -> Result<Entry> {
    if seq > Entry::MAX_SEQ {
        let full = format!("the thread is full at {seq} entries; fork it to a new thread and go on there");
        return Err(Error::new(ErrorKind::Storage, full));
    }
    let mut body = serde_json::to_string(body).map_err(unwritable)?;
    // Thousands of these can wait for the writer at once.
    body.shrink_to_fit();
    Ok(Entry::new(seq, kind, body))
}

pub(super) fn unwritable(error: serde_json::Error) -> Error {
    Error::new(ErrorKind::Encode, error.to_string())
}

pub(super) fn parse<'a, T: Deserialize<'a>>(id: &CheckpointId, entry: &'a Entry) -> Result<T> {
    serde_json::from_str(&entry.body)
        .map_err(|error| damaged(&CheckpointId::new(&id.namespace, entry.seq), error))
}

pub(crate) fn damaged(id: &CheckpointId, why: impl fmt::Display) -> Error {
    let remedy = "go on from an earlier checkpoint, or restore the database from a copy";
    Error::new(ErrorKind::Damaged, format!("the stored entry {id} is damaged ({why}); {remedy}"))
}
