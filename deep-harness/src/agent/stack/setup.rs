//! What a middleware learns of the agent that it is built into.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use graph_core::{ChannelSpec, Channels, Context, NestedGraph, NodeResult, Opening};

use super::{EditJudge, Middleware};
use crate::Tool;
use crate::text::listed;
use crate::{ApprovalRule, Meter, ToolScreen};

/// The tools that an agent really has, once `without_tool`, `only_tools` and profiles have had their say.
/// Of a [source](crate::ToolSource), they are those that it had when the agent was built.
#[derive(Clone, Debug, Default)]
pub struct AgentTools(pub(in crate::agent) Arc<[Tool]>);

impl AgentTools {
    /// Those of the innermost agent that a hook or a tool runs in. `None` outside any agent.
    pub fn of(context: &Context) -> Option<&Self> {
        context.attached::<Self>().last()
    }

    /// Whether one has this name.
    pub fn has(&self, name: &str) -> bool {
        self.iter().any(|tool| tool.name() == name)
    }

    /// All of them, in the order in which the model is offered them.
    pub fn iter(&self) -> impl Iterator<Item = &Tool> {
        self.0.iter()
    }
}

/// An agent that is being built, as [`Middleware::setup`](super::Middleware::setup) is given it.
///
/// ```
/// use deep_harness::middleware::{Middleware, Setup};
///
/// struct Citations;
///
/// impl Middleware for Citations {
///     fn name(&self) -> &str {
///         "citations"
///     }
///
///     fn setup(&self, setup: &mut Setup) {
///         if setup.tools().has("search") {
///             setup.add_instructions("Name the page of each fact that `search` gave you.");
///         }
///     }
/// }
/// ```
#[derive(Default)]
pub struct Setup {
    pub(in crate::agent) tools: AgentTools,
    pub(in crate::agent) middleware: Vec<Arc<dyn Middleware>>,
    pub(in crate::agent) rules: Vec<ApprovalRule>,
    pub(in crate::agent) channels: Vec<ChannelSpec>,
    pub(in crate::agent) max_repeated_turns: u32,
    pub(in crate::agent) prompts: Vec<String>,
    pub(in crate::agent) is_tool_node: bool,
    /// The name of the middleware whose turn it is, and whether the agent has inherited that.
    pub(in crate::agent) current: (String, bool),

    pub(in crate::agent) instructions: Vec<String>,
    pub(in crate::agent) descriptions: Vec<(String, String)>,
    pub(in crate::agent) replacements: Vec<Tool>,
    pub(in crate::agent) on_open: Vec<OpenHook>,
    pub(in crate::agent) optional_channels: Vec<String>,
    pub(in crate::agent) attachments: Vec<Arc<dyn Any + Send + Sync>>,
    pub(in crate::agent) may_run: Vec<NestedGraph>,
    pub(in crate::agent) edit_judges: BTreeMap<String, Box<dyn EditJudge>>,
    pub(in crate::agent) needs_checkpointer: bool,
    pub(in crate::agent) needs_store: bool,
    pub(in crate::agent) mistakes: Vec<String>,
}

pub(in crate::agent) type OpenHook =
    Box<dyn Fn(Opening<Channels>) -> BoxFuture<'static, NodeResult<()>> + Send + Sync>;

impl Setup {
    /// The agent's tools.
    pub fn tools(&self) -> &AgentTools {
        &self.tools
    }

    /// The agent's middleware, outermost first.
    pub fn middleware(&self) -> &[Arc<dyn Middleware>] {
        &self.middleware
    }

    /// The agent's own approval rules, without those of its middleware.
    pub fn approval_rules(&self) -> &[ApprovalRule] {
        &self.rules
    }

    /// The agent's own channels, without those of its middleware.
    pub fn channels(&self) -> &[ChannelSpec] {
        &self.channels
    }

    /// The agent's [`max_repeated_turns`](crate::AgentBuilder::max_repeated_turns).
    pub fn max_repeated_turns(&self) -> u32 {
        self.max_repeated_turns
    }

    /// Whether it is a [`ToolNode`](crate::ToolNode), whose private channels last only for one turn.
    pub fn is_tool_node(&self) -> bool {
        self.is_tool_node
    }

    /// Makes it a mistake to build the agent without a checkpointer, as for a middleware that can pause a run.
    pub fn require_checkpointer(&mut self) {
        self.needs_checkpointer = true;
    }

    /// Makes a run without a store fail at its start.
    pub fn require_store(&mut self) {
        self.needs_store = true;
    }

    /// Makes it a mistake that the agent lacks a tool which this middleware's settings name. A sub-agent that has
    /// inherited the middleware may lack it.
    pub fn require_tool(&mut self, name: &str) {
        if let ((owner, false), false) = (&self.current, self.tools.has(name)) {
            let known = listed(self.tools.iter().map(Tool::name));
            self.mistakes.push(format!("`{owner}` names the unknown tool `{name}`; the tools are {known}"));
        }
    }

    /// The paragraphs that the agent was given as its system prompt, without those of its middleware.
    pub fn system_prompts(&self) -> &[String] {
        &self.prompts
    }

    /// Lets settings add and remove the channels whose names start with `prefix`. See
    /// [`StateGraph::optional_channels`](graph_core::StateGraph::optional_channels).
    pub fn optional_channels(&mut self, prefix: impl Into<String>) {
        self.optional_channels.push(prefix.into());
    }

    /// Gives a value to all that runs inside the agent, mounted graphs included. See [`Context::attached`].
    pub fn attach(&mut self, value: impl Any + Send + Sync) {
        self.attachments.push(Arc::new(value));
    }

    /// Declares a graph that one of its tools or hooks runs. See [`AgentBuilder::may_run`](crate::AgentBuilder::may_run).
    pub fn may_run(&mut self, graph: NestedGraph) {
        self.may_run.push(graph);
    }

    /// Has every model call and tool call inside the agent consult `meter`, at any depth.
    pub fn meter(&mut self, meter: Arc<dyn Meter>) {
        // A sub-agent is already under the meter of the parent that it has inherited this middleware from.
        if let (_, false) = self.current {
            self.attach(meter);
        }
    }

    /// Gives `screen` the last say in each tool call of the graphs that run inside the agent, mounted ones included. It
    /// does not see the agent's own calls.
    pub fn screen_nested(&mut self, screen: Arc<dyn ToolScreen>) {
        // What runs inside a sub-agent is already under the screen of the parent that it has this middleware from.
        if let (_, false) = self.current {
            self.attach(screen);
        }
    }

    /// Has `judge` decide on a call that a person has edited, in the place of this middleware's `after_model`.
    pub fn judge_edits(&mut self, judge: impl EditJudge) {
        self.edit_judges.insert(self.current.0.clone(), Box::new(judge));
    }

    /// Runs `tool`'s function in the place of that of the agent's tool of the same name.
    pub fn replace_tool(&mut self, tool: Tool) {
        self.replacements.push(tool);
    }

    /// Adds a paragraph to the system prompt, after this middleware's fixed `instructions`.
    pub fn add_instructions(&mut self, text: impl Into<String>) {
        self.instructions.push(text.into());
    }

    /// Replaces what the model is told about a tool, unless the agent's own `describe_tool` names it.
    pub fn describe_tool(&mut self, name: impl Into<String>, description: impl Into<String>) {
        self.descriptions.push((name.into(), description.into()));
    }

    /// Runs `hook` each time a saved run starts the agent or goes on with it. An error refuses the run before anything
    /// is saved. See [`StateGraph::on_open`](graph_core::StateGraph::on_open).
    pub fn on_open<Fut>(&mut self, hook: impl Fn(Opening<Channels>) -> Fut + Send + Sync + 'static)
    where
        Fut: Future<Output = NodeResult<()>> + Send + 'static,
    {
        self.on_open.push(Box::new(move |opening| Box::pin(hook(opening))));
    }

    /// Fails the build. Name the cause and the remedy.
    pub fn mistake(&mut self, why: impl Into<String>) {
        self.mistakes.push(why.into());
    }

    /// As [`mistake`](Self::mistake), for any number.
    pub fn mistakes(&mut self, all: impl IntoIterator<Item = impl Into<String>>) {
        self.mistakes.extend(all.into_iter().map(Into::into));
    }

    /// The value of this type that a middleware [attaches](Self::attach). This runs its `setup` for an agent without
    /// tools.
    pub fn attached_by<T: Any + Send + Sync>(middleware: &dyn Middleware) -> Option<Arc<T>> {
        let mut setup = Self::default();
        middleware.setup(&mut setup);
        setup.attachments.into_iter().find_map(|value| value.downcast().ok())
    }
}

debug_fields!(Setup { tools });
