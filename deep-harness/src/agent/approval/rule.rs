use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use deep_models::ToolCall;
use futures::FutureExt;
use futures::future::BoxFuture;
use graph_core::{Channels, Context, NodeResult};
use xxhash_rust::xxh3::xxh3_128;

use super::{ActionRequest, ApprovalRequest, DecisionKind, ReviewConfig};
use crate::text::name_matches;

type Condition =
    dyn Fn(&ToolCall, &Arc<Channels>, &Context) -> BoxFuture<'static, NodeResult<bool>> + Send + Sync;
type SpellOut = dyn Fn(&ToolCall, &Channels) -> Option<ToolCall> + Send + Sync;

type Describe = dyn Fn(&ToolCall, &Channels) -> Option<String> + Send + Sync;

/// Says that a tool's calls wait for a person. A tool's name converts into a rule for all its calls. A name that
/// ends with `*`, such as `git__*`, stands for every tool whose name starts so, including those that come later.
///
/// The run pauses with an [`ApprovalRequest`](crate::ApprovalRequest). Approval comes after all hooks and
/// jumps, and is checked again just before the tool runs, so no middleware can get a changed call past it.
#[derive(Clone)]
#[must_use]
pub struct ApprovalRule {
    tool: String,
    exceptions: Vec<ApprovalRule>,
    pub(in crate::agent) allowed: Vec<DecisionKind>,
    pub(in crate::agent) is_optional: bool,
    description: Option<Arc<Describe>>,
    condition: Option<Arc<Condition>>,
    spell_out: Option<Arc<SpellOut>>,
}

impl ApprovalRule {
    /// Every call of the tool waits, and any kind of decision is allowed.
    pub fn new(tool: impl Into<String>) -> Self {
        let allowed =
            vec![DecisionKind::Approve, DecisionKind::Edit, DecisionKind::Reject, DecisionKind::Respond];
        Self {
            tool: tool.into(),
            exceptions: Vec::new(),
            allowed,
            is_optional: false,
            description: None,
            condition: None,
            spell_out: None,
        }
    }

    /// Allows only these kinds of decision. Where several rules hold for a call, all must allow it.
    pub fn allow(self, decisions: impl IntoIterator<Item = DecisionKind>) -> Self {
        Self { allowed: decisions.into_iter().collect(), ..self }
    }

    /// Makes it no mistake that the agent lacks the tool, for rules made from a list that may hold more.
    pub fn if_present(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// What the person is told about the call.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        let description = description.into();
        self.described_by(move |_, _| Some(description.clone()))
    }

    /// As [`with_description`](Self::with_description), for a text that depends on the call or the state. It must give
    /// the same text on the resume, or the question is asked again.
    pub fn described_by(
        self,
        describe: impl Fn(&ToolCall, &Channels) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { description: Some(Arc::new(describe)), ..self }
    }

    /// Only calls for which `condition` holds wait. It is asked more than once for a call, before the
    /// arguments are checked. If it panics, the call waits.
    pub fn when(self, condition: impl Fn(&ToolCall) -> bool + Send + Sync + 'static) -> Self {
        Self {
            condition: Some(Arc::new(move |call, _, _| std::future::ready(Ok(condition(call))).boxed())),
            ..self
        }
    }

    /// As [`when`](Self::when), for a condition that needs the state or has to wait.
    pub fn when_async<F, Fut>(self, condition: F) -> Self
    where
        F: Fn(ToolCall, Arc<Channels>, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = NodeResult<bool>> + Send + 'static,
    {
        let condition: Arc<Condition> = Arc::new(move |call, state, context| {
            condition(call.clone(), state.clone(), context.clone()).boxed()
        });
        Self { condition: Some(condition), ..self }
    }

    /// Leaves out the tools that `other` is for: a name, a name with `*`, or a rule.
    pub fn except(mut self, other: impl Into<Self>) -> Self {
        self.exceptions.push(other.into());
        self
    }

    /// Whether it is for the tool of this name.
    pub fn is_for(&self, name: &str) -> bool {
        name_matches(&self.tool, name) && !self.exceptions.iter().any(|other| other.is_for(name))
    }

    /// Whether it could be for a tool whose name starts with `prefix`.
    pub(in crate::agent) fn may_be_for(&self, prefix: &str) -> bool {
        self.tool.starts_with(prefix) || name_matches(&self.tool, prefix)
    }

    /// Makes it hold also for a call whose spelled-out form meets its condition, and show that form.
    pub(in crate::agent) fn spelling_out(self, spell_out: Arc<SpellOut>) -> Self {
        let condition = self.condition.clone().map(|holds| -> Arc<Condition> {
            let spell_out = spell_out.clone();
            Arc::new(move |call, state, context| {
                let as_written = holds(call, state, context);
                let Some(spelled) = spell_out(call, state) else { return as_written };
                let spelled = holds(&spelled, state, context);
                async move { Ok(as_written.await? || spelled.await?) }.boxed()
            })
        });
        Self { condition, spell_out: Some(spell_out), ..self }
    }

    /// The name that it was made with.
    pub fn tool(&self) -> &str {
        &self.tool
    }
}

impl From<&str> for ApprovalRule {
    fn from(tool: &str) -> Self {
        Self::new(tool)
    }
}

impl From<String> for ApprovalRule {
    fn from(tool: String) -> Self {
        Self::new(tool)
    }
}

debug_fields!(ApprovalRule { tool, allowed });

/// What to ask about a call.
pub(in crate::agent) struct Review {
    pub action: ActionRequest,
    pub config: ReviewConfig,
    /// The places, among the agent's rules, of those that hold for it.
    rules: Vec<usize>,
}

impl Review {
    /// What `request` has asked about this call, within what the rules allow; or else `by_rule`.
    pub(in crate::agent) fn as_asked(
        request: &ApprovalRequest,
        call: &ToolCall,
        by_rule: Option<Self>,
    ) -> Option<Self> {
        let mut asked = request.action_requests.iter().zip(&request.review_configs);
        let found =
            asked.find(|(action, _)| action.name == call.name() && action.args == *call.sendable_arguments());
        let Some((action, config)) = found else { return by_rule };
        let mut review = Self { action: action.clone(), config: config.clone(), rules: Vec::new() };
        if let Some(own) = by_rule {
            review.config.allowed_decisions.retain(|kind| own.config.allowed_decisions.contains(kind));
            if review.config.allowed_decisions.is_empty() {
                return Some(own);
            }
            review.rules = own.rules;
        }
        Some(review)
    }

    /// Whether a decision on this one also meets every rule of `other`.
    pub(in crate::agent) fn covers(&self, other: &Self) -> bool {
        other.rules.iter().all(|rule| self.rules.contains(rule))
    }
}

/// What to ask about a call, if any rule holds for it. A call with broken arguments never runs, so none does.
pub(in crate::agent) async fn review_for(
    rules: &[ApprovalRule],
    call: &ToolCall,
    state: &Arc<Channels>,
    context: &Context,
) -> NodeResult<Option<Review>> {
    let Ok(args) = call.arguments() else { return Ok(None) };
    let (mut holding, mut places) = (Vec::new(), Vec::new());
    for (place, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.is_for(call.name())) {
        let holds = match &rule.condition {
            Some(condition) => {
                let judging = AssertUnwindSafe(async { condition(call, state, context).await });
                judging.catch_unwind().await.unwrap_or(Ok(true))?
            }
            None => true,
        };
        holding.extend(holds.then_some(rule));
        places.extend(holds.then_some(place));
    }
    let Some(first) = holding.first() else { return Ok(None) };
    let mut allowed = first.allowed.clone();
    allowed.retain(|kind| holding.iter().all(|rule| rule.allowed.contains(kind)));
    if allowed.is_empty() {
        // Rules that agree on nothing must still leave a way on.
        allowed.push(DecisionKind::Reject);
    }
    let name = call.name().to_owned();
    let spelled = first.spell_out.as_ref().and_then(|spell_out| spell_out(call, state));
    let describe = |call| holding.iter().find_map(|rule| rule.description.as_ref()?(call, state));
    let description = describe(call).or_else(|| describe(spelled.as_ref()?));
    let description = description.unwrap_or_else(|| format!("`{name}` needs approval before it runs."));
    let description = spelled.iter().fold(description, ActionRequest::describe_spelled_out);
    let action = ActionRequest { name: name.clone(), args: args.clone(), description };
    let config = ReviewConfig { action_name: name, allowed_decisions: allowed };
    Ok(Some(Review { action, config, rules: places }))
}

/// Stands for what a call does: its tool and its arguments, whatever the order of their keys.
pub fn call_digest(call: &ToolCall) -> String {
    let mut text = [call.name().as_bytes(), b" "].concat();
    // A call keeps its keys in order, and writing a `Value` to memory cannot fail.
    let _ = serde_json::to_writer(&mut text, call.sendable_arguments());
    format!("{:032x}", xxh3_128(&text))
}
