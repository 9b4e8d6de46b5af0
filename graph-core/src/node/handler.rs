//! A node's error handler.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Node, call_contained};
use crate::codec;
use crate::erased::Erased;
use crate::state::typed;
use crate::task::{Call, KeepCause, NodeFn, NodeFuture};
use crate::{Context, Error, ErrorKind, NodeOutput, NodeResult, State, Target};

/// What an [error handler](Node::on_error) is told. [`Context::node`] names the node that failed.
#[non_exhaustive]
pub struct NodeFailure {
    /// The error of the last attempt, as it was saved: its kind and message, and what [`Node::keep_error`] names.
    pub error: Error,
    payload: Option<Erased>,
    context: Context,
}

impl NodeFailure {
    /// The payload of the task that failed, if that was a send to `target`.
    pub fn payload<P: 'static>(&self, target: &Target<P>) -> Option<&P> {
        self.payload.as_ref().filter(|_| self.context.node() == target.name())?.as_any().downcast_ref()
    }
}

impl<S: State> Node<S> {
    /// Runs `handler` in the node's place once the node has failed and its retries are spent.
    ///
    /// The handler's result is the task's. The node's edges, joins and branches do not fire, so the path ends here
    /// unless the handler returns a [`Command`](crate::Command) that goes on. The failure is saved first: if the
    /// handler pauses, fails or is killed, a resume runs the handler again and not the node.
    ///
    /// A pause, a cancellation and a fault of the storage are no failures of the node, and do not reach the handler.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use graph_core::*;
    /// # #[derive(Clone, Default, State)] struct Order { problem: Text }
    /// # async fn ship(_: Arc<Order>, _: Context) -> NodeResult<()> { Ok(()) }
    /// let node = Node::new("ship", ship).routes_to(["refund"]).on_error(|failure, _, _| async move {
    ///     Ok(Command::new(Order::update().problem(failure.error.message())).goto("refund"))
    /// });
    /// ```
    pub fn on_error<F, Fut, O>(mut self, handler: F) -> Self
    where
        F: Fn(NodeFailure, Arc<S>, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = NodeResult<O>> + Send + 'static,
        O: NodeOutput<S>,
    {
        self.spec.policies.handler = Some(Handler::new(handler));
        self
    }

    /// Saves the node's own error with its failure if that is an `E`, so that the [handler](Node::on_error) can
    /// [`find`](Error::find) it. A handler sees only what is saved, and so does the same after a crash.
    pub fn keep_error<E>(mut self) -> Self
    where
        E: std::error::Error + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        self.spec.keep_cause = |effect| {
            effect.keeping_cause(
                |error| codec::decode(&codec::encode(error.find::<E>()?).ok()?).ok(),
                |json| Some(Box::new(serde_json::from_value::<E>(json).ok()?)),
            )
        };
        self
    }
}

#[derive(Clone)]
pub(super) struct Handler(Arc<dyn Fn(Error, Call) -> NodeFuture + Send + Sync>);

impl Handler {
    pub(super) fn new<S, F, Fut, O>(handler: F) -> Self
    where
        S: State,
        F: Fn(NodeFailure, Arc<S>, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = NodeResult<O>> + Send + 'static,
        O: NodeOutput<S>,
    {
        Self(Arc::new(move |error, Call { state, payload, context }| {
            let failure = NodeFailure { error, payload, context: context.clone() };
            super::boxed(typed(state).map(|state| handler(failure, state, context)))
        }))
    }

    /// One attempt of the handler.
    pub(super) fn attempt(&self, keep: KeepCause) -> NodeFn {
        let handler = self.0.clone();
        Arc::new(move |call| {
            let handler = handler.clone();
            Box::pin(async move {
                let (error, context) = call.context.take_over(keep).await?;
                handler(error, Call { context, ..call }).await
            })
        })
    }
}

pub(super) fn wrap(node: NodeFn, handler: NodeFn, keep: KeepCause) -> NodeFn {
    let shared = Arc::new((node, handler));
    Arc::new(move |call| {
        let shared = shared.clone();
        Box::pin(async move {
            let ((node, handler), context) = (&*shared, call.context.clone());
            if !context.has_saved_failure()? {
                match call_contained(node, call.clone()).await {
                    Err(error) if is_for_handler(&error) => {
                        // Another part of the node has paused, or was drained. The failure comes again after that.
                        context.task.ensure_running()?;
                        if context.is_replaying() {
                            // A failure that the record lacks is the difference to report.
                            return Err(error);
                        }
                        tracing::warn!(%error, "a node failed, and its error handler takes over");
                        context.save_failure(&error, keep).await?;
                    }
                    settled => return settled,
                }
            }
            let mut result = handler(call).await;
            // A command from a graph that the handler ran takes the place of its result.
            for command in result.iter_mut().chain(&mut context.task.log().handoff) {
                command.is_recovery = !command.to_parent;
            }
            result
        })
    })
}

/// Other kinds say that the run cannot go on just now, and a resume should try the node again.
fn is_for_handler(error: &Error) -> bool {
    use ErrorKind::{Embedder, Encode, InvalidFilter, InvalidRoute, InvalidUpdate};
    use ErrorKind::{Node, Panic, RecursionLimit, Refused, Timeout};
    matches!(error.kind(), Node | Timeout | Panic | Embedder | RecursionLimit | Refused)
        || matches!(error.kind(), InvalidUpdate | InvalidRoute | InvalidFilter | Encode)
}
