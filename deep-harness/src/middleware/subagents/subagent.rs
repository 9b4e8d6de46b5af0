use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use graph_core::reducer::Remember;
use graph_core::{Channel, Channels, Graph, NestedGraph, NodeResult, Sharing, State};

use super::{SubAgentSpec, history, merge};
use crate::backend::FILES;
use crate::middleware::LIMIT_REACHED;
use crate::{Agent, MESSAGES, ToolContext, ToolError, ToolOutput};

/// Before a sub-agent's name, it names the parent's channel for what that remembers.
pub(super) const MEMORY_PREFIX: &str = "subagent_memory.";

type Runner =
    dyn Fn(&SubAgent, &str, &ToolContext) -> BoxFuture<'static, NodeResult<ToolOutput>> + Send + Sync;

/// Something that an agent can hand work to: it gets a task's text, and gives one reply.
///
/// Mount a [`graph`](SubAgent::graph) or an [`agent`](SubAgent::agent), or declare one with a [`SubAgentSpec`],
/// which converts into this.
#[derive(Clone)]
#[must_use]
pub struct SubAgent {
    pub(crate) name: String,
    pub(super) description: String,
    pub(crate) kind: Kind,
    fallback: String,
    /// Whether all that it can change outside the state goes through tools, which a what-if run screens.
    pub(super) is_confined: bool,
    /// The parent's channel for its state, if it remembers.
    pub(super) memory: Option<Channel<Remember>>,
    has_history: bool,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Mounted {
        runner: Arc<Runner>,
        graph: NestedGraph,
        can_pause: bool,
        needs_store: bool,
        /// Whether its state is a conversation.
        has_messages: bool,
    },
    /// Why it cannot be mounted.
    #[cfg(feature = "async-subagents")]
    Mistake(String),
    /// Built together with its parent, whose settings fill its gaps.
    Declared(Box<SubAgentSpec>),
}

impl SubAgent {
    /// Mounts any compiled graph. `input` makes its input from the task's text, and `reply` makes the reply from
    /// its output. Nothing else of its state reaches the parent, and none of the parent's settings apply to it.
    ///
    /// ```
    /// # use graph_core::*;
    /// # use deep_harness::middleware::SubAgent;
    /// #[derive(Clone, Default, State)]
    /// struct Review {
    ///     text: Text,
    ///     verdict: Text,
    /// }
    /// # let graph = StateGraph::<Review>::new().edge(START, END).compile()?;
    ///
    /// let reviewer = SubAgent::graph(
    ///     "reviewer",
    ///     "Reviews one requirement.",
    ///     &graph,
    ///     |task| Review::update().text(task),
    ///     |review| review.verdict,
    /// );
    /// # Ok::<(), Error>(())
    /// ```
    pub fn graph<C: State, R: Into<String>>(
        name: impl Into<String>,
        description: impl Into<String>,
        graph: &Graph<C>,
        input: impl Fn(&str) -> C::Update + Send + Sync + 'static,
        reply: impl Fn(C) -> R + Send + Sync + 'static,
    ) -> Self {
        let (declared, graph, reply) = (NestedGraph::new(graph), graph.clone(), Arc::new(reply));
        let runner: Arc<Runner> = Arc::new(move |this, task, context| {
            let reply = reply.clone();
            context
                .run_sharing(&this.name, &graph, input(task), this.sharing(context))
                .map(move |ended| ended.map(|(end, writes)| ToolOutput::new(reply(end)).with_update(writes)))
                .boxed()
        });
        let kind = Kind::Mounted {
            runner,
            graph: declared,
            can_pause: false,
            needs_store: false,
            has_messages: false,
        };
        Self::unconfined(name.into(), description.into(), kind)
    }

    /// Mounts an agent. The task is its one user message, and its answer is the reply. If both agents keep files
    /// in their state, it starts with the parent's, and its changes are merged back.
    pub fn agent(name: impl Into<String>, description: impl Into<String>, agent: &Agent) -> Self {
        Self::new(name.into(), description.into(), Kind::agent(agent.clone(), Vec::new()))
    }

    /// Has it keep its state, such as its conversation, from one call to the next in a thread. Calls of one turn
    /// start from the same state, and later calls know of them all. A call that fails leaves nothing.
    pub fn remembering(self) -> Self {
        Self { memory: Some(Channel::named(format!("{MEMORY_PREFIX}{}", self.name)).private()), ..self }
    }

    /// Has each call start from the parent's conversation, as the parent's model sees it. See
    /// [`SubAgentSpec::parent_history`] for a declared one. It is a mistake for a [`graph`](Self::graph).
    pub fn with_parent_history(mut self) -> Self {
        if let Kind::Declared(spec) = &mut self.kind {
            spec.has_history = true;
        }
        Self { has_history: true, ..self }
    }

    /// What the parent is told when the reply is empty.
    pub fn with_fallback(self, reply: impl Into<String>) -> Self {
        Self { fallback: reply.into(), ..self }
    }

    /// Says of a mounted [`graph`](Self::graph) that its own nodes change only the state, the run's store, and files
    /// through [`Files`](crate::backend::Files). A what-if run then starts it without asking.
    pub fn confined(self) -> Self {
        Self { is_confined: true, ..self }
    }

    pub(super) fn new(name: String, description: String, kind: Kind) -> Self {
        let fallback = "The sub-agent finished without a reply.".to_owned();
        Self { name, description, kind, fallback, is_confined: true, memory: None, has_history: false }
    }

    pub(in crate::middleware) fn unconfined(name: String, description: String, kind: Kind) -> Self {
        Self { is_confined: false, ..Self::new(name, description, kind) }
    }

    /// Its line in the description of `task`.
    pub(super) fn listing(&self) -> String {
        let note = match self.memory {
            Some(_) => " (It remembers the tasks that you gave it before.)",
            None if self.has_history => " (Unlike other sub-agents, it does see this conversation.)",
            None => "",
        };
        format!("\n- {}: {}{note}", self.name, self.description)
    }

    pub(super) fn mistake(&self) -> Option<&str> {
        match &self.kind {
            #[cfg(feature = "async-subagents")]
            Kind::Mistake(why) => Some(why),
            _ if self.has_history && self.memory.is_some() => {
                Some("it cannot both remember its own conversation and start from its parent's; choose one")
            }
            Kind::Mounted { has_messages: false, .. } if self.has_history => {
                Some("a mounted graph has no conversation for its parent's history; mount an agent instead")
            }
            _ => None,
        }
    }

    /// Its graph, under the name that it runs as. A declared sub-agent has none until it is built.
    pub(super) fn nested_graph(&self) -> Option<NestedGraph> {
        let Kind::Mounted { graph, .. } = &self.kind else { return None };
        Some(graph.clone().named(self.name.as_str()))
    }

    fn sharing(&self, context: &ToolContext) -> Sharing<Channels> {
        self.memory.iter().fold(Sharing::new(context.state()), Sharing::remember)
    }

    pub(super) async fn run(&self, task: &str, context: &ToolContext) -> NodeResult<ToolOutput> {
        let Kind::Mounted { runner, .. } = &self.kind else {
            return Err(ToolError::new(format!("The sub-agent `{}` could not be built.", self.name)).into());
        };
        match runner(self, task, context).await {
            Ok(output) if output.text().trim().is_empty() => {
                Ok(ToolOutput::new(&self.fallback).with_update(output.update))
            }
            Ok(output) => Ok(output),
            Err(error) => Err(match ToolError::of(&error) {
                Some(failure) if !failure.ends_run() => {
                    let message = format!(
                        "The sub-agent `{}` failed, so its work is unfinished: {}",
                        self.name,
                        error.message()
                    );
                    let failure = ToolError::new(message).with_code(failure.code());
                    // As an error result it would use up the question, which a person may want to answer anew.
                    if context.has_failed_on_answer() { failure.ending_run().into() } else { failure.into() }
                }
                _ => error,
            }),
        }
    }
}

impl Kind {
    /// An agent that reads and writes these channels of its parent's, besides the files.
    pub(crate) fn agent(agent: Agent, mut channels: Vec<String>) -> Self {
        channels.extend(agent.shared_channels().iter().cloned());
        // Even if the user lists them: files come back through the merge, and the conversation not at all.
        channels.retain(|name| name != FILES.name() && name != MESSAGES.name());
        let mut read = agent.inherited_channels().to_vec();
        read.retain(|name| name != MESSAGES.name());
        read.push(FILES.name().to_owned());
        let (can_pause, needs_store) = (agent.needs_checkpointer(), agent.needs_store());
        let graph = agent.into_graph();
        let (declared, runner) = (NestedGraph::new(&graph), Self::converse(graph, read, channels));
        Self::Mounted { runner, graph: declared, can_pause, needs_store, has_messages: true }
    }

    /// A graph with `messages` that shares nothing with its parent.
    #[cfg(feature = "async-subagents")]
    pub(in crate::middleware) fn conversation(graph: Graph<Channels>) -> Self {
        let (declared, runner) = (NestedGraph::new(&graph), Self::converse(graph, Vec::new(), Vec::new()));
        Self::Mounted { runner, graph: declared, can_pause: false, needs_store: false, has_messages: true }
    }

    fn converse(graph: Graph<Channels>, read: Vec<String>, written: Vec<String>) -> Arc<Runner> {
        Arc::new(move |this, task, context| {
            let sharing = read.iter().fold(this.sharing(context), Sharing::read);
            let sharing = written.iter().fold(sharing, Sharing::read_write);
            let start = if this.has_history {
                history::start(context.state(), task, sharing)
            } else {
                Ok((Agent::input(task), sharing))
            };
            let running = match start {
                Ok((input, sharing)) => context.run_sharing(&this.name, &graph, input, sharing),
                Err(error) => return Box::pin(std::future::ready(Err(error))),
            };
            let context = context.clone();
            Box::pin(async move {
                let (output, writes) = running.await?;
                let mut reply = ToolOutput::new(Agent::answer(&output).unwrap_or_default());
                // What it did before a limit ended it is kept, but its notice is no result.
                reply.error_code =
                    output.get(&LIMIT_REACHED).ok().and_then(|code| code.as_deref()).map(str::to_owned);
                Ok(reply.with_update(writes).with_update(merge::propose(&context, &output)?))
            })
        })
    }
}

debug_fields!(SubAgent { name });
