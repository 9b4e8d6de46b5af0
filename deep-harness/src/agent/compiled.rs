//! An agent that has been built.

use std::ops::Deref;
use std::sync::Arc;

use deep_models::{Message, ModelError, Role};
use graph_core::wire::JsonGraph;
use graph_core::{Channels, Error, ErrorKind, Graph, Update};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::messages::MESSAGES;
use super::stack::AgentTools;
use super::structured_output::RESPONSE;
use super::turn::returned;

/// A model in a loop with tools. It dereferences to its compiled [`Graph`], which runs it.
#[derive(Clone, Debug)]
pub struct Agent {
    pub(super) graph: Graph<Channels>,
    pub(super) needs_checkpointer: bool,
    pub(super) needs_store: bool,
    pub(super) shared_channels: Vec<String>,
    pub(super) inherited_channels: Vec<String>,
    pub(super) warnings: Vec<String>,
    pub(super) tools: Arc<AgentTools>,
}

impl Agent {
    /// The input for a run: one user message.
    pub fn input(prompt: impl Into<String>) -> Update<Channels> {
        Update::new().write(&MESSAGES, Message::user(prompt))
    }

    /// The agent's answer to the user's last message: its final text, or the results of tools that
    /// [return directly](crate::Tool::return_directly).
    ///
    /// `None` if its last reply has tool calls or is unfinished, as when it is paused, has failed, or a hook jumped
    /// to the end without adding a reply.
    pub fn answer(state: &Channels) -> Option<String> {
        if let Some(results) = returned(state) {
            return Some(results);
        }
        let mut since_user =
            state.get(&MESSAGES).ok()?.iter().rev().take_while(|message| message.role() != Role::User);
        let last = since_user.find(|message| message.role() == Role::Assistant)?;
        (last.tool_calls().is_empty() && ModelError::of_unfinished(last).is_none())
            .then(|| last.text().into())
    }

    /// The answer of an agent with a [response format](crate::AgentBuilder::response_format). It is an error if the
    /// last run has none, as when it is paused or a limit ended it.
    pub fn response<T: DeserializeOwned>(state: &Channels) -> graph_core::Result<T> {
        let response = state.get(&RESPONSE)?;
        T::deserialize(response).map_err(|error| {
            let why = match response {
                Value::Null => "the run has given no structured response".to_owned(),
                _ => format!("the structured response is not a `{}`: {error}", std::any::type_name::<T>()),
            };
            Error::new(ErrorKind::Incompatible, why)
        })
    }

    /// Whether it, or a sub-agent of it, can pause for approval.
    pub fn needs_checkpointer(&self) -> bool {
        self.needs_checkpointer
    }

    /// Whether it uses a store and was built without one, so that the graph around it must have one.
    pub fn needs_store(&self) -> bool {
        self.needs_store
    }

    /// The channels of its [parent's guards](crate::AgentBuilder::parent_guard). Run it
    /// [sharing](graph_core::Sharing::read_write) those.
    pub fn shared_channels(&self) -> &[String] {
        &self.shared_channels
    }

    /// The channels of the middleware that it has [inherited](crate::AgentBuilder::inherited_middleware). Run it
    /// [reading](graph_core::Sharing::read) those.
    pub fn inherited_channels(&self) -> &[String] {
        &self.inherited_channels
    }

    /// What in its settings is allowed but likely to fail, with the remedy. Each is also logged when it is built.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The tools that it was built with.
    pub fn tools(&self) -> &AgentTools {
        &self.tools
    }

    /// The compiled graph.
    pub fn into_graph(self) -> Graph<Channels> {
        self.graph
    }
}

impl Deref for Agent {
    type Target = Graph<Channels>;

    fn deref(&self) -> &Graph<Channels> {
        &self.graph
    }
}

impl From<Agent> for Graph<Channels> {
    fn from(agent: Agent) -> Self {
        agent.graph
    }
}

impl From<&Agent> for JsonGraph {
    fn from(agent: &Agent) -> Self {
        Self::from(&agent.graph)
    }
}

impl From<Agent> for JsonGraph {
    fn from(agent: Agent) -> Self {
        Self::from(agent.graph)
    }
}
