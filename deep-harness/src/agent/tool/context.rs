use std::ops::Deref;
use std::sync::Arc;

use deep_models::{Role, ToolCall};
use graph_core::event::Modes;
use graph_core::{Channels, Context, Graph, NodeResult, ParentCall, Sharing, State, Text, Update};

use super::ToolEvent;
use crate::{MESSAGES, Origin, Scrubbers};

/// What a tool has besides its arguments. It dereferences to the engine's [`Context`], so a tool can also
/// `interrupt`, keep finished work with `once`, and run a graph.
#[derive(Clone, Debug)]
pub struct ToolContext {
    pub(in crate::agent) context: Context,
    pub(in crate::agent) state: Arc<Channels>,
    pub(in crate::agent) call: ToolCall,
    pub(in crate::agent) approved: bool,
}

impl ToolContext {
    /// The agent's state, with the writes of this turn's earlier calls that share a resource with this one.
    pub fn state(&self) -> &Arc<Channels> {
        &self.state
    }

    /// The call that is running.
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    /// Whether a person approved exactly this call, or edited it into what it is.
    pub fn is_approved(&self) -> bool {
        self.approved
    }

    /// As [`Context::run`], and the graph records that it runs for this call.
    pub fn run<C: State>(
        &self,
        graph: &Graph<C>,
        input: C::Update,
    ) -> impl Future<Output = NodeResult<C>> + Send + use<C> {
        self.for_this_call().run(graph, input)
    }

    /// As [`Context::run_as`], and the graph records that it runs for this call.
    pub fn run_as<C: State>(
        &self,
        name: &str,
        graph: &Graph<C>,
        input: C::Update,
    ) -> impl Future<Output = NodeResult<C>> + Send + use<C> {
        self.for_this_call().run_as(name, graph, input)
    }

    /// As [`Context::run_sharing`], and the graph records that it runs for this call.
    pub fn run_sharing<S: State, C: State>(
        &self,
        name: &str,
        graph: &Graph<C>,
        input: C::Update,
        sharing: Sharing<S>,
    ) -> impl Future<Output = NodeResult<(C, Update<S>)>> + Send + use<S, C> {
        self.for_this_call().run_sharing(name, graph, input, sharing)
    }

    /// As [`Context::scoped`], and the graphs that it runs record that they run for this call.
    #[must_use]
    pub fn scoped(&self, name: &str) -> Context {
        self.for_this_call().scoped(name)
    }

    /// Made only when needed, so that a call which runs no graph pays nothing.
    fn for_this_call(&self) -> Context {
        let messages = self.state.get(&MESSAGES).ok();
        let reply = messages.and_then(|all| all.iter().rfind(|message| message.role() == Role::Assistant));
        let item = reply.and_then(|reply| reply.id()).map(Text::from);
        self.context.for_call(ParentCall { id: Text::from(self.call.id()), item })
    }

    /// Reports how far the tool has come, as a [`ToolEvent::Progress`].
    pub async fn progress(&self, note: impl Into<serde_json::Value>) {
        if !self.is_streaming(Modes::CUSTOM) {
            return;
        }
        let mut note = note.into();
        if Scrubbers::of(self, Origin::ToolResult).json(&mut note).is_ok() {
            self.emit(ToolEvent::Progress { call: self.call.clone(), note }).await;
        }
    }
}

impl Deref for ToolContext {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}
