//! The deep agent: a plain agent with the built-in middleware in a fixed order.

mod profile;
mod stack;

use std::sync::Arc;

use deep_models::ChatModel;
use deep_models::structured::Structured;
use graph_core::{ChannelSpec, Channels, Checkpointer, Migration, NestedGraph, NodeResult, Opening, Store};
use serde::de::DeserializeOwned;

use self::profile::Profiles;
pub use self::profile::{GeneralPurpose, Profile};
use crate::backend::{Backend, StateBackend};
use crate::middleware::{
    Filesystem, Inheritance, MemorySource, Permission, SkillFolders, SubAgent, SubAgents, Summarization,
};
use crate::{Agent, AgentBuilder, ApprovalRule, BuildError, Middleware, Tool};

/// Sets up an [`Agent`] that plans, works with files, delegates, and keeps its context within bounds.
///
/// Its middleware is, outermost first: `todos`, `skills`, `filesystem`, `subagents`, `summarization`, yours,
/// the profile's, `model_fallback` if you add one, `model_retry`, `patch_tool_calls` and `memory`.
/// One of yours with a built-in's name takes its place. `message_eviction`, `model_router` and `tool_search` go just
/// before `summarization`.
///
/// ```
/// use deep_harness::Agent;
/// use deep_harness::middleware::SubAgentSpec;
///
/// # let model = deep_models::ScriptedModel::new([]);
/// let agent = Agent::deep(model)
///     .system_prompt("You edit a newsletter.")
///     .subagent(SubAgentSpec::new("checker", "Checks the facts in one file.").only_tools(["read_file", "grep"]))
///     .build()?;
/// # Ok::<(), deep_harness::BuildError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct DeepAgentBuilder {
    model: Arc<dyn ChatModel>,
    /// Holds the settings that only the main agent has.
    main: AgentBuilder,
    base_prompt: Option<String>,
    prompts: Vec<String>,
    inherited: Inheritance,
    channels: Vec<ChannelSpec>,
    migrations: Vec<Migration>,
    may_run: Vec<NestedGraph>,
    middleware: Vec<Arc<dyn Middleware>>,
    filesystem: Filesystem,
    permissions: Option<Vec<Permission>>,
    subagents: SubAgents,
    summarization: Summarization,
    skills: SkillFolders,
    memory_files: Vec<String>,
    memory_sources: Vec<MemorySource>,
    context_window: Option<usize>,
    fatal_codes: Vec<String>,
    max_error_bytes: Option<usize>,
    max_repeated_turns: Option<u32>,
    profiles: Profiles,
    /// The agent's own adjustments, which go over every profile.
    overrides: Profile,
    snapshots: Option<Arc<MakeSnapshots>>,
}

/// Gives the middleware for the main agent's file tools. As a function, it leaves the code for snapshots out of programs
/// that take none.
type MakeSnapshots = dyn Fn(&Filesystem) -> Arc<dyn Middleware> + Send + Sync;

impl Agent {
    /// A deep agent: it has a todo list, files, sub-agents and summarization from the start.
    pub fn deep(model: impl ChatModel + 'static) -> DeepAgentBuilder {
        let model: Arc<dyn ChatModel> = Arc::new(model);
        DeepAgentBuilder {
            main: Self::builder(model.clone()),
            model,
            base_prompt: None,
            prompts: Vec::new(),
            inherited: Inheritance::default(),
            channels: Vec::new(),
            migrations: Vec::new(),
            may_run: Vec::new(),
            middleware: Vec::new(),
            filesystem: Filesystem::new(StateBackend::new()),
            permissions: None,
            subagents: SubAgents::default(),
            summarization: Summarization::new(),
            skills: SkillFolders::default(),
            memory_files: Vec::new(),
            memory_sources: Vec::new(),
            context_window: None,
            fatal_codes: Vec::new(),
            max_error_bytes: None,
            max_repeated_turns: None,
            profiles: Profiles::default(),
            overrides: Profile::default(),
            snapshots: None,
        }
    }
}

impl DeepAgentBuilder {
    /// Names its graph. The default is `agent`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { main: self.main.name(name), ..self }
    }

    /// Adds a paragraph to the system prompt, after the base prompt and before the middleware's instructions.
    pub fn system_prompt(mut self, prompt: impl Into<String>) -> Self {
        self.prompts.push(prompt.into());
        self
    }

    /// Replaces the text that the system prompt starts with, for sub-agents too. It may be empty.
    pub fn base_prompt(self, prompt: impl Into<String>) -> Self {
        Self { base_prompt: Some(prompt.into()), ..self }
    }

    /// Adds a tool. Having the name of a built-in tool is a mistake.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Adds tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.inherited.tools.extend(tools);
        self
    }

    /// Leaves out a tool, for sub-agents too. A name that no tool has is ignored.
    pub fn without_tool(mut self, name: impl Into<String>) -> Self {
        self.overrides.excluded_tools.push(name.into());
        self
    }

    /// Replaces what the model is told about a tool, for sub-agents too.
    pub fn describe_tool(mut self, name: impl Into<String>, description: impl Into<String>) -> Self {
        self.overrides.tool_descriptions.insert(name.into(), description.into());
        self
    }

    /// Adds a middleware, or replaces the built-in one of its name.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }

    /// Leaves out a middleware, for sub-agents too. `filesystem`, `subagents` and unknown names are mistakes.
    pub fn without_middleware(mut self, name: impl Into<String>) -> Self {
        self.overrides.excluded_middleware.push(name.into());
        self
    }

    /// Makes each run end with an answer of this type. [`Agent::response`] reads it back.
    pub fn response_format<T: DeserializeOwned + 'static>(self, format: Structured<T>) -> Self {
        Self { main: self.main.response_format(format), ..self }
    }

    /// Adds a channel for tools to read and write. Declared sub-agents start with its value, and their writes
    /// come back unless it is private.
    pub fn channel(mut self, channel: impl Into<ChannelSpec>) -> Self {
        self.channels.push(channel.into());
        self
    }

    /// As [`AgentBuilder::may_run`], for declared sub-agents too.
    pub fn may_run(mut self, graph: NestedGraph) -> Self {
        self.may_run.push(graph);
        self
    }

    /// As [`AgentBuilder::migration`], for declared sub-agents too.
    pub fn migration(mut self, migration: Migration) -> Self {
        self.migrations.push(migration);
        self
    }

    /// As [`AgentBuilder::on_open`], for the main agent.
    pub fn on_open<Fut>(self, hook: impl Fn(Opening<Channels>) -> Fut + Clone + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = NodeResult<()>> + Send + 'static,
    {
        Self { main: self.main.on_open(hook), ..self }
    }

    /// Where its files are. The default is the [`StateBackend`]. The file tools' settings stay as they are.
    pub fn backend(self, backend: impl Backend) -> Self {
        Self { filesystem: self.filesystem.with_backend(backend), ..self }
    }

    /// As [`backend`](Self::backend), with the file tools' settings.
    pub fn filesystem(self, filesystem: Filesystem) -> Self {
        Self { filesystem, ..self }
    }

    /// Keeps a snapshot of the backend's folder for each checkpoint, in the file `store`, so that a thread can be
    /// [rewound](crate::rewind) with its files. See [`Snapshots`](crate::middleware::Snapshots).
    #[cfg(feature = "snapshots")]
    pub fn snapshots(self, store: impl Into<crate::backend::snapshot::SnapshotStore>) -> Self {
        let store = store.into();
        let make =
            move |files: &Filesystem| Arc::new(crate::middleware::Snapshots::new(files, store.clone())) as _;
        Self { snapshots: Some(Arc::new(make)), ..self }
    }

    /// Rules for the file tools, in the place of any that the filesystem has. They bind declared sub-agents too.
    pub fn permissions(self, permissions: impl IntoIterator<Item = Permission>) -> Self {
        Self { permissions: Some(permissions.into_iter().collect()), ..self }
    }

    /// Adds a sub-agent: a mounted graph or agent, or a declared one.
    pub fn subagent(self, subagent: impl Into<SubAgent>) -> Self {
        Self { subagents: self.subagents.with_subagent(subagent), ..self }
    }

    /// Replaces the text on sub-agents in the system prompt.
    pub fn subagent_instructions(self, instructions: impl Into<String>) -> Self {
        Self { subagents: self.subagents.with_instructions(instructions), ..self }
    }

    /// See [`SubAgents::with_max_merged_lines`].
    pub fn max_merged_lines(self, lines: usize) -> Self {
        Self { subagents: self.subagents.with_max_merged_lines(lines), ..self }
    }

    /// See [`SubAgents::with_conflict_note`].
    pub fn conflict_note(self, text: impl Into<String>) -> Self {
        Self { subagents: self.subagents.with_conflict_note(text), ..self }
    }

    /// Leaves out the sub-agent `general-purpose`, which otherwise has the agent's model, tools and skills.
    pub fn without_general_purpose(mut self) -> Self {
        self.overrides.general_purpose.enabled = Some(false);
        self
    }

    /// How long conversations are summarized, for sub-agents too.
    pub fn summarization(self, summarization: Summarization) -> Self {
        Self { summarization, ..self }
    }

    /// The model's context window in tokens, in the place of what the model or its profile says.
    pub fn context_window(self, tokens: usize) -> Self {
        Self { context_window: Some(tokens), ..self }
    }

    /// Adds folders of the backend that hold skills, each as `<name>/SKILL.md`.
    pub fn skills(mut self, folders: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.skills.extend(folders);
        self
    }

    /// Adds files of the backend, such as `/AGENTS.md`, to the system prompt.
    pub fn memory(mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.memory_files.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Adds a memory file from elsewhere, such as the user's own. These come before the backend's.
    pub fn memory_source(mut self, source: MemorySource) -> Self {
        self.memory_sources.push(source);
        self
    }

    /// Makes calls wait for a person's approval, in declared sub-agents too.
    pub fn interrupt_on(mut self, rule: impl Into<ApprovalRule>) -> Self {
        self.inherited.rules.push(rule.into());
        self
    }

    /// Fails the run when a call fails with this [code](crate::ToolError), in a declared sub-agent too.
    pub fn end_run_on(mut self, code: impl Into<String>) -> Self {
        self.fatal_codes.push(code.into());
        self
    }

    /// As [`AgentBuilder::max_error_bytes`], for declared sub-agents too.
    pub fn max_error_bytes(self, bytes: usize) -> Self {
        Self { max_error_bytes: Some(bytes), ..self }
    }

    /// As [`AgentBuilder::max_repeated_turns`], for declared sub-agents too.
    pub fn max_repeated_turns(self, turns: u32) -> Self {
        Self { main: self.main.max_repeated_turns(turns), max_repeated_turns: Some(turns), ..self }
    }

    /// Registers a profile for `provider`, `provider:family` or `*:family`, where a family is the start of a
    /// model's name, such as `gpt-4o`. The key `*` is every model. The longer family wins, then the provider.
    pub fn profile(mut self, key: &str, profile: Profile) -> Self {
        self.profiles.register(key, profile);
        self
    }

    /// Saves its threads.
    pub fn checkpointer(self, checkpointer: impl Checkpointer) -> Self {
        Self { main: self.main.checkpointer(checkpointer), ..self }
    }

    /// Gives its tools, hooks and sub-agents a store.
    pub fn store(self, store: impl Store) -> Self {
        Self { main: self.main.store(store), ..self }
    }

    /// Says that it will run inside another graph, whose checkpointer then serves its approvals.
    pub fn nested(self) -> Self {
        Self { main: self.main.nested(), ..self }
    }

    /// Checks the settings, and compiles the agent and its declared sub-agents.
    pub fn build(mut self) -> Result<Agent, BuildError> {
        if let Some(permissions) = self.permissions.take() {
            self.filesystem = self.filesystem.with_permissions(permissions);
        }
        if let Some(make) = self.snapshots.take() {
            self.middleware.push(make(&stack::main_filesystem(&self)));
        }
        stack::build_main(&self)
    }
}

impl std::fmt::Debug for DeepAgentBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DeepAgentBuilder")
            .field("model", &self.model.name())
            .field("tools", &self.inherited.tools)
            .field("middleware", &self.middleware)
            .finish_non_exhaustive()
    }
}
