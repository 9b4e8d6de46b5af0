//! The JSON that LangGraph's clients send and expect.

mod checkpoint;
mod select;
mod state;
mod thread;

use std::io;

use axum::body::Bytes;
use graph_core::{Interrupt, ThreadId, Wait};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

pub(crate) use self::checkpoint::{Checkpoint, CheckpointRef};
pub(crate) use self::select::{check_fields, select, select_with_state};
pub(crate) use self::state::{ThreadState, checkpoint_metadata};
pub(crate) use self::thread::{Thread, ThreadStatus};
use crate::reply::{Refusal, Reply};
use crate::types::{Ending, Failure, StateJson, TextBuffer, time};
use crate::weight;

pub(crate) const INTERRUPT: &str = "__interrupt__";
const WAITS: &str = "__waits__";

/// A thread that exists may have any id, since the library and the command line allow any.
pub(crate) fn check_new_id(thread: &ThreadId) -> Reply<()> {
    let is_uuid = thread.as_str().parse::<Uuid>().is_ok() && !thread.as_str().contains(['{', ':']);
    is_uuid.then_some(()).ok_or_else(|| Refusal::invalid(format!("the thread id `{thread}` is not a UUID")))
}

pub(crate) fn unknown_thread(thread: &ThreadId) -> Refusal {
    check_new_id(thread).err().unwrap_or_else(|| Refusal::not_found(format!("there is no thread `{thread}`")))
}

/// A pending question.
#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "Interrupt")]
pub(crate) struct Question {
    id: String,
    value: Value,
    /// The JSON Schema that its answer must fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    response_schema: Option<Value>,
    /// Why it is asked again, if it has changed since it was last asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    changed: Option<String>,
    /// When it gets its default answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<String>,
    /// The answer that it gets then.
    #[serde(skip_serializing_if = "Option::is_none")]
    default_answer: Option<Value>,
}

pub(crate) fn questions(asked: &[Interrupt]) -> Vec<Question> {
    let question = |asked: &Interrupt| Question {
        id: asked.id.to_string(),
        value: asked.question().unwrap_or_default(),
        response_schema: asked.schema(),
        changed: asked.changed.as_deref().map(str::to_owned),
        deadline: asked.deadline_ms.map(time),
        default_answer: asked.default_answer().unwrap_or_default(),
    };
    asked.iter().map(question).collect()
}

/// A time or a signal that a node waits for. With both, it waits for whichever is first.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Wait")]
pub(crate) struct Awaited {
    node: String,
    /// The names of the subgraphs or sub-agents that the node is in.
    path: Vec<String>,
    until: Option<String>,
    signal: Option<String>,
    /// Why the last signal of that name was set aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    refused: Option<String>,
}

pub(crate) fn waits(waits: &[Wait]) -> Vec<Awaited> {
    let awaited = |wait: &Wait| Awaited {
        node: wait.node.to_string(),
        path: wait.source.path().iter().map(ToString::to_string).collect(),
        until: wait.until_ms.map(time),
        signal: wait.signal.as_deref().map(str::to_owned),
        refused: wait.refused.as_deref().map(str::to_owned),
    };
    waits.iter().map(awaited).collect()
}

/// What a wait gives for a run that succeeded.
pub(crate) fn result(state: &StateJson, asked: &[Interrupt], awaited: &[Wait]) -> graph_core::Result<Bytes> {
    let (mut more, mut text) = (Map::new(), TextBuffer::default());
    if !awaited.is_empty() {
        more.insert(WAITS.into(), json!(waits(awaited)));
    }
    if !asked.is_empty() {
        more.insert(INTERRUPT.into(), json!(questions(asked)));
    }
    state.write(&mut text, &|_| true, &more)?;
    Ok(text.into())
}

/// What a wait gives for a run that failed.
pub(crate) fn failed(failure: &Failure) -> Bytes {
    json!({ "__error__": failure }).to_string().into()
}

/// What a wait gives; `None` for a cancelled run, which has no result of its own.
pub(crate) fn result_of(ending: &Ending) -> Option<Bytes> {
    let succeeded = || {
        let result = result(ending.state()?, &ending.interrupts, &ending.waits);
        Some(result.unwrap_or_else(|error| failed(&(&error).into())))
    };
    ending.run.error.as_ref().map(failed).or_else(succeeded)
}

/// The error that ends a body without its last chunk. Clients then reconnect, and do not take it for complete.
pub(crate) async fn break_connection() -> io::Error {
    // What was written before, the headers too, is flushed only once the body has to be waited for.
    tokio::task::yield_now().await;
    io::Error::other("the server is stopping")
}

impl Ending {
    /// What a join gives once its thread is gone.
    pub(crate) fn result(&self) -> Bytes {
        result_of(self).unwrap_or_else(|| "{}".into())
    }

    /// Worked out only for a run that has followers, and once for them all.
    pub(crate) fn weight(&self) -> usize {
        *self.weight.get_or_init(|| {
            let rest = json!([self.run.error, questions(&self.interrupts), waits(&self.waits)]);
            let state = self.state().map_or(0, StateJson::weight);
            weight::of_fields(&self.run.metadata) + weight::of_value(&rest) + state
        })
    }
}
