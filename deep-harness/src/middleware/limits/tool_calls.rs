use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use deep_models::{Message, Role, ToolCall};
use graph_core::event::Modes;
use graph_core::reducer::Last;
use graph_core::{Channel, ChannelSpec, Channels, Context, List, NodeResult, Update};
use serde::{Deserialize, Serialize};

use super::counts::{AtLimit, Count, Counter, catch_up, counter_setters, end_with};
use crate::ToolError;
use crate::agent::{Flow, Jump};
use crate::middleware::EditJudge;
use crate::middleware::Setup;
use crate::middleware::subagents::TASK;
use crate::{LimitError, MESSAGES, Middleware, ToolEvent};

/// Limits an agent's calls of one tool, or of all. Calls are counted in order, before anyone is asked to approve
/// them, and one that it refuses is not counted.
///
/// A run lasts from one input to the next, through any approvals and restarts. A limit on one tool counts the calls
/// of declared sub-agents too. Of a limit on all tools, each of those has a count of its own.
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
    /// Whether a parent passed it on.
    is_parents: bool,
}

/// What an agent that delegates tells its sub-agents of a limit on one tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Delegation {
    /// The agent's own calls.
    count: Count,
    /// The counter of its sub-agents' calls. They run side by side, so it is in the run's ledger.
    counter: String,
    /// If the agent is itself nested: the counter of its own and its sub-agents' calls in the whole thread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    on_thread: Option<String>,
}

/// How many of some calls may run.
struct Verdict {
    allowed: u64,
    /// Why the others may not.
    reached: Option<LimitError>,
    counted: Update<Channels>,
}

impl ToolCallLimit {
    /// For all tools together, and named `tool_call_limit`. Give it a limit per run, per thread or both.
    pub fn of_all() -> Self {
        let counter = Counter::new("tool_call_limit".to_owned());
        Self { counter, tool: None, at_limit: AtLimit::Continue, is_parents: false }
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

    /// The limit that this middleware is, if it is one.
    pub(crate) fn behind(middleware: &dyn Middleware) -> Option<Self> {
        let limit = Setup::attached_by(middleware).map(Arc::<Self>::unwrap_or_clone);
        limit.filter(|limit| limit.name() == middleware.name())
    }

    pub(crate) fn for_subagent(self) -> Self {
        Self { is_parents: true, ..self }
    }

    fn covers(&self, tool: &str) -> bool {
        self.tool.as_ref().is_none_or(|own| own == tool)
    }

    fn delegation(&self) -> Option<Channel<Last<Option<Delegation>>>> {
        self.tool.is_some().then(|| Channel::named(format!("{}.delegation", self.counter.name)).private())
    }

    async fn count(
        &self,
        wanted: u64,
        delegates: bool,
        state: &Channels,
        context: &Context,
    ) -> NodeResult<Verdict> {
        let (own, channel) = (self.counter.read(state)?, self.delegation());
        let delegation = match &channel {
            Some(channel) => state.get(channel)?.clone(),
            None => None,
        };
        let (allowed, reached) = match &delegation {
            Some(delegation) if wanted > 0 => {
                Box::pin(self.room_in_common(delegation, own, wanted, context)).await?
            }
            _ => match self.counter.ledger_counter(context).filter(|_| wanted > 0) {
                Some(counter) => {
                    let takes = |used| self.taken(&self.room(used, wanted));
                    self.room(Box::pin(Counter::take_in_ledger(counter, own, context, takes)).await?, wanted)
                }
                None => self.room(own, wanted),
            },
        };
        let count = own.plus(allowed);
        let mut counted = if allowed == 0 { Update::new() } else { self.counter.write(count) };
        let is_news = delegates || (delegation.is_some() && allowed > 0);
        if let Some(channel) = channel.filter(|_| is_news && !self.is_parents) {
            let counter = format!("{}{}/delegated", context.namespace().as_str(), self.counter.name);
            let on_thread = self.counter.ledger_counter(context);
            counted = counted.write(&channel, Some(Delegation { count, counter, on_thread }));
        }
        Ok(Verdict { allowed, reached: reached.map(|limit| self.error(&limit)), counted })
    }

    /// How many of the `wanted` calls fit, and the limit that stops the rest.
    fn room(&self, used: Count, wanted: u64) -> (u64, Option<String>) {
        let first_over =
            (0..wanted).find_map(|before| Some((before, self.counter.reached(used.plus(before))?)));
        first_over.map_or((wanted, None), |(allowed, limit)| (allowed, Some(limit)))
    }

    /// How many calls run, of those that fit.
    fn taken(&self, (allowed, reached): &(u64, Option<String>)) -> u64 {
        if reached.is_none() || self.at_limit == AtLimit::Continue { *allowed } else { 0 }
    }

    /// As `room`, with the calls of the limit's agent and of all its sub-agents. A sub-agent takes its part at once.
    async fn room_in_common(
        &self,
        delegation: &Delegation,
        own: Count,
        wanted: u64,
        context: &Context,
    ) -> NodeResult<(u64, Option<String>)> {
        let (base, counter) = (if self.is_parents { delegation.count } else { own }, &delegation.counter);
        let take = |_| async move {
            let earlier = context.earlier_runs().await?;
            let before = Count {
                run: base.run.saturating_add(earlier.since_input.usage.get(counter)),
                thread: base.thread.saturating_add(earlier.on_thread.usage.get(counter)),
            };
            Ok(context.update_usage(|ledger| {
                let mut used = before.plus(ledger.get(counter));
                if let Some(counter) = &delegation.on_thread {
                    used.thread =
                        catch_up(ledger, counter, earlier.on_thread.usage.get(counter), base.thread);
                }
                let room = self.room(used, wanted);
                let counters = delegation.on_thread.iter().chain(self.is_parents.then_some(counter));
                let taken = self.taken(&room);
                counters.filter(|_| taken > 0).for_each(|counter| ledger.add(counter, taken));
                room
            }))
        };
        // Journalled, since a replay has no ledger.
        context.record("room", take).await
    }

    fn error(&self, limit: &str) -> LimitError {
        let calls = self.tool.as_ref().map_or("tool calls".to_owned(), |tool| format!("calls of `{tool}`"));
        LimitError::new(LimitError::TOOL_CALL_LIMIT, format!("the limit on {calls}, {limit}, is reached"))
    }
}

#[async_trait]
impl EditJudge for ToolCallLimit {
    async fn judge(
        &self,
        from: &str,
        call: &ToolCall,
        state: &Channels,
        context: &Context,
    ) -> NodeResult<Result<Update<Channels>, ToolError>> {
        let wanted = u64::from(self.covers(call.name()) && !self.covers(from));
        let Verdict { reached, counted, .. } =
            self.count(wanted, call.name() == TASK, state, context).await?;
        let Some(reached) = reached else { return Ok(Ok(counted)) };
        let why = format!("The user edited this call, and it did not run, since {reached}.");
        Ok(Err(ToolError::new(why).with_code(reached.code())))
    }
}

#[async_trait]
impl Middleware for ToolCallLimit {
    fn name(&self) -> &str {
        &self.counter.name
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        let delegation = self.delegation().map(|channel| channel.spec());
        let delegation = delegation.map(|spec| if self.is_parents { spec.read_from_parent() } else { spec });
        Counter::channels().into_iter().chain(delegation).collect()
    }

    fn setup(&self, setup: &mut Setup) {
        setup.attach(self.clone());
        setup.judge_edits(self.clone());
        self.tool.iter().for_each(|tool| setup.require_tool(tool));
        setup.mistakes(self.counter.mistake());
        if setup.is_tool_node() {
            let remedy = "use an agent, or count in the state of the graph around the node";
            setup.mistake(format!(
                "`{}` cannot count in a tool node, which starts anew each turn; {remedy}",
                self.name()
            ));
        }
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

    async fn before_agent(&self, state: &Arc<Channels>, _: &Context) -> NodeResult<Flow> {
        self.counter.begin_run(state)
    }

    async fn after_model(&self, state: &Arc<Channels>, context: &Context) -> NodeResult<Flow> {
        let open = open_calls(state.get(&MESSAGES)?);
        let covered: Vec<_> = open.iter().copied().filter(|call| self.covers(call.name())).collect();
        let delegates = open.iter().any(|call| call.name() == TASK);
        let Verdict { allowed, reached, counted } =
            self.count(covered.len() as u64, delegates, state, context).await?;
        let Some(error) = reached else { return Ok(counted.into()) };
        let over: Vec<_> = covered.into_iter().skip(allowed as usize).collect();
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
