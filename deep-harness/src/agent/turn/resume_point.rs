//! Taking over a turn that another harness has begun.

use std::collections::BTreeMap;

use deep_models::Message;
use serde_json::{Value, json};

use super::graph::{BEGIN, REVIEW};
use super::review::{Batch, Cleared, DISPATCH, Dispatch, Held, QUESTION_SCOPE};
use super::tool_task::TOOL_NODE;
use crate::{ApprovalRequest, EditedAction, call_digest};

/// What a checkpoint must hold, besides the conversation, for an agent to go on in the middle of a turn. It is for
/// code that [imports threads](graph_core::housekeeping::foreign).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ResumePoint {
    /// A private channel of the agent's, and its value.
    pub channel: (String, Value),
    /// The tasks that run next: each one's node and payload.
    pub tasks: Vec<(&'static str, Option<Value>)>,
    /// What goes before the number in the key of such a task's question.
    pub question_scope: String,
}

impl ResumePoint {
    /// The model is to be asked.
    pub fn before_model() -> Self {
        Self::new(&Dispatch::default(), vec![(BEGIN, None)], String::new())
    }

    /// The calls of `reply` are to be reviewed. Those in `waiting` need a decision even if the agent has no rule for
    /// them, and the task's question is then that request.
    pub fn before_tools(reply: &Message, waiting: Option<ApprovalRequest>) -> Self {
        let held = waiting.map(|request| Box::new(Held { reply: reply.id().map(Into::into), request }));
        let dispatch = Dispatch { held, ..Dispatch::default() };
        Self::new(&dispatch, vec![(REVIEW, None)], format!("{QUESTION_SCOPE}calls:"))
    }

    /// The calls of `reply` are under way. Each task has the ids of its calls, and says whether they are approved, in
    /// which case no rule stops them. `edits` has, by their ids, what a person has put in the place of some calls.
    /// `None` if the reply lacks one of the calls.
    pub fn in_tools(
        reply: &Message,
        tasks: &[(Vec<&str>, bool)],
        edits: &BTreeMap<String, EditedAction>,
    ) -> Option<Self> {
        let mut batches: Vec<Batch> = Vec::new();
        for (ids, is_approved) in tasks {
            let cleared = ids.iter().map(|id| {
                let (place, call) =
                    reply.tool_calls().iter().enumerate().find(|(_, call)| call.id() == *id)?;
                let next = Cleared { call: place, edited: edits.get(*id).cloned(), approved: None };
                let approved =
                    (*is_approved || next.edited.is_some()).then(|| call_digest(&next.resolve(call)));
                Some(Cleared { approved, ..next })
            });
            batches.push(cleared.collect::<Option<_>>()?);
        }
        let tasks = batches.iter().map(|batch| (TOOL_NODE, Some(json!(batch)))).collect();
        Some(Self::new(&Dispatch::new(reply, batches), tasks, String::new()))
    }

    fn new(dispatch: &Dispatch, tasks: Vec<(&'static str, Option<Value>)>, question_scope: String) -> Self {
        let name = DISPATCH.spec().name().to_owned();
        Self { channel: (name, json!(dispatch)), tasks, question_scope }
    }
}
