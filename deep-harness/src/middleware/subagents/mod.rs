//! Handing work to sub-agents, through the tool `task`.

mod history;
mod merge;
mod parent;
mod spec;
mod subagent;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use deep_models::{ChatModel, ToolSpec};
use graph_core::{ChannelSpec, Channels, Context, NodeResult};
use serde::Deserialize;
use serde_json::json;

pub(crate) use self::parent::Parent;
pub(crate) use self::spec::Inheritance;
pub use self::spec::SubAgentSpec;
pub(crate) use self::subagent::Kind;
pub use self::subagent::SubAgent;
use crate::agent::{Flow, Setup};
use crate::text::listed;
use crate::{AgentBuilder, BuildError, Middleware, Tool, ToolContext, ToolError};

pub(super) const TASK: &str = "task";

const DESCRIPTION: &str = "Hand a self-contained piece of work to a sub-agent and get back its one reply. The sub-agent \
sees none of this conversation, so put everything that it needs in `description`, and say what it should reply with.";

const INSTRUCTIONS: &str = "## Sub-agents

Use `task` for a piece of work that stands on its own and whose details you do not need, only its result. Several \
`task` calls in one turn run at the same time, so send independent pieces together. The user does not see a \
sub-agent's reply: tell them what matters in it.";

/// Adds the tool `task`, by which the model hands work to a [`SubAgent`].
///
/// The calls of one turn run concurrently. A sub-agent's events, questions, checkpoints, usage and cancellation
/// pass through the parent's run, and after a pause or a crash it goes on from where it was. If it fails, the
/// parent's model gets an error result and its siblings go on.
#[derive(Clone)]
#[must_use]
pub struct SubAgents {
    pub(crate) agents: Vec<SubAgent>,
    model: Option<Arc<dyn ChatModel>>,
    inherited: Inheritance,
    description: String,
    instructions: String,
    merge: merge::Settings,
    /// The agents with the declared ones built.
    built: OnceLock<Result<Arc<[SubAgent]>, BuildError>>,
}

impl SubAgents {
    /// With these sub-agents. On a plain agent, a declared one is a plain agent too.
    pub fn new(agents: impl IntoIterator<Item = impl Into<SubAgent>>) -> Self {
        Self {
            agents: agents.into_iter().map(Into::into).collect(),
            model: None,
            inherited: Inheritance::default(),
            description: DESCRIPTION.to_owned(),
            instructions: INSTRUCTIONS.to_owned(),
            merge: merge::Settings::default(),
            built: OnceLock::new(),
        }
    }

    /// Adds a sub-agent.
    pub fn with_subagent(mut self, agent: impl Into<SubAgent>) -> Self {
        self.agents.push(agent.into());
        Self { built: OnceLock::new(), ..self }
    }

    /// The model of the declared sub-agents that have none of their own.
    pub fn with_default_model(self, model: impl ChatModel + 'static) -> Self {
        Self { model: Some(Arc::new(model)), built: OnceLock::new(), ..self }
    }

    /// The tools of the declared sub-agents that have none of their own.
    pub fn with_default_tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.inherited.tools = tools.into_iter().collect();
        Self { built: OnceLock::new(), ..self }
    }

    /// Built on their own, which is enough to tell their mistakes and needs.
    fn built(&self) -> &Result<Arc<[SubAgent]>, BuildError> {
        self.built.get_or_init(|| self.build_under(&Parent::default()))
    }

    fn build_under(&self, parent: &Parent) -> Result<Arc<[SubAgent]>, BuildError> {
        let mut inherited = self.inherited.clone();
        inherited.rules.extend(parent.approval_rules());
        let agents = build_declared(self.agents.clone(), |spec| {
            let no_model = || BuildError::new("it has no model; give it one, or call `with_default_model`");
            if spec.permissions.is_some() || !spec.skills.is_empty() {
                let remedy = "use a deep agent, or give it `Filesystem` or `Skills` as middleware";
                return Err(BuildError::new(format!(
                    "its permissions and skills need its parent's files; {remedy}"
                )));
            }
            let model = spec.model.clone().or_else(|| self.model.clone()).ok_or_else(no_model)?;
            let (builder, passed) = parent.pass_on(model, &spec.middleware);
            let builder = parent.prompts_for(spec).fold(builder, AgentBuilder::system_prompt);
            let builder =
                passed.iter().chain(&spec.middleware).cloned().fold(builder, AgentBuilder::middleware);
            Ok(Kind::agent(spec.configure(builder, &inherited).build()?, Vec::new()))
        });
        agents.map(Arc::from)
    }

    fn task_tool(&self, agents: Arc<[SubAgent]>) -> Tool {
        let names: Vec<_> = self.agents.iter().map(|agent| agent.name.as_str()).collect();
        let schema = json!({
            "type": "object",
            "properties": {
                "description": { "type": "string", "description": "The work, with all the context that it needs." },
                "subagent_type": { "type": "string", "description": "The sub-agent to hand it to.", "enum": names },
            },
            "required": ["description", "subagent_type"],
            "additionalProperties": false,
        });
        let catalogue = self.agents.iter().map(SubAgent::listing);
        let description = format!("{}\n\nThe sub-agents:{}", self.description, catalogue.collect::<String>());
        let task = move |Arguments { description, subagent_type }, context: ToolContext| {
            let agents = agents.clone();
            async move {
                let Some(agent) = agents.iter().find(|agent| agent.name == subagent_type) else {
                    let known = listed(agents.iter().map(|agent| &agent.name));
                    let message = format!(
                        "There is no sub-agent `{subagent_type}`. Set `subagent_type` to one of: {known}."
                    );
                    return Err(ToolError::new(message).with_code(ToolError::INVALID_ARGUMENTS).into());
                };
                agent.run(&description, &context).await
            }
        };
        let unconfined: Vec<_> =
            self.agents.iter().filter(|agent| !agent.is_confined).map(|agent| agent.name.clone()).collect();
        // The sub-agent's own checkpoints are its record.
        Tool::from_spec(ToolSpec::new(TASK, description, schema), task).without_journal().confined_when(
            move |arguments, _| unconfined.iter().all(|name| arguments["subagent_type"] != *name),
        )
    }

    /// Replaces the tool's description. The list of sub-agents still follows it.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// The longest state file whose concurrent changes are merged line by line; in a longer one they conflict.
    /// The default is 5,000, since comparing lines can take time quadratic in their number.
    pub fn with_max_merged_lines(mut self, lines: usize) -> Self {
        self.merge.max_lines = lines;
        self
    }

    /// Replaces what the model is told of a conflict. `{paths}` stands for the files.
    pub fn with_conflict_note(mut self, text: impl Into<String>) -> Self {
        self.merge.conflict_note = text.into();
        self
    }

    /// Replaces its part of the system prompt.
    pub fn with_instructions(self, instructions: impl Into<String>) -> Self {
        Self { instructions: instructions.into(), ..self }
    }
}

impl Default for SubAgents {
    fn default() -> Self {
        Self::new(Vec::<SubAgent>::new())
    }
}

/// Builds each declared sub-agent with `build`, and gathers the mistakes of all.
pub(crate) fn build_declared(
    mut agents: Vec<SubAgent>,
    build: impl Fn(&SubAgentSpec) -> Result<Kind, BuildError>,
) -> Result<Vec<SubAgent>, BuildError> {
    let (mut mistakes, mut names) = (Vec::new(), BTreeSet::new());
    for agent in &mut agents {
        if agent.name.trim().is_empty() {
            mistakes.push("a sub-agent has no name; give it one that the model can call it by".to_owned());
        } else if !names.insert(agent.name.clone()) {
            mistakes.push(format!("two sub-agents are named `{}`; rename one", agent.name));
        }
        mistakes.extend(agent.mistake().map(|why| format!("sub-agent `{}`: {why}", agent.name)));
        let Kind::Declared(spec) = &agent.kind else { continue };
        match build(spec) {
            Ok(built) => agent.kind = built,
            Err(error) => mistakes
                .extend(error.mistakes().iter().map(|why| format!("sub-agent `{}`: {why}", agent.name))),
        }
    }
    BuildError::unless_empty(mistakes).map(|()| agents)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    description: String,
    subagent_type: String,
}

#[async_trait]
impl Middleware for SubAgents {
    fn name(&self) -> &str {
        "subagents"
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        let memories = self.agents.iter().filter_map(|agent| agent.memory.as_ref()).map(ChannelSpec::from);
        [merge::PROPOSALS.spec()].into_iter().chain(memories).collect()
    }

    fn tools(&self) -> Vec<Tool> {
        if self.agents.is_empty() {
            return Vec::new();
        }
        vec![self.task_tool(self.built().clone().unwrap_or_default())]
    }

    fn setup(&self, setup: &mut Setup) {
        setup.optional_channels(subagent::MEMORY_PREFIX);
        let agents = match self.built() {
            Ok(agents) => agents,
            Err(error) => return setup.mistakes(error.mistakes()),
        };
        if agents.iter().any(|agent| matches!(agent.kind, Kind::Mounted { can_pause: true, .. })) {
            setup.require_checkpointer();
        }
        if agents.iter().any(|agent| matches!(agent.kind, Kind::Mounted { needs_store: true, .. })) {
            setup.require_store();
        }
        if setup.is_tool_node() && agents.iter().any(|agent| agent.memory.is_some()) {
            setup.mistake(
                "a sub-agent cannot remember in a tool node, which starts anew each turn; use an agent",
            );
        }
        if self.agents.is_empty() || !setup.tools().has(TASK) {
            return;
        }
        setup.add_instructions(&self.instructions);
        // Only here are the agent's guards known.
        match self.build_under(&Parent::of(setup)) {
            Ok(agents) => {
                agents.iter().filter_map(SubAgent::nested_graph).for_each(|graph| setup.may_run(graph));
                setup.replace_tool(self.task_tool(agents));
            }
            Err(error) => setup.mistakes(error.mistakes()),
        }
    }

    // Whichever phase follows the tools merges what sub-agents changed: new input and a jump can skip the model.

    async fn before_agent(&self, state: &Arc<Channels>, _: &Context) -> NodeResult<Flow> {
        merge::settle(state, &self.merge).map(Flow::from)
    }

    async fn before_model(&self, state: &Arc<Channels>, _: &Context) -> NodeResult<Flow> {
        merge::settle(state, &self.merge).map(Flow::from)
    }

    async fn after_agent(&self, state: &Arc<Channels>, _: &Context) -> NodeResult<Flow> {
        merge::settle(state, &self.merge).map(Flow::from)
    }
}

debug_fields!(SubAgents { agents });
