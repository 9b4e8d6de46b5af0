//! Letting a model approve the calls that are plainly safe, so that a person is asked only about the rest.
//!
//! The hook gets the verdicts, and approval rules read them. So a call without a verdict of its own waits for a person,
//! whatever kept it from having one, and the agent's last check refuses a call that was changed after its review.

mod case;
mod mounted;
mod reviewer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use deep_models::{ChatModel, Message, Role, ToolCall};
use futures::{FutureExt, StreamExt, TryStreamExt};
use graph_core::reducer::KeepLast;
use graph_core::{Channel, ChannelSpec, Channels, Context, NodeResult};
use serde::{Deserialize, Serialize};

use self::case::USER_MESSAGES;
use self::reviewer::{Finding, Reviewer, Verdict};
use super::{AgentTools, EditJudge, Flow, Setup};
use crate::text::name_matches;
use crate::{ApprovalRule, MESSAGES, Middleware, call_digest};

const NAME: &str = "auto_approval";
const REVIEWS_AT_ONCE: usize = 8;

const VERDICTS: Channel<KeepLast<Verdicts>> = Channel::new("verdicts").private();

/// Those for the last reply that needed any.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Verdicts {
    /// The reply's id and digest.
    reply: (Option<String>, u64),
    by_call: BTreeMap<String, Verdict>,
}

/// Has a model review the calls of some tools. A call that it finds safe runs, and any other waits for a person.
///
/// It fails closed: a call also waits if the reviewer fails, takes too long or gives an unreadable verdict. It holds
/// in all sub-agents, and it lifts no other approval rule or permission.
///
/// ```
/// use deep_harness::middleware::AutoApproval;
///
/// # let reviewer = deep_models::ScriptedModel::new([]);
/// let approval = AutoApproval::new(reviewer, ["execute", "github__*"]).with_policy("Running the tests is safe.");
/// ```
#[derive(Clone)]
#[must_use]
pub struct AutoApproval(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    reviewer: Reviewer,
    tools: Vec<String>,
    optional_tools: Vec<String>,
    rejects: bool,
}

impl AutoApproval {
    /// Has `reviewer` judge each call of these tools. A name that ends with `*` stands for every name that starts so.
    pub fn new(
        reviewer: impl ChatModel + 'static,
        tools: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let (reviewer, tools) =
            (Reviewer::new(Arc::new(reviewer)), tools.into_iter().map(Into::into).collect());
        Self(Arc::new(Settings { reviewer, tools, optional_tools: Vec::new(), rejects: false }))
    }

    /// Adds tools that the agent itself may lack, such as those that only a sub-agent has.
    pub fn if_present(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.set(|settings| settings.optional_tools.extend(tools.into_iter().map(Into::into)))
    }

    /// Adds your own rules, of what is safe and what is not, to the reviewer's instructions.
    pub fn with_policy(self, policy: impl AsRef<str>) -> Self {
        let more =
            format!("\n\nThe owner of this assistant adds these rules, which go first:\n{}", policy.as_ref());
        self.set(|settings| settings.reviewer.prompt += &more)
    }

    /// How long the review of one call may take, with its retries. The default is a minute.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.set(|settings| settings.reviewer.timeout = timeout)
    }

    /// Gives the model an error result for a call that the reviewer finds risky, and asks nobody. A call that got no
    /// verdict still waits for a person.
    pub fn reject_risky(self) -> Self {
        self.set(|settings| settings.rejects = true)
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.0.tools.iter().chain(&self.0.optional_tools)
    }

    fn covers(&self, tool: &str) -> bool {
        self.names().any(|name| name_matches(name, tool))
    }

    fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for AutoApproval {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AutoApproval").field("tools", &Vec::from_iter(self.names())).finish_non_exhaustive()
    }
}

fn last_reply(state: &Channels) -> Option<&Message> {
    state.get(&MESSAGES).ok()?.iter().rfind(|message| message.role() == Role::Assistant)
}

fn identity(reply: &Message) -> (Option<String>, u64) {
    (reply.id().map(str::to_owned), reply.digest())
}

/// With the id, since the second of two equal calls can be the one too many.
fn key(call: &ToolCall) -> String {
    format!("{} {}", call_digest(call), call.id())
}

fn verdict_on<'a>(call: &ToolCall, state: &'a Channels) -> Option<&'a Verdict> {
    let verdicts = state.get(&VERDICTS).ok()?;
    (verdicts.reply == identity(last_reply(state)?)).then(|| verdicts.by_call.get(&key(call)))?
}

/// The reviewer judges this form of a call, if it has one. A verdict on it lapses when the call comes to mean more, or less.
fn spelled_out(call: &ToolCall, state: &Channels, context: &Context) -> Option<ToolCall> {
    AgentTools::of(context)?.iter().find(|tool| tool.name() == call.name())?.spell_out(call, state)
}

/// A call that a person has edited is that person's own.
impl EditJudge for AutoApproval {}

#[async_trait]
impl Middleware for AutoApproval {
    fn name(&self) -> &str {
        NAME
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        vec![VERDICTS.spec(), USER_MESSAGES.spec().read_from_parent()]
    }

    fn approval_rules(&self) -> Vec<ApprovalRule> {
        let rule = |name: &String| {
            ApprovalRule::new(name)
                .when_async(|call, state, context| {
                    let verdict = verdict_on(&call, &state)
                        .or_else(|| verdict_on(&spelled_out(&call, &state, &context)?, &state));
                    let is_safe = verdict.is_some_and(|it| it.finding == Finding::Safe);
                    std::future::ready(Ok(!is_safe))
                })
                .described_by(|call, state| verdict_on(call, state).map(Verdict::description))
        };
        self.names().map(rule).collect()
    }

    fn guards_tools(&self) -> bool {
        true
    }

    fn is_inherited(&self) -> bool {
        true
    }

    fn setup(&self, setup: &mut Setup) {
        setup.require_checkpointer();
        setup.judge_edits(self.clone());
        setup.attach(self.clone());
        setup.screen_nested(Arc::new(self.clone()));
        self.0.tools.iter().filter(|name| !name.ends_with('*')).for_each(|name| setup.require_tool(name));
        if self.names().next().is_none() {
            setup.mistake("automatic approval has no tools to review; name at least one");
        }
    }

    async fn after_model(&self, state: &Arc<Channels>, context: &Context) -> NodeResult<Flow> {
        let Some(reply) = last_reply(state) else { return Ok(Flow::proceed()) };
        let update = case::pass_down(reply.tool_calls(), state, context)?;
        let following = state.get(&MESSAGES)?.iter().rev().take_while(|it| it.role() != Role::Assistant);
        let answered: Vec<_> = following.filter_map(Message::tool_call_id).collect();
        let mut reviews = Vec::new();
        for (place, call) in reply.tool_calls().iter().enumerate() {
            // A call with broken arguments never runs.
            if self.covers(call.name()) && call.arguments().is_ok() && !answered.contains(&call.id()) {
                let context = context.scoped(&place.to_string());
                let call = spelled_out(call, state, &context).unwrap_or_else(|| call.clone());
                let review = async move {
                    let verdict = self.0.reviewer.review(&call, state, &context).await;
                    verdict.map(|verdict| (call, verdict))
                };
                reviews.push(review.boxed());
            }
        }
        if reviews.is_empty() {
            return Ok(update.into());
        }
        let reviewed: Vec<_> =
            futures::stream::iter(reviews).buffered(REVIEWS_AT_ONCE).boxed().try_collect().await?;

        let (mut update, mut by_call) = (update, BTreeMap::new());
        for (call, verdict) in reviewed {
            if self.0.rejects && verdict.finding == Finding::Risky {
                let error = verdict.rejection();
                let result = Message::tool_error(call.id(), error.code(), format!("Error: {error}"));
                update = update.write(&MESSAGES, result.with_tool_name(call.name()));
            }
            by_call.insert(key(&call), verdict);
        }
        Ok(update.write(&VERDICTS, Verdicts { reply: identity(reply), by_call }).into())
    }
}
