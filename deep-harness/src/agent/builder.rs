use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use deep_models::ChatModel;
use deep_models::structured::Structured;
use graph_core::{ChannelSpec, Channels, Checkpointer, Migration, NestedGraph, NodeResult, Opening, Store};
use serde::de::DeserializeOwned;

use super::Agent;
use super::stack::DEFAULT_MAX_ERROR_BYTES;
use super::stack::{AgentTools, Parts, Setup, Sources, ToolFilter};
use super::structured_output::StructuredOutput;
use super::tool::{is_valid_name, judging_both_forms, takes_an_object};
use super::turn::{self, Asking, DEFAULT_MAX_REPEATED_TURNS, Wiring};
use crate::text::listed;
use crate::{ApprovalRule, BuildError, MESSAGES, Middleware, Tool};

const MAX_OPENAI_TOOLS: usize = 128;

type AddHook = Arc<dyn Fn(&mut Setup) + Send + Sync>;

/// Sets up an [`Agent`].
#[derive(Clone)]
#[must_use]
pub struct AgentBuilder {
    /// A tool node has none.
    model: Option<Arc<dyn ChatModel>>,
    name: Option<String>,
    prompts: Vec<String>,
    tools: Vec<Tool>,
    middleware: Vec<Arc<dyn Middleware>>,
    /// The names of the middleware that a parent passed on, whose settings may name tools that only it has.
    inherited: Vec<String>,
    /// The names of the middleware of which a parent passed on only the say in tool calls.
    guards: Vec<String>,
    /// The names of the channels that start with its parent's values, even if they are private.
    parent_channels: Vec<String>,
    response: Option<Arc<dyn Middleware>>,
    channels: Vec<ChannelSpec>,
    migrations: Vec<Migration>,
    open_hooks: Vec<AddHook>,
    may_run: Vec<NestedGraph>,
    rules: Vec<ApprovalRule>,
    fatal_codes: Vec<String>,
    max_error_bytes: usize,
    max_repeated_turns: u32,
    filter: ToolFilter,
    store: Option<Arc<dyn Store>>,
    checkpointer: Option<Arc<dyn Checkpointer>>,
    nested: bool,
}

impl AgentBuilder {
    pub(super) fn new(model: Option<Arc<dyn ChatModel>>) -> Self {
        Self {
            model,
            name: None,
            prompts: Vec::new(),
            tools: Vec::new(),
            middleware: Vec::new(),
            inherited: Vec::new(),
            guards: Vec::new(),
            parent_channels: Vec::new(),
            response: None,
            channels: Vec::new(),
            migrations: Vec::new(),
            open_hooks: Vec::new(),
            may_run: Vec::new(),
            rules: Vec::new(),
            fatal_codes: Vec::new(),
            max_error_bytes: DEFAULT_MAX_ERROR_BYTES,
            max_repeated_turns: DEFAULT_MAX_REPEATED_TURNS,
            filter: ToolFilter::default(),
            store: None,
            checkpointer: None,
            nested: false,
        }
    }

    /// Names its graph. The default is `agent`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Adds a paragraph to the system prompt. Each middleware's instructions come after these.
    pub fn system_prompt(mut self, prompt: impl Into<String>) -> Self {
        self.prompts.push(prompt.into());
        self
    }

    /// Adds a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Adds tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Declares a graph that one of your tools runs, so that a fork on a server or in the inspector can edit that
    /// graph's state. Sub-agents are declared already.
    pub fn may_run(mut self, graph: NestedGraph) -> Self {
        self.may_run.push(graph);
        self
    }

    /// Leaves out a tool, such as one that a middleware adds. A name that no tool has is ignored, and one that
    /// ends with `*` stands for every name that starts so.
    pub fn without_tool(mut self, name: impl Into<String>) -> Self {
        self.filter.hidden.push(name.into());
        self
    }

    /// Leaves out every tool but these. A name that no tool has is a mistake, unless it ends with `*` and so
    /// stands for every name that starts so.
    pub fn only_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.filter.only = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Replaces what the model is told about a tool. A name that no tool has is ignored.
    pub fn describe_tool(mut self, name: impl Into<String>, description: impl Into<String>) -> Self {
        self.filter.descriptions.insert(name.into(), description.into());
        self
    }

    /// Adds a middleware, inside those added so far. To share one with other agents, give an `Arc` of it.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        // A second `Arc` around one would add a boxed call to each hook.
        let shared = (&middleware as &dyn Any).downcast_ref::<Arc<dyn Middleware>>().cloned();
        self.middleware.push(shared.unwrap_or_else(|| Arc::new(middleware)));
        self
    }

    /// For a sub-agent: says that the middleware of this name is its parent's. Its settings may then name tools that
    /// this agent lacks, and its channels are among the agent's [`inherited_channels`](Agent::inherited_channels).
    pub fn inherited_middleware(mut self, name: impl Into<String>) -> Self {
        self.inherited.push(name.into());
        self
    }

    /// For a sub-agent: says that the middleware of this name guards its tools for its parent. The channels that only
    /// such guards declare are among the agent's [`shared_channels`](Agent::shared_channels).
    pub fn parent_guard(mut self, name: impl Into<String>) -> Self {
        self.guards.push(name.into());
        self
    }

    /// For a sub-agent: lets a channel start with its parent's value, even if it is private.
    pub fn parent_channel(mut self, channel: &ChannelSpec) -> Self {
        self.parent_channels.push(channel.name().to_owned());
        self
    }

    /// Makes each run end with an answer of this type. [`Agent::response`] reads it back.
    pub fn response_format<T: DeserializeOwned + 'static>(self, format: Structured<T>) -> Self {
        Self { response: Some(Arc::new(StructuredOutput(format.untyped()))), ..self }
    }

    /// Adds a channel to the state, for tools to read and write.
    pub fn channel(mut self, channel: impl Into<ChannelSpec>) -> Self {
        self.channels.push(channel.into());
        self
    }

    /// Says how the channels of threads that older code saved are brought up to date.
    pub fn migration(mut self, migration: Migration) -> Self {
        self.migrations.push(migration);
        self
    }

    /// As [`Setup::on_open`], without a middleware.
    pub fn on_open<Fut>(
        mut self,
        hook: impl Fn(Opening<Channels>) -> Fut + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = NodeResult<()>> + Send + 'static,
    {
        self.open_hooks.push(Arc::new(move |setup: &mut Setup| setup.on_open(hook.clone())));
        self
    }

    /// Makes calls wait for a person's approval: all calls of a tool by name, or as an [`ApprovalRule`] says.
    pub fn interrupt_on(mut self, rule: impl Into<ApprovalRule>) -> Self {
        self.rules.push(rule.into());
        self
    }

    /// Fails the run when a call fails with this [code](crate::ToolError), instead of telling the model.
    pub fn end_run_on(mut self, code: impl Into<String>) -> Self {
        self.fatal_codes.push(code.into());
        self
    }

    /// A longer error from a tool loses its middle, as do the arguments that a result quotes after an edit.
    /// The default is 20,000 bytes.
    pub fn max_error_bytes(self, bytes: usize) -> Self {
        Self { max_error_bytes: bytes, ..self }
    }

    /// Fails the run with [`NO_PROGRESS`](crate::LimitError::NO_PROGRESS) once this many turns in a row have only
    /// repeated a recent turn's calls, with the same results. A resume allows as many again. The default is 20, and
    /// 0 is no limit.
    pub fn max_repeated_turns(self, turns: u32) -> Self {
        Self { max_repeated_turns: turns, ..self }
    }

    /// Saves its threads.
    pub fn checkpointer(self, checkpointer: impl Checkpointer) -> Self {
        Self { checkpointer: Some(Arc::new(checkpointer)), ..self }
    }

    /// Gives its tools, hooks and sub-agents a store.
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Some(Arc::new(store)), ..self }
    }

    /// Says that it will run inside another graph, whose checkpointer then serves its approvals.
    pub fn nested(self) -> Self {
        Self { nested: true, ..self }
    }

    /// Checks the settings and compiles the graph.
    pub fn build(mut self) -> Result<Agent, BuildError> {
        // Innermost, so that it sees the model that is really asked, and no wrapper takes its tool away.
        self.middleware.extend(self.response.take());
        let (mut mistakes, mut names) = (Vec::new(), BTreeSet::new());
        for middleware in &self.middleware {
            if !names.insert(middleware.name()) {
                mistakes
                    .push(format!("two middleware are named `{}`; give one another name", middleware.name()));
            }
        }
        let (mut tools, layout) = self.gather_tools(&mut mistakes);
        let mut setup = self.set_up_middleware(&mut tools);
        self.open_hooks.iter().for_each(|add| add(&mut setup));
        let sources = self.sources(layout, &tools, &setup);
        let warnings = Vec::from_iter(self.too_many_tools(tools.len()));
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        mistakes.append(&mut setup.mistakes);
        let (shared_channels, inherited_channels) = (self.guard_channels(), self.inherited_channels());
        let rules = self.gather_rules(&tools, sources.as_deref(), &mut mistakes);
        let needs_checkpointer = !rules.is_empty() || setup.needs_checkpointer;
        if needs_checkpointer && self.checkpointer.is_none() && !self.nested {
            let remedy =
                "give the agent one with `checkpointer`, or call `nested` if it runs inside another graph";
            mistakes.push(format!(
                "an agent that can pause, as for approval, needs a checkpointer to resume from; {remedy}"
            ));
        }
        BuildError::unless_empty(mistakes)?;

        let paragraphs = self.prompts.into_iter().chain(setup.instructions);
        let paragraphs: Vec<_> = paragraphs.filter(|text| !text.trim().is_empty()).collect();
        let needs_store = self.store.is_none() && setup.needs_store;
        let asking = self.model.map(|model| Asking {
            model,
            system: (!paragraphs.is_empty()).then(|| paragraphs.join("\n\n").into()),
            specs: tools.iter().map(|tool| tool.spec().clone()).collect(),
            max_repeated_turns: self.max_repeated_turns,
        });
        let parts = Parts {
            tools: tools.iter().map(|tool| (tool.name().to_owned(), tool.clone())).collect(),
            middleware: self.middleware,
            sources,
            edit_judges: Arc::new(setup.edit_judges),
            rules,
            fatal_codes: self.fatal_codes,
            max_error_bytes: self.max_error_bytes,
        };
        let tools = Arc::new(AgentTools(tools.into()));
        setup.attachments.insert(0, tools.clone());
        let wiring = Wiring {
            name: self.name,
            channels: self.channels,
            shared_channels: shared_channels.clone(),
            parent_channels: self.parent_channels,
            migrations: self.migrations,
            on_open: setup.on_open,
            optional_channels: setup.optional_channels,
            attachments: setup.attachments,
            may_run: setup.may_run,
            needs_store,
        };
        let graph = turn::compile(wiring, asking, &Arc::new(parts))?;
        let graph = self.checkpointer.into_iter().fold(graph, |graph, saver| graph.with_checkpointer(saver));
        let graph = self.store.into_iter().fold(graph, |graph, store| graph.with_store(store));
        Ok(Agent {
            graph,
            needs_checkpointer,
            needs_store,
            shared_channels,
            inherited_channels,
            warnings,
            tools,
        })
    }

    /// The middleware's tools, then the user's: with the tools that each source has now, and with the sources
    /// themselves.
    fn gather_tools(&self, mistakes: &mut Vec<String>) -> (Vec<Tool>, Vec<Tool>) {
        let of_middleware = self.middleware.iter().flat_map(|middleware| {
            middleware
                .tools()
                .into_iter()
                .map(|tool| (tool, format!("the middleware `{}`", middleware.name())))
        });
        let own = self.tools.iter().map(|tool| (tool.clone(), "the agent".to_owned()));
        let given: Vec<_> = of_middleware.chain(own).collect();
        let all =
            given.iter().flat_map(|(tool, owner)| tool.expanded().into_iter().map(move |tool| (tool, owner)));
        let (mut tools, mut owners) = (Vec::new(), BTreeMap::new());
        for (tool, owner) in all.filter(|(tool, _)| !self.filter.hides(tool.name())) {
            let name = tool.name().to_owned();
            if !is_valid_name(&name) {
                mistakes.push(format!(
                    "the tool name `{name}` must be 1 to 64 ASCII letters, digits, `_` or `-`"
                ));
            }
            if !takes_an_object(tool.spec()) {
                mistakes.push(format!(
                    "the tool `{name}` takes a bare value, but a model sends named arguments; make it a field of a struct"
                ));
            }
            if let Some(first) = owners.insert(name.clone(), owner.clone()) {
                mistakes
                    .push(format!("the tool `{name}` is added by {first} and again by {owner}; rename one"));
                continue;
            }
            tools.push(self.filter.described(tool));
        }
        if let Some(only) = &self.filter.only {
            let is_known =
                |name: &&String| name.ends_with('*') || owners.contains_key(*name) || self.filter.hides(name);
            for name in only.iter().filter(|name| !is_known(name)) {
                mistakes.push(format!(
                    "there is no tool `{name}` to keep; the tools are {}",
                    listed(owners.keys())
                ));
            }
            tools.retain(|tool| self.filter.keeps(tool.name()));
        }
        (tools, given.into_iter().map(|(tool, _)| tool).collect())
    }

    /// `tools` have the fixed ones of `layout` as the middleware left them.
    fn sources(&self, layout: Vec<Tool>, tools: &[Tool], setup: &Setup) -> Option<Arc<Sources>> {
        layout.iter().find(|tool| tool.source.is_some())?;
        let final_form = |entry: Tool| match entry.source {
            Some(_) => Some(entry),
            None => tools.iter().find(|tool| tool.name() == entry.name()).cloned(),
        };
        let descriptions = setup.descriptions.iter().cloned().chain(self.filter.descriptions.clone());
        Some(Arc::new(Sources {
            layout: layout.into_iter().filter_map(final_form).collect(),
            filter: ToolFilter { descriptions: descriptions.collect(), ..self.filter.clone() },
            replacements: setup.replacements.clone(),
        }))
    }

    fn too_many_tools(&self, count: usize) -> Option<String> {
        let provider = self.model.as_ref()?.provider()?;
        let is_limited = provider.starts_with("openai") || provider.starts_with("azure");
        let selects = self
            .middleware
            .iter()
            .any(|middleware| matches!(middleware.name(), "tool_selector" | "tool_search"));
        (is_limited && count > MAX_OPENAI_TOOLS && !selects).then(|| {
            format!(
                "the agent has {count} tools, and OpenAI may refuse a request with more than {MAX_OPENAI_TOOLS}; \
                 leave some out, or add the tool selector (`tool_selector`)"
            )
        })
    }

    /// Runs each middleware's `setup`, and makes the changes to `tools` that they ask for.
    fn set_up_middleware(&self, tools: &mut [Tool]) -> Setup {
        let mut setup = Setup {
            tools: AgentTools((*tools).into()),
            middleware: self.middleware.clone(),
            rules: self.rules.clone(),
            channels: self.channels.clone(),
            max_repeated_turns: self.max_repeated_turns,
            prompts: self.prompts.clone(),
            is_tool_node: self.model.is_none(),
            may_run: self.may_run.clone(),
            ..Setup::default()
        };
        for middleware in &self.middleware {
            let name = middleware.name().to_owned();
            setup.current = (name.clone(), self.inherited.contains(&name));
            setup.instructions.extend(middleware.instructions());
            middleware.setup(&mut setup);
        }
        for (name, text) in
            setup.descriptions.iter().filter(|(name, _)| !self.filter.descriptions.contains_key(name))
        {
            if let Some(tool) = tools.iter_mut().find(|tool| tool.name() == name) {
                *tool = tool.clone().with_description(text);
            }
        }
        for rebuilt in &setup.replacements {
            if let Some(tool) = tools.iter_mut().find(|tool| tool.name() == rebuilt.name()) {
                tool.handler = rebuilt.handler.clone();
            }
        }
        setup
    }

    /// The channels that only its parent's guards declare. With values of its own, they would judge by defaults.
    fn guard_channels(&self) -> Vec<String> {
        let names = |of_guards: bool| {
            let is_wanted =
                |own: &&Arc<dyn Middleware>| self.guards.iter().any(|name| name == own.name()) == of_guards;
            let channels =
                self.middleware.iter().filter(is_wanted).flat_map(|middleware| middleware.channels());
            channels.map(|channel| channel.name().to_owned()).collect::<BTreeSet<_>>()
        };
        let mut taken = names(false);
        let own = self.channels.iter().map(ChannelSpec::name);
        let own = own.filter(|name| !self.parent_channels.iter().any(|parents| parents == name));
        taken.extend(own.chain([MESSAGES.name()]).map(str::to_owned));
        names(true).difference(&taken).cloned().collect()
    }

    /// The channels of the middleware that it inherited whole.
    fn inherited_channels(&self) -> Vec<String> {
        let inherited =
            self.middleware.iter().filter(|own| self.inherited.iter().any(|name| name == own.name()));
        inherited.flat_map(|own| own.channels()).map(|channel| channel.name().to_owned()).collect()
    }

    fn gather_rules(
        &self,
        tools: &[Tool],
        sources: Option<&Sources>,
        mistakes: &mut Vec<String>,
    ) -> Vec<ApprovalRule> {
        let has_tool = |rule: &ApprovalRule| tools.iter().any(|tool| rule.is_for(tool.name()));
        let may_get_tool = |rule: &ApprovalRule| {
            let layout = sources.into_iter().flat_map(|sources| &sources.layout);
            layout.filter_map(|tool| tool.source.as_ref()).any(|source| rule.may_be_for(source.prefix()))
        };
        for rule in &self.rules {
            let name = rule.tool();
            // A whole name that no tool has yet is more likely a slip than a tool to come.
            if !(has_tool(rule) || rule.is_optional || (name.ends_with('*') && may_get_tool(rule))) {
                let known = listed(tools.iter().map(Tool::name));
                mistakes
                    .push(format!("`interrupt_on` names the unknown tool `{name}`; the tools are {known}"));
            } else if rule.allowed.is_empty() {
                mistakes
                    .push(format!("the approval rule for `{name}` allows no decision; allow at least one"));
            }
        }
        let of_middleware = self
            .middleware
            .iter()
            .flat_map(|middleware| middleware.approval_rules())
            .filter(|rule| has_tool(rule) || may_get_tool(rule));
        self.rules.iter().cloned().chain(of_middleware).map(|rule| judging_both_forms(rule, tools)).collect()
    }
}

debug_fields!(AgentBuilder { name, tools, middleware });

impl Agent {
    /// A plain agent: it has only the prompt, tools and middleware that you give it.
    pub fn builder(model: impl ChatModel + 'static) -> AgentBuilder {
        AgentBuilder::new(Some(Arc::new(model)))
    }
}
