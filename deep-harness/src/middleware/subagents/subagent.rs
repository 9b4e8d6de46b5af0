use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use graph_core::{Graph, NodeResult, State};

use crate::{Agent, ToolContext, ToolError, ToolOutput};

type Runner = dyn Fn(&str, &str, &ToolContext) -> BoxFuture<'static, NodeResult<String>> + Send + Sync;

/// Something that an agent can hand work to: it gets a task's text, and gives one reply.
#[derive(Clone)]
#[must_use]
pub struct SubAgent {
    pub(super) name: String,
    pub(super) description: String,
    runner: Arc<Runner>,
    fallback: String,
}

impl SubAgent {
    /// Mounts any compiled graph. `input` makes its input from the task's text, and `reply` makes the reply from
    /// its output. Nothing else of its state reaches the parent.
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
        let (graph, reply) = (graph.clone(), Arc::new(reply));
        let runner: Arc<Runner> = Arc::new(move |name, task, context| {
            let reply = reply.clone();
            context.run_as(name, &graph, input(task)).map(move |output| Ok(reply(output?).into())).boxed()
        });
        let fallback = "The sub-agent finished without a reply.".to_owned();
        Self { name: name.into(), description: description.into(), runner, fallback }
    }

    /// Mounts an agent. The task is its one user message, and its answer is the reply.
    pub fn agent(name: impl Into<String>, description: impl Into<String>, agent: &Agent) -> Self {
        Self::graph(
            name,
            description,
            agent,
            |task| Agent::input(task),
            |state| Agent::answer(&state).unwrap_or_default(),
        )
    }

    /// What the parent is told when the reply is empty.
    pub fn with_fallback(self, reply: impl Into<String>) -> Self {
        Self { fallback: reply.into(), ..self }
    }

    pub(super) async fn run(&self, task: String, context: ToolContext) -> NodeResult<ToolOutput> {
        match (self.runner)(&self.name, &task, &context).await {
            Ok(reply) if reply.trim().is_empty() => Ok(self.fallback.as_str().into()),
            Ok(reply) => Ok(reply.into()),
            Err(error) => Err(match ToolError::of(&error) {
                Some(failure) if !failure.ends_run() => {
                    ToolError::new(format!("The sub-agent `{}` failed: {}", self.name, error.message()))
                        .with_code(failure.code())
                        .into()
                }
                _ => error,
            }),
        }
    }
}
