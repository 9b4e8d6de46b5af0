//! agent.toml, and the agent that it describes. Each module has some of its tables, and maps them to the
//! library's builders; what is not set keeps the library's default.

mod async_subagent;
mod backend;
mod codes;
mod consent;
mod copy;
mod external;
mod guards;
mod imported;
mod judging;
mod knowledge;
mod langsmith;
mod limits;
mod mcp;
mod model;
mod number;
mod parse;
mod pii;
mod profile;
mod reach;
mod remote_subagent;
mod response;
mod retry;
mod sandbox;
mod search;
mod settings;
mod snapshots;
mod store;
mod subagent;
mod summarization;
mod tool_names;
mod tools;
mod trimming;
mod user_files;
mod users;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use deep_harness::backend::Backend;
use deep_harness::backend::snapshot::{SnapshotLimits, SnapshotStore};
use deep_harness::mcp::{McpClient, McpSettings};
use deep_harness::middleware::{
    AsyncSubAgents, Filesystem, MemoryFiles, Permission, Skills, Steering, Todos, Waiting,
};
use deep_harness::{Agent, DeepAgentBuilder, Recording};
use serde::Deserialize;

use self::async_subagent::RemoteAgent;
use self::backend::{Host, Shell, Storage};
use self::codes::ToolCode;
pub(crate) use self::imported::set_up_store;
use self::judging::{Reviews, Router, Rubric};
use self::knowledge::{MemoryOptions, SkillFolder, SkillOptions};
use self::limits::{Budget, Limits};
use self::model::{ModelSpec, Models};
use self::parse::Switch;
use self::profile::{GeneralPurpose, Profile};
use self::remote_subagent::RemoteSubAgent;
use self::response::ResponseFormat;
use self::retry::{Fallback, ModelRetries, ToolRetries};
use self::search::Search;
pub(crate) use self::settings::Settings;
use self::subagent::SubAgent;
use self::summarization::Summaries;
use self::tool_names::{ToolName, ToolSet};
use self::tools::{FileTools, InterruptOn};
use self::trimming::{Editing, Eviction, Searchable, Selector};
pub(crate) use self::user_files::is_folder_of;
pub(crate) use self::users::Callers;
use crate::exit::{Failure, Result};
use crate::flags::{AgentFlags, Place};
use crate::terminal;

/// The name that marks a thread as this program's.
pub(crate) const GRAPH: &str = "deepgraph";

/// The agent that the flags describe. It still needs the database, as its checkpointer and its store.
pub(crate) async fn agent(flags: &AgentFlags, place: &Place) -> Result<Agent> {
    Ok(setup(flags, place).await?.agent)
}

/// An agent, and what a chat must know of its parts.
pub(crate) struct Setup<A = Agent> {
    pub agent: A,
    pub backend: Arc<dyn Backend>,
    /// The file tools on that backend, with the main agent's permissions.
    pub files: Filesystem,
    /// The main model's name.
    pub model: String,
    /// Whether it has PII rules, so that no prompt may be kept as it was typed.
    pub has_pii: bool,
    pub servers: Vec<McpClient>,
}

/// As [`agent`], with those parts.
pub(crate) async fn setup(flags: &AgentFlags, place: &Place) -> Result<Setup> {
    setup_with(flags, place, None).await
}

/// As [`setup`], but offline if there is a `recording`. The MCP tools are then the recorded ones, the models need no
/// key, and no server or sandbox is started.
pub(crate) async fn setup_with(
    flags: &AgentFlags,
    place: &Place,
    recording: Option<Recording>,
) -> Result<Setup> {
    setup_on(flags, place, recording, None).await
}

/// As [`agent`], on a copy of its files. That there is no `copy` matters only to an agent with real files.
pub(crate) async fn agent_on_copy(flags: &AgentFlags, place: &Place, copy: Result<&Path>) -> Result<Agent> {
    Ok(setup_on(flags, place, None, Some(copy)).await?.agent)
}

async fn setup_on(
    flags: &AgentFlags,
    place: &Place,
    recording: Option<Recording>,
    copy: Option<Result<&Path>>,
) -> Result<Setup> {
    let mut settings = Settings::read(flags.config.as_deref(), place)?;
    if settings.source.is_some() && !settings.is_named && !flags.quiet {
        terminal::note(format_args!("Using {}", settings.host.settings[0].display()));
    }
    let outside = settings.resolve_tools(recording.as_ref().map(Recording::tools)).await?;
    settings.adapt_to_thread(flags, place).await;
    let guard = settings.has_default_files(flags).then_some(imported::refuse_deepagents);
    settings.host.recording = recording;
    let Settings { mut config, host, .. } = settings;
    if let Some(root) = &flags.root {
        config.backend.move_to(root)?;
    }
    config.separate_users(&host)?;
    if let Some(copy) = copy {
        config.move_to_copy(&host, copy)?;
    }
    let prices = || config.budget.as_ref().map(|budget| budget.build(None)).unwrap_or_default();
    let user_budget = config.users.as_ref().and_then(|users| users.budget(prices(), &place.opened));
    // A replay changes no file, so it has nothing to keep.
    let limits = config.snapshot_limits().filter(|_| host.recording.is_none());
    let limits = limits.filter(|_| config.may_snapshot(flags.quiet));
    if host.recording.is_none() {
        let items = std::mem::take(&mut config.store).build()?;
        place.items.get_or_init(|| items);
    }
    let Setup { agent, backend, files, model, has_pii, .. } = config.builder(&host).await?;
    let file = || {
        if has_pii || crate::database::has_key() {
            place.private_snapshot_file()
        } else {
            place.snapshot_file()
        }
    };
    let store = limits.map(|limits| file().map(|file| SnapshotStore::new(file).limits(limits)));
    let agent = agent
        .set(store.transpose()?, DeepAgentBuilder::snapshots)
        .set(user_budget, DeepAgentBuilder::middleware)
        .set(guard, DeepAgentBuilder::on_open);
    let invalid = |error| Failure::usage(format!("{}: {error}", host.settings[0].display()));
    let agent = agent.tools(outside.tools()).build().map_err(invalid)?;
    for warning in agent.warnings().iter().filter(|_| host.recording.is_none()) {
        terminal::note(format_args!("warning: {warning}"));
    }
    Ok(Setup { agent, backend, files, model, has_pii, servers: outside.servers })
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    system_prompt: Option<String>,
    base_prompt: Option<String>,
    instructions: Instructions,
    model: ModelSpec,
    max_input_tokens: Option<NonZeroUsize>,
    profiles: BTreeMap<String, Profile>,
    backend: Storage,
    routes: BTreeMap<String, Storage>,
    shell: Option<Switch<Shell>>,
    snapshots: Option<Switch<SnapshotLimits>>,
    store: store::Store,
    files: FileTools,
    tool_descriptions: BTreeMap<ToolName, String>,
    excluded_tools: Vec<ToolSet>,
    mcp: BTreeMap<String, McpSettings>,
    mcp_files: Vec<String>,
    search: Option<Search>,
    wait: bool,
    excluded_middleware: Vec<String>,
    steering: Option<bool>,
    end_run_on: Vec<ToolCode>,
    permissions: Vec<Permission>,
    allow_unguarded_execute: bool,
    interrupt_on: InterruptOn,
    subagents: Vec<SubAgent>,
    async_subagents: Vec<RemoteAgent>,
    remote_subagents: Vec<RemoteSubAgent>,
    max_merged_lines: Option<usize>,
    conflict_note: Option<String>,
    general_purpose: Option<Switch<GeneralPurpose>>,
    summarization: Option<Switch<Summaries>>,
    skills: Vec<SkillFolder>,
    skill_options: SkillOptions,
    memory: Vec<String>,
    memory_options: MemoryOptions,
    response_format: Option<ResponseFormat>,
    pii: Vec<pii::Rule>,
    pii_hash_key_env: Option<String>,
    tool_selector: Option<Switch<Selector>>,
    tool_search: Option<Searchable>,
    context_editing: Option<Switch<Editing>>,
    message_eviction: Option<Switch<Eviction>>,
    model_router: Option<Router>,
    rubric: Option<Rubric>,
    auto_approval: Option<Reviews>,
    limits: Limits,
    budget: Option<Budget>,
    retry: Option<Switch<ModelRetries>>,
    fallback: Option<Fallback>,
    tool_retry: Option<Switch<ToolRetries>>,
    users: Option<users::Users>,
}

/// `[instructions]`: each middleware's part of the system prompt.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct Instructions {
    todos: Option<String>,
    filesystem: Option<String>,
    subagents: Option<String>,
    async_subagents: Option<String>,
    skills: Option<String>,
    memory: Option<String>,
}

impl Config {
    async fn builder(self, host: &Host) -> Result<Setup<DeepAgentBuilder>> {
        let (window, texts) = (self.max_input_tokens.map(NonZeroUsize::get), self.instructions);
        let models = Models::new(self.model, window, host.recording.as_ref())?;
        let model = models.main()?;
        let model_name = deep_models::ChatModel::name(&model).to_owned();
        let has_lasting_shell = matches!(&self.shell, Some(Switch(Some(shell))) if shell.lasting);
        let backend = host.backend(self.backend, self.shell, self.routes).await?;
        let mut files = self
            .files
            .build(backend.clone())
            .with_permissions(self.permissions)
            .set(texts.filesystem, Filesystem::with_instructions);
        if self.allow_unguarded_execute {
            files = files.allow_unguarded_execute();
        }
        if has_lasting_shell {
            files = files.with_lasting_shell();
        }
        let skills = |folders: Vec<SkillFolder>, files: Filesystem| {
            let skills = (!folders.is_empty()).then(|| self.skill_options.clone().build(folders, files))?;
            Some(skills.set(texts.skills.as_ref(), Skills::with_instructions))
        };

        let mut agent = Agent::deep(model)
            .name(GRAPH)
            // Approval needs one at build time, and the database is not created until the agent is built.
            .checkpointer(graph_checkpoint::Memory::new())
            .filesystem(files.clone())
            .set(self.steering.unwrap_or(true).then(Steering::new), DeepAgentBuilder::middleware)
            .set(self.base_prompt, DeepAgentBuilder::base_prompt)
            .set(self.system_prompt, DeepAgentBuilder::system_prompt)
            .set(texts.subagents, DeepAgentBuilder::subagent_instructions)
            .set(texts.todos.map(|text| Todos::new().with_instructions(text)), DeepAgentBuilder::middleware)
            .set(skills(self.skills, files.clone()), DeepAgentBuilder::middleware)
            .set(self.wait.then(Waiting::new), DeepAgentBuilder::middleware)
            .set(self.tool_descriptions, |agent, (tool, text)| agent.describe_tool(tool, text))
            .set(ToolSet::all(self.excluded_tools), DeepAgentBuilder::without_tool)
            .set(self.excluded_middleware, DeepAgentBuilder::without_middleware)
            .set(self.max_merged_lines, DeepAgentBuilder::max_merged_lines)
            .set(self.conflict_note, DeepAgentBuilder::conflict_note)
            .set(self.end_run_on, |agent, code| agent.end_run_on(code.0))
            .set(self.interrupt_on.rules(), DeepAgentBuilder::interrupt_on)
            .set(self.general_purpose, profile::set_general_purpose)
            .set(self.profiles, |agent, (key, profile)| agent.profile(&key, profile.into()));
        agent = match self.summarization {
            Some(Switch(Some(summaries))) => agent.summarization(summaries.build(&models)?),
            Some(Switch(None)) => agent.without_middleware("summarization"),
            None => agent,
        };
        if !self.memory.is_empty() {
            let memory = self.memory_options.build(self.memory, files.backend())?;
            agent = agent.middleware(memory.set(texts.memory, MemoryFiles::with_instructions));
        }
        if !self.async_subagents.is_empty() {
            let remote = self.async_subagents.iter().map(|remote| remote.build(host.recording.is_some()));
            let remote = AsyncSubAgents::new(remote.collect::<Result<Vec<_>>>()?);
            agent = agent.middleware(remote.set(texts.async_subagents, AsyncSubAgents::with_instructions));
        }
        agent = agent.set(self.limits.repeated_turns, DeepAgentBuilder::max_repeated_turns);
        let (model_limits, tool_limits) = self.limits.build();
        agent = retry::set_model_recovery(agent, self.retry, self.fallback, &models)?
            .set(model_limits, DeepAgentBuilder::middleware)
            .set(tool_limits, DeepAgentBuilder::middleware)
            .set(self.budget.as_ref().map(|budget| budget.build(None)), DeepAgentBuilder::middleware)
            .set(
                self.tool_retry.and_then(|switch| switch.0).map(ToolRetries::build),
                DeepAgentBuilder::middleware,
            );
        let has_pii = !self.pii.is_empty();
        let selector = self.tool_selector.and_then(|switch| switch.0).map(|selector| selector.build(&models));
        agent = agent
            .set(pii::build(self.pii, self.pii_hash_key_env)?, DeepAgentBuilder::middleware)
            .set(selector.transpose()?, DeepAgentBuilder::middleware)
            .set(
                self.context_editing.and_then(|switch| switch.0).map(Editing::build),
                DeepAgentBuilder::middleware,
            )
            .set(self.response_format.map(|format| format.0), DeepAgentBuilder::response_format);
        let eviction = self.message_eviction.and_then(|switch| switch.0);
        agent = agent
            .set(self.tool_search.map(Searchable::build), DeepAgentBuilder::middleware)
            .set(eviction.map(Eviction::build), DeepAgentBuilder::middleware)
            .set(self.model_router.map(|it| it.build(&models)).transpose()?, DeepAgentBuilder::middleware)
            .set(self.rubric.map(|it| it.build(&models)).transpose()?, DeepAgentBuilder::middleware)
            .set(self.auto_approval.map(|it| it.build(&models)).transpose()?, DeepAgentBuilder::middleware);
        for subagent in self.subagents {
            agent = agent.subagent(subagent.build(&models, &files, self.budget.as_ref(), skills)?);
        }
        for remote in &self.remote_subagents {
            agent = agent.subagent(remote.build(host.recording.is_some())?);
        }
        Ok(Setup { agent, backend, files, model: model_name, has_pii, servers: Vec::new() })
    }
}

/// Lets a chain of builder calls take optional and repeated settings.
pub(crate) trait Configure: Sized {
    /// Calls `setter` for each value: not at all for `None` or an empty list.
    fn set<T>(self, values: impl IntoIterator<Item = T>, setter: impl FnMut(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, setter)
    }
}

impl<B> Configure for B {}
