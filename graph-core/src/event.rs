//! What a run reports while it goes. See [`Run::stream`](crate::Run::stream).

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::codec::{self, Json};
use crate::state::{Schema, StateRef, Writes};
use crate::{Channel, CheckpointInfo, Namespace, Reducer, Result, State, TaskId, Text};

/// The kinds of event that a stream carries. Join them with `|`; an event of another kind is never built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes(u8);

impl Modes {
    /// [`EventKind::Values`].
    pub const VALUES: Self = Self(1);
    /// [`EventKind::Update`].
    pub const UPDATES: Self = Self(1 << 1);
    /// [`EventKind::TaskStarted`] and [`EventKind::TaskEnded`].
    pub const TASKS: Self = Self(1 << 2);
    /// [`EventKind::Checkpoint`].
    pub const CHECKPOINTS: Self = Self(1 << 3);
    /// [`EventKind::Token`].
    pub const TOKENS: Self = Self(1 << 4);
    /// [`EventKind::Custom`].
    pub const CUSTOM: Self = Self(1 << 5);
    /// Every kind.
    pub const ALL: Self = Self(u8::MAX);

    /// Whether it has any of the modes in `other`.
    #[inline]
    pub const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl std::ops::BitOr for Modes {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Something that happened in a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// The graph that it happened in: the root, or a nested one whose names [`Namespace::path`] gives.
    pub source: Namespace,
    /// What happened.
    pub kind: EventKind,
}

/// What happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EventKind {
    /// The state after a step that wrote to it, and at the start of a resumed run.
    Values(Values),
    /// What a task wrote, once that is saved.
    Update(TaskInfo, Written),
    /// A task is about to run.
    TaskStarted(TaskInfo),
    /// A task finished, paused or failed.
    TaskEnded(TaskInfo, TaskEnd),
    /// A checkpoint was saved.
    Checkpoint(CheckpointInfo),
    /// A piece of text that a task is producing.
    Token(TaskInfo, Token),
    /// What a task gave to [`Context::emit`](crate::Context::emit).
    Custom(TaskInfo, Custom),
}

/// The task that an event is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TaskInfo {
    /// Its id.
    pub id: TaskId,
    /// Its node.
    pub node: Text,
    /// Its step: that of the checkpoint which the step will save.
    pub step: i64,
}

/// How a task ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskEnd {
    /// It has a result.
    Finished,
    /// It waits for an answer, or at a breakpoint inside it.
    Paused,
    /// It failed, with this message.
    Failed(String),
}

/// A piece of streamed text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Token {
    /// Part of an answer.
    Text(String),
    /// Part of the reasoning before an answer.
    Reasoning(String),
}

/// A graph's state. Nested graphs have states of their own types, so the reader names the type.
#[derive(Clone)]
pub struct Values {
    pub(crate) state: StateRef,
    pub(crate) schema: Arc<Schema>,
}

impl Values {
    /// The state, if it is an `S`.
    pub fn get<S: State>(&self) -> Option<&S> {
        (&*self.state as &dyn Any).downcast_ref()
    }

    /// The output channels as a JSON object.
    pub fn to_json(&self) -> Result<Value> {
        self.schema.output_json(&*self.state)
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug_json(self.to_json(), f)
    }
}

/// A task's writes, as it gave them to the reducers.
#[derive(Clone)]
pub struct Written {
    pub(crate) writes: Writes,
    pub(crate) schema: Arc<Schema>,
}

impl Written {
    /// What it wrote to a channel, overwrites aside.
    pub fn get<R: Reducer>(&self, channel: &Channel<R>) -> Option<&R::Write> {
        self.writes.last_to(channel.name())?.as_any().downcast_ref()
    }

    /// Its writes to output channels as a JSON object. An overwrite is `{"__overwrite__": value}`, and several
    /// writes that their reducer could not join are `{"__writes__": [..]}`.
    pub fn to_json(&self) -> Result<Value> {
        let mut object = serde_json::Map::new();
        for spec in self.schema.channels.iter().filter(|spec| spec.options.output) {
            let mut given = Vec::new();
            for write in self.writes.0.iter().filter(|write| write.name == spec.name) {
                let value: Value = codec::decode(&write.encode()?)?;
                given.push(if write.overwrite {
                    serde_json::json!({ "__overwrite__": value })
                } else {
                    value
                });
            }
            let value =
                if given.len() > 1 { Some(serde_json::json!({ "__writes__": given })) } else { given.pop() };
            object.extend(value.map(|value| (spec.name.to_string(), value)));
        }
        Ok(object.into())
    }
}

impl fmt::Debug for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug_json(self.to_json(), f)
    }
}

/// A value that a task emitted.
#[derive(Clone)]
pub struct Custom(Arc<dyn Emitted>);

trait Emitted: Any + Send + Sync {
    fn encode(&self) -> Result<Json>;
}

impl<T: Serialize + Any + Send + Sync> Emitted for T {
    fn encode(&self) -> Result<Json> {
        codec::encode_one_way(self)
    }
}

impl Custom {
    pub(crate) fn new(value: impl Serialize + Any + Send + Sync) -> Self {
        Self(Arc::new(value))
    }

    /// The value, if it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// The value as JSON.
    pub fn to_json(&self) -> Result<Value> {
        codec::decode(&Emitted::encode(&*self.0)?)
    }
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug_json(self.to_json(), f)
    }
}

fn debug_json(json: Result<Value>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match json {
        Ok(json) => write!(f, "{json}"),
        Err(error) => write!(f, "<{error}>"),
    }
}
