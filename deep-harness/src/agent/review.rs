//! From a reply to tasks: approval, and the record of what was cleared to run.

use std::sync::Arc;
use std::time::Duration;

use deep_models::{Message, ToolCall};
use graph_core::event::Modes;
use graph_core::reducer::Last;
use graph_core::{Channel, Channels, Context, Interrupt, NodeError, NodeResult, Text, Update};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Parts;
use super::batches::group;
use super::pairing::Turn;
use crate::approval::{call_digest, review_for};
use crate::text::listed;
use crate::{ApprovalRequest, ApprovalResponse, Decision, EditedAction, MESSAGES, ToolError, ToolEvent};

/// The last calls that were cleared to run.
pub(super) const DISPATCH: Channel<Last<Dispatch>> = Channel::new("dispatch").private();

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Dispatch {
    /// The id of the message that made the calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Text>,
    /// That message's digest, since an edit keeps the id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    batches: Vec<Batch>,
}

/// The calls of one task, in call order.
pub(super) type Batch = Vec<Cleared>;

/// A call that may run. It refers to the reply, so its arguments are not stored again.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Cleared {
    /// Its place among the reply's calls.
    pub call: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited: Option<EditedAction>,
    /// The digest of what a person approved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<String>,
}

impl Cleared {
    /// The call as it is to run.
    pub(super) fn resolve(&self, original: &ToolCall) -> ToolCall {
        match &self.edited {
            Some(EditedAction { name, args }) => {
                original.clone().with_name(name).with_arguments(args.clone())
            }
            None => original.clone(),
        }
    }
}

impl Dispatch {
    /// Whether it was made for this reply as it now is. A fork or an update may have changed that since.
    pub(super) fn is_for(&self, reply: &Message) -> bool {
        self.reply.as_deref() == reply.id() && self.digest == Some(reply.digest())
    }

    pub(super) fn unanswered<'a>(&'a self, turn: &'a Turn<'_>) -> impl Iterator<Item = Batch> {
        let is_open = |cleared: &&Cleared| {
            turn.calls().get(cleared.call).is_some_and(|call| turn.result(call).is_none())
        };
        let batches = self.batches.iter().filter(|_| self.is_for(turn.reply));
        batches
            .map(move |batch| batch.iter().filter(is_open).cloned().collect::<Batch>())
            .filter(|batch| !batch.is_empty())
    }
}

pub(super) async fn review(
    parts: Arc<Parts>,
    state: Arc<Channels>,
    context: Context,
) -> NodeResult<Update<Channels>> {
    let Some(turn) = Turn::last(state.get(&MESSAGES)?).filter(|turn| !turn.calls().is_empty()) else {
        return Ok(Update::new());
    };
    let (mut open, mut request) = (Vec::new(), ApprovalRequest::default());
    for (index, call) in turn.calls().iter().enumerate().filter(|(_, call)| turn.result(call).is_none()) {
        let review = review_for(&parts.rules, call, &state, &context).await?;
        open.push((index, call, review.is_some()));
        if let Some((action, config)) = review {
            request.action_requests.push(action);
            request.review_configs.push(config);
        }
    }
    let mut decisions = ask(&parts, &request, &context)?.into_iter();

    let (mut cleared, mut answered) = (Vec::new(), Vec::new());
    for (index, call, asked) in open {
        let decision = if asked { decisions.next() } else { None };
        let edited = match decision {
            None | Some(Decision::Approve) => None,
            Some(Decision::Edit { edited_action }) => Some(edited_action),
            Some(Decision::Respond { message }) => {
                answered.push((call, Message::tool_result(call.id(), message).with_tool_name(call.name())));
                continue;
            }
            Some(Decision::Reject { message }) => {
                let reason = message.map(|reason| format!(" Their reason: {reason}")).unwrap_or_default();
                let error =
                    ToolError::new(format!("The user rejected this call, so it did not run.{reason}"));
                answered.push((call, parts.error_result(call, &error.with_code(ToolError::REJECTED))));
                continue;
            }
        };
        let mut next = Cleared { call: index, edited, approved: None };
        next.approved = asked.then(|| call_digest(&next.resolve(call)));
        cleared.push(next);
    }
    if context.is_streaming(Modes::CUSTOM) {
        for (call, result) in &answered {
            context.emit(ToolEvent::ended(call, result, Duration::ZERO)).await;
        }
    }
    let answered: Vec<_> = answered.into_iter().map(|(_, result)| result).collect();
    let dispatch = Dispatch {
        reply: turn.reply.id().map(Text::from),
        digest: Some(turn.reply.digest()),
        batches: group(&parts, turn.calls(), cleared),
    };
    let update = Update::new().write(&DISPATCH, dispatch);
    Ok(if answered.is_empty() { update } else { update.write(&MESSAGES, answered) })
}

/// The question is keyed by what it asks. If a hook or a rule comes out differently on the resume, it is a new
/// question, and a decision is never applied to a call that the person did not see.
fn ask(parts: &Parts, request: &ApprovalRequest, context: &Context) -> NodeResult<Vec<Decision>> {
    if request.action_requests.is_empty() {
        return Ok(Vec::new());
    }
    let calls = request
        .action_requests
        .iter()
        .map(|action| call_digest(&ToolCall::new("", &action.name, action.args.clone())));
    let key = xxhash_rust::xxh3::xxh3_64(calls.collect::<String>().as_bytes());
    let context = context.scoped(&format!("approval-{key:016x}"));
    Ok(context.interrupt_checked(request, |response| check(request, response, Some(parts)))?.decisions)
}

/// Refuses a bad decision before it is stored, for this agent or one nested in it.
pub(super) fn admit_answer(parts: &Parts, question: &Interrupt, answer: &Value) -> NodeResult<()> {
    let Some(request) = ApprovalRequest::of(question) else { return Ok(()) };
    let response = serde_path_to_error::deserialize(answer).map_err(|error| {
        let form = r#"{"decisions": [{"type": "approve"}]}"#;
        NodeError::msg(format!("the decisions are not valid ({error}); give them in the form {form}"))
    })?;
    check(&request, &response, question.source.is_root().then_some(parts))
}

/// Only the agent that asked knows which tools an edit may name.
fn check(request: &ApprovalRequest, response: &ApprovalResponse, asker: Option<&Parts>) -> NodeResult<()> {
    request.check(response).map_err(NodeError::msg)?;
    for decision in &response.decisions {
        if let (Decision::Edit { edited_action: EditedAction { name, .. } }, Some(parts)) = (decision, asker)
            && !parts.tools.contains_key(name)
        {
            return Err(NodeError::msg(format!(
                "an edit names the unknown tool `{name}`; the tools are {}",
                listed(parts.tools.keys())
            )));
        }
    }
    Ok(())
}
