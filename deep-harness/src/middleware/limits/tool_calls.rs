use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use deep_models::{Message, Role, ToolCall};
use graph_core::event::Modes;
use graph_core::{ChannelSpec, Channels, Context, List, NodeResult, Update};

use super::counts::{AtLimit, Counter, counter_setters, end_with};
use crate::middleware::{Flow, Jump};
use crate::{BuildError, LimitError, MESSAGES, Middleware, ToolEvent};

/// Limits one agent's calls of one tool, or of all. Calls are counted in order, before anyone is asked to approve
/// them, and one that it refuses is not counted.
///
/// A run lasts from one input to the next, through any approvals and restarts. A declared sub-agent gets the same
/// limit with a count of its own.
///
/// ```
/// use deep_harness::middleware::{AtLimit, ToolCallLimit};
///
/// let searches = ToolCallLimit::of("grep").per_run(5);
/// let everything = ToolCallLimit::of_all().per_thread(500).at_limit(AtLimit::End);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ToolCallLimit {
    counter: Counter,
    tool: Option<String>,
    at_limit: AtLimit,
}

impl ToolCallLimit {
    /// For all tools together, and named `tool_call_limit`. Give it a limit per run, per thread or both.
    pub fn of_all() -> Self {
        Self { counter: Counter::new("tool_call_limit".to_owned()), tool: None, at_limit: AtLimit::Continue }
    }

    /// For one tool, and named `tool_call_limit.TOOL`. A name that no tool has is a mistake.
    pub fn of(tool: impl Into<String>) -> Self {
        let tool = tool.into();
        Self { counter: Counter::new(format!("tool_call_limit.{tool}")), tool: Some(tool), ..Self::of_all() }
    }

    counter_setters!();

    /// What happens when a turn has a call too many. The default is [`AtLimit::Continue`].
    pub fn at_limit(self, at_limit: AtLimit) -> Self {
        Self { at_limit, ..self }
    }

    fn error(&self, limit: &str) -> LimitError {
        let calls = self.tool.as_ref().map_or("tool calls".to_owned(), |tool| format!("calls of `{tool}`"));
        LimitError::new(LimitError::TOOL_CALL_LIMIT, format!("the limit on {calls}, {limit}, is reached"))
    }
}

#[async_trait]
impl Middleware for ToolCallLimit {
    fn name(&self) -> &str {
        &self.counter.name
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        Counter::channels()
    }

    fn jumps(&self) -> Vec<Jump> {
        vec![Jump::End]
    }

    fn guards_tools(&self) -> bool {
        true
    }

    fn is_inherited(&self) -> bool {
        true
    }

    fn required_tools(&self) -> Vec<String> {
        self.tool.iter().cloned().collect()
    }

    fn validate(&self) -> Result<(), BuildError> {
        self.counter.validate()
    }

    async fn before_agent(&self, state: &Arc<Channels>, _: &Context) -> NodeResult<Flow> {
        self.counter.begin_run(state)
    }

    async fn after_model(&self, state: &Arc<Channels>, context: &Context) -> NodeResult<Flow> {
        let open = open_calls(state.get(&MESSAGES)?);
        let before = self.counter.read(state)?;
        let (mut count, mut over, mut reached) = (before, Vec::new(), None);
        for call in open.iter().filter(|call| self.tool.as_ref().is_none_or(|tool| tool == call.name())) {
            reached = reached.or_else(|| self.counter.reached(count));
            match reached {
                Some(_) => over.push(*call),
                None => count = count.plus_one(),
            }
        }
        let counted = if count == before { Update::new() } else { self.counter.write(count) };
        let Some(error) = reached.map(|limit| self.error(&limit)) else { return Ok(counted.into()) };
        match self.at_limit {
            AtLimit::Error => Err(error.into()),
            AtLimit::End => Ok(end_with(&error, refuse(&open, &error, context).await)),
            AtLimit::Continue => Ok(counted.write(&MESSAGES, refuse(&over, &error, context).await).into()),
        }
    }
}

/// The last reply's calls that no hook has answered.
fn open_calls(messages: &List<Message>) -> Vec<&ToolCall> {
    let mut answered = HashSet::<&str>::new();
    for message in messages.iter().rev() {
        if message.role() == Role::Assistant {
            return message.tool_calls().iter().filter(|call| !answered.contains(call.id())).collect();
        }
        answered.extend(message.tool_call_id());
    }
    Vec::new()
}

async fn refuse(calls: &[&ToolCall], limit: &LimitError, context: &Context) -> Vec<Message> {
    let text =
        format!("Error: This call did not run, since {limit}. Do not repeat it; work with what you have.");
    let mut results = Vec::new();
    for call in calls {
        let result = Message::tool_error(call.id(), limit.code(), &text).with_tool_name(call.name());
        if context.is_streaming(Modes::CUSTOM) {
            context.emit(ToolEvent::ended(call, &result, Duration::ZERO)).await;
        }
        results.push(result);
    }
    results
}
