//! Handing work to sub-agents, through the tool `task`.

mod subagent;

use std::collections::BTreeSet;
use std::sync::Arc;

use deep_models::ToolSpec;
use serde::Deserialize;
use serde_json::json;

pub use self::subagent::SubAgent;
use crate::error::listed;
use crate::{BuildError, Middleware, Tool, ToolContext, ToolError};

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
    agents: Vec<SubAgent>,
    description: String,
    instructions: String,
}

impl SubAgents {
    /// With these sub-agents.
    pub fn new(agents: impl IntoIterator<Item = SubAgent>) -> Self {
        Self {
            agents: agents.into_iter().collect(),
            description: DESCRIPTION.to_owned(),
            instructions: INSTRUCTIONS.to_owned(),
        }
    }

    /// Replaces the tool's description. The list of sub-agents still follows it.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Replaces its part of the system prompt.
    pub fn with_instructions(self, instructions: impl Into<String>) -> Self {
        Self { instructions: instructions.into(), ..self }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    description: String,
    subagent_type: String,
}

impl Middleware for SubAgents {
    fn name(&self) -> &str {
        "subagents"
    }

    fn tools(&self) -> Vec<Tool> {
        if self.agents.is_empty() {
            return Vec::new();
        }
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
        let catalogue = self.agents.iter().map(|agent| format!("\n- {}: {}", agent.name, agent.description));
        let description = format!("{}\n\nThe sub-agents:{}", self.description, catalogue.collect::<String>());
        let agents: Arc<[SubAgent]> = self.agents.clone().into();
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
                agent.run(description, context).await
            }
        };
        // The sub-agent's own checkpoints are its record.
        vec![Tool::from_spec(ToolSpec::new("task", description, schema), task).without_journal()]
    }

    fn instructions(&self) -> Option<String> {
        (!self.agents.is_empty()).then(|| self.instructions.clone())
    }

    fn validate(&self) -> Result<(), BuildError> {
        let mut names = BTreeSet::new();
        let repeated = self.agents.iter().filter(|agent| !names.insert(&agent.name));
        BuildError::unless_empty(
            repeated.map(|agent| format!("two sub-agents are named `{}`; rename one", agent.name)).collect(),
        )
    }
}
