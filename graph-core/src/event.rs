//! What a run reports while it goes. See [`Run::stream`](crate::Run::stream).

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use crate::codec::{self, Json};
use crate::state::{Schema, StateRef, Writes};
use crate::{Channel, CheckpointInfo, Namespace, Reducer, Result, State, TaskId, Text};

/// The kinds of event that a stream carries. Join them with `|`, or start from the default, which is none.
/// An event of another kind is never built.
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
    pub(crate) const fn intersects(self, other: Self) -> bool {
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

impl std::ops::BitOrAssign for Modes {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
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
    /// For a token, the id of the list item that it is [a piece of](crate::Context::emit_token_of).
    pub item: Option<Text>,
    /// For the checkpoint of an input that follows others, if [`Modes::VALUES`] is on: the state before that input.
    pub state: Option<Values>,
}

impl Event {
    /// It as `{"source", "type", "task", "item", "data"}`, without the keys that do not apply.
    pub fn to_json(&self) -> Result<Value> {
        let (name, task, data) = match &self.kind {
            EventKind::Values(values) => ("values", None, Some(values.to_json()?)),
            EventKind::Update(task, written) => ("update", Some(task), Some(written.to_json()?)),
            EventKind::TaskStarted(task) => ("task_started", Some(task), None),
            EventKind::TaskEnded(task, end) => ("task_ended", Some(task), Some(json!(end))),
            EventKind::Checkpoint(checkpoint) => ("checkpoint", None, Some(json!(checkpoint))),
            EventKind::Token(task, token) => ("token", Some(task), Some(json!(token))),
            EventKind::Custom(task, custom) => ("custom", Some(task), Some(custom.to_json()?)),
        };
        let keys = [
            ("source", Some(json!(self.source))),
            ("type", Some(name.into())),
            ("task", task.map(|task| json!(task))),
            ("item", self.item.as_deref().map(Value::from)),
            ("data", data),
        ];
        Ok(keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }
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
    /// That node's [name on the wire](crate::Node::wire_name), if it has one.
    #[serde(skip)]
    pub wire_name: Option<&'static str>,
    /// Its step: that of the checkpoint which the step will save.
    pub step: i64,
}

/// How a task ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Token {
    /// Part of an answer.
    Text(String),
    /// Part of the reasoning before an answer.
    Reasoning(String),
    /// Part of a call that the answer asks for. The texts of the pieces with one index add up to the call's.
    #[non_exhaustive]
    Call {
        /// The call's position in the answer.
        index: usize,
        /// More of its id.
        id: String,
        /// More of the name of what it calls.
        name: String,
        /// More of its arguments' JSON text.
        arguments: String,
    },
}

impl Token {
    /// A [piece of the call](Token::Call) at `index`.
    pub fn call(
        index: usize,
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self::Call { index, id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

/// A graph's state. Nested graphs have states of their own types, so the reader names the type.
#[derive(Clone)]
pub struct Values {
    pub(crate) state: StateRef,
    pub(crate) schema: Arc<Schema>,
}

impl Values {
    pub(crate) fn of(state: StateRef, schema: &Arc<Schema>) -> Result<Self> {
        Ok(Self { state, schema: schema.clone() })
    }

    /// The state, if it is an `S`.
    pub fn get<S: State>(&self) -> Option<&S> {
        (&*self.state as &dyn Any).downcast_ref()
    }

    /// The output channels as a JSON object, in their [wire form](crate::wire).
    pub fn to_json(&self) -> Result<Value> {
        self.schema.state_to_json(&*self.state, |spec| spec.options.output)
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

    /// Its writes to output channels as a JSON object, in their [wire form](crate::wire).
    pub fn to_json(&self) -> Result<Value> {
        self.schema.writes_to_json(&self.writes)
    }

    /// The entries of its writes to the output lists with this [kind tag](Channel::kind), in their wire form.
    pub fn items(&self, kind: &str) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        for write in &self.writes.0 {
            let (_, spec) = self.schema.require(&write.name)?;
            if spec.options.output
                && spec.options.kind == Some(kind)
                && let Value::Array(entries) = spec.show(write.given.as_any(), write.overwrite)?
            {
                items.extend(entries);
            }
        }
        Ok(items)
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
