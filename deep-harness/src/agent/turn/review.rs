//! From a reply to tasks: approval, and the record of what was cleared to run.

use std::sync::Arc;
use std::time::Duration;

use deep_models::{Instead, Message, ToolCall};
use graph_core::event::Modes;
use graph_core::reducer::Last;
use graph_core::{
    Channel, Channels, Context, Error, ErrorKind, Interrupt, NodeError, NodeResult, Text, Update,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::batches::group;
use super::edits;
use super::handoff::refuse_extra;
use super::pairing::Turn;
use crate::agent::approval::{Review, call_digest, review_for};
use crate::agent::stack::Parts;
use crate::agent::tool::with_numbers_unquoted;
use crate::text::listed;
use crate::{
    ActionRequest, ApprovalRequest, ApprovalResponse, Decision, EditedAction, MESSAGES, ToolError, ToolEvent,
};

/// How the key of an approval's question starts.
pub(super) const QUESTION_SCOPE: &str = "approval-";

/// The last calls that were cleared to run.
pub(super) const DISPATCH: Channel<Last<Dispatch>> = Channel::new("dispatch").private();

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Dispatch {
    /// The id of the message that made the calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Text>,
    /// That message's digest, since an edit keeps the id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub batches: Vec<Batch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<Box<Held>>,
}

/// Calls that waited for a decision when the thread was imported. They go on waiting, whatever the rules are here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Held {
    /// The id of the message that made the calls.
    pub reply: Option<Text>,
    pub request: ApprovalRequest,
}

/// The calls of one task, in call order.
pub(super) type Batch = Vec<Cleared>;

/// A call that may run. It refers to the reply, so its arguments are not stored again.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    pub(super) fn new(reply: &Message, batches: Vec<Batch>) -> Self {
        Self { reply: reply.id().map(Text::from), digest: Some(reply.digest()), batches, held: None }
    }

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
    let (mut waiting, mut cleared, mut answered) = (Vec::new(), Vec::new(), Vec::new());
    for (index, call) in turn.calls().iter().enumerate().filter(|(_, call)| turn.result(call).is_none()) {
        let next = Cleared { call: index, edited: None, approved: None };
        let by_rule = review_for(&parts.rules, call, &state, &context).await?;
        let held =
            state.get(&DISPATCH)?.held.as_ref().filter(|held| held.reply.as_deref() == turn.reply.id());
        let review = match held {
            Some(held) => Review::as_asked(&held.request, call, by_rule),
            None => by_rule,
        };
        match review {
            Some(review) => waiting.push((call, next, review)),
            None => cleared.push(next),
        }
    }
    let (mut counted, mut counts) = (state.clone(), Update::new());
    // An edit can bring a call under a rule that nobody was asked about. It then waits again.
    while !waiting.is_empty() {
        let decisions = ask(&parts, waiting.iter().map(|(.., review)| review), &context)?;
        for ((call, mut next, review), decision) in std::mem::take(&mut waiting).into_iter().zip(decisions) {
            match decision {
                Decision::Approve => {}
                Decision::Edit { edited_action } => {
                    next.edited = Some(parts.unquoted(edited_action));
                    let edited = next.resolve(call);
                    let change = (review.action.name.as_str(), &edited);
                    match Box::pin(edits::judge(&parts, change, &counted, &context)).await? {
                        Ok(mut update) => {
                            counted = context.preview(counted, &mut update)?;
                            counts = counts.and(update);
                        }
                        Err(result) => {
                            let (name, args) =
                                (edited.name().to_owned(), edited.sendable_arguments().clone());
                            answered.push((call, result.with_instead(Instead::Edited { name, args })));
                            continue;
                        }
                    }
                    let again = review_for(&parts.rules, &edited, &state, &context).await?;
                    if let Some(again) = again.filter(|again| !review.covers(again)) {
                        waiting.push((call, next, again));
                        continue;
                    }
                }
                Decision::Respond { message } => {
                    let result = Message::tool_result(call.id(), message).with_tool_name(call.name());
                    answered.push((call, result.with_instead(Instead::Answered)));
                    continue;
                }
                Decision::Reject { message } => {
                    answered.push((call, parts.error_result(call, &ToolError::rejected(message.as_deref()))));
                    continue;
                }
            }
            next.approved = Some(call_digest(&next.resolve(call)));
            cleared.push(next);
        }
    }
    cleared.sort_by_key(|next| next.call);
    answered.extend(refuse_extra(&parts, turn.calls(), &mut cleared));
    if context.is_streaming(Modes::CUSTOM) {
        for (call, result) in &answered {
            context.emit(ToolEvent::ended(call, result, Duration::ZERO)).await;
        }
    }
    let answered: Vec<_> = answered.into_iter().map(|(_, result)| result).collect();
    let dispatch = Dispatch::new(turn.reply, group(&parts, turn.calls(), cleared));
    let update = counts.write(&DISPATCH, dispatch);
    Ok(if answered.is_empty() { update } else { update.write(&MESSAGES, answered) })
}

/// If a hook or a rule comes out differently on the resume, the question has changed and the engine asks it again,
/// so a decision is never applied to a call that the person did not see.
fn ask<'a>(
    parts: &Parts,
    reviews: impl Iterator<Item = &'a Review>,
    context: &Context,
) -> NodeResult<Vec<Decision>> {
    let (action_requests, review_configs) =
        reviews.map(|review| (review.action.clone(), review.config.clone())).unzip();
    let request = ApprovalRequest { action_requests, review_configs };
    let calls = request
        .action_requests
        .iter()
        .map(|action| call_digest(&ToolCall::new("", &action.name, action.args.clone())));
    let key = xxhash_rust::xxh3::xxh3_64(calls.collect::<String>().as_bytes());
    // A replay's tools may be stand-ins, and its answers were accepted when they were given.
    let asker = (!context.is_replaying()).then_some(parts);
    // Format 1 keyed the question by its calls.
    let keyed = context.scoped(&format!("{QUESTION_SCOPE}{key:016x}"));
    let context =
        if keyed.was_asked_before() { keyed } else { context.scoped(&format!("{QUESTION_SCOPE}calls")) };
    Ok(context.interrupt_checked(&request, |response| check(&request, response, asker))?.decisions)
}

/// Refuses a bad decision before it is stored, for this agent or one nested in it.
pub(super) fn admit_answer(parts: &Parts, question: &Interrupt, answer: &Value) -> NodeResult<()> {
    let Some(request) = ApprovalRequest::of(question) else { return Ok(()) };
    let is_own = question.source.is_root() && question.id.as_str().contains(&format!("#{QUESTION_SCOPE}"));
    let is_gone =
        |name: &&str| parts.tool(name).is_none() && parts.rules.iter().all(|rule| !rule.is_for(name));
    let mut names = request.action_requests.iter().map(|action| action.name.as_str());
    if let Some(name) = names.find(is_gone).filter(|_| is_own) {
        let remedy = "answer with an agent that has it, or send a new message to drop the call";
        let why = format!("a call of `{name}` waits for approval, but the agent has no such tool; {remedy}");
        return Err(Error::new(ErrorKind::Incompatible, why).into());
    }
    let response = serde_path_to_error::deserialize(answer).map_err(|error| {
        let form = r#"{"decisions": [{"type": "approve"}]}"#;
        NodeError::msg(format!("the decisions are not valid ({error}); give them in the form {form}"))
    })?;
    check(&request, &response, is_own.then_some(parts))
}

/// Only the agent that asked knows which tools an edit may name, and what they take.
fn check(request: &ApprovalRequest, response: &ApprovalResponse, asker: Option<&Parts>) -> NodeResult<()> {
    request.check(response).map_err(NodeError::msg)?;
    for (asked, decision) in request.action_requests.iter().zip(&response.decisions) {
        if let (Decision::Edit { edited_action }, Some(parts)) = (decision, asker) {
            parts.check_edit(asked, edited_action).map_err(NodeError::msg)?;
        }
    }
    Ok(())
}

impl Parts {
    fn check_edit(&self, asked: &ActionRequest, edit: &EditedAction) -> Result<(), String> {
        let EditedAction { name, args } = self.unquoted(edit.clone());
        let tool = self.tool(&name).ok_or_else(|| {
            format!("an edit names the unknown tool `{name}`; the tools are {}", listed(self.tools.keys()))
        })?;
        let too_deep = || ToolCall::new("", &name, args.clone()).arguments().err().map(ToString::to_string);
        match too_deep().or_else(|| tool.misfit(&args, (asked.name == name).then_some(&asked.args))) {
            Some(why) => Err(format!("the edit does not fit `{name}`: {why}")),
            None => Ok(()),
        }
    }

    fn unquoted(&self, edit: EditedAction) -> EditedAction {
        let call = ToolCall::new("", &edit.name, edit.args.clone());
        match self.tool(&edit.name).and_then(|tool| with_numbers_unquoted(&call, tool.spec())) {
            Some(call) => EditedAction { args: call.sendable_arguments().clone(), ..edit },
            None => edit,
        }
    }
}
