use std::marker::PhantomData;
use std::sync::Arc;

use super::{Node, boxed, call_contained, erase};
use crate::command::RawCommand;
use crate::erased::Erased;
use crate::state::typed;
use crate::task::{Call, NodeFn, NodeFuture};
use crate::{Command, Context, NodeOutput, NodeResult, Result, State, Text};

type AroundFn = Arc<dyn Fn(Call, Context, NodeFn) -> NodeFuture + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    before: Vec<(Text, NodeFn)>,
    around: Vec<(Text, AroundFn)>,
    after: Vec<(Text, NodeFn)>,
}

/// Hooks are part of the node's task. Each sees the writes made before it, and all fold into the task's one
/// result. A hook's name, unique on its node, keys its questions and journal entries, so adding or removing
/// another hook does not disturb a paused thread.
impl<S: State> Node<S> {
    /// Runs `hook` before the node, after the `before` hooks added so far.
    pub fn before<F, Fut, O>(mut self, name: impl Into<Text>, hook: F) -> Self
    where
        F: Fn(Arc<S>, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = NodeResult<O>> + Send + 'static,
        O: NodeOutput<S>,
    {
        self.spec.hooks.before.push((name.into(), erase(hook)));
        self
    }

    /// Runs `hook` in the node's place; it may run the node any number of times. The first added is outermost.
    pub fn around<F, Fut, O>(mut self, name: impl Into<Text>, hook: F) -> Self
    where
        F: Fn(Arc<S>, Context, Next<S>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = NodeResult<O>> + Send + 'static,
        O: NodeOutput<S>,
    {
        let around = move |Call { state, payload, context }, own: Context, inner: NodeFn| {
            let next = Next { inner, payload, context, state: PhantomData };
            boxed(typed(state).map(|state| hook(state, own, next)))
        };
        self.spec.hooks.around.push((name.into(), Arc::new(around)));
        self
    }

    /// Runs `hook` after the node and the `after` hooks added so far.
    pub fn after<F, Fut, O>(mut self, name: impl Into<Text>, hook: F) -> Self
    where
        F: Fn(Arc<S>, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = NodeResult<O>> + Send + 'static,
        O: NodeOutput<S>,
    {
        self.spec.hooks.after.push((name.into(), erase(hook)));
        self
    }
}

/// What an `around` hook wraps: the hooks inside it, and the node.
pub struct Next<S> {
    inner: NodeFn,
    payload: Option<Erased>,
    context: Context,
    state: PhantomData<fn(S)>,
}

impl<S: State> Next<S> {
    /// Runs it on `state`, which may be a changed copy. The result counts only if the hook returns it.
    pub async fn run(&self, state: Arc<S>) -> NodeResult<Command<S>> {
        // A hook that swallowed its pause must not run the node as if it had its answer.
        self.context.task.ensure_running()?;
        let call = Call { state, payload: self.payload.clone(), context: self.context.clone() };
        Ok(call_contained(&self.inner, call).await?.into())
    }
}

impl Hooks {
    pub(crate) fn names(&self) -> impl Iterator<Item = &Text> {
        let plain = self.before.iter().chain(&self.after).map(|(name, _)| name);
        plain.chain(self.around.iter().map(|(name, _)| name))
    }

    pub(super) fn wrap(&self, node: NodeFn) -> NodeFn {
        let node = self.around.iter().rev().cloned().fold(node, |inner, (name, hook)| -> NodeFn {
            Arc::new(move |call| {
                let own = call.context.scoped(&name);
                hook(call, own, inner.clone())
            })
        });
        if self.before.is_empty() && self.after.is_empty() {
            return node;
        }
        let hook = |(name, run): &(Text, NodeFn)| Stage { hook: Some(name.clone()), run: run.clone() };
        let stages: Arc<[Stage]> = (self.before.iter().map(hook))
            .chain([Stage { hook: None, run: node }])
            .chain(self.after.iter().map(hook))
            .collect();
        Arc::new(move |call| Box::pin(run_stages(stages.clone(), call)))
    }
}

struct Stage {
    hook: Option<Text>,
    run: NodeFn,
}

async fn run_stages(
    stages: Arc<[Stage]>,
    Call { mut state, mut payload, context }: Call,
) -> Result<RawCommand> {
    let mut total = RawCommand::default();
    for (position, stage) in stages.iter().enumerate() {
        let call = match &stage.hook {
            Some(name) => Call { state: state.clone(), payload: None, context: context.scoped(name) },
            None => Call { state: state.clone(), payload: payload.take(), context: context.clone() },
        };
        let mut result = (stage.run)(call).await?;
        // A stage that swallowed its pause must not let later ones act as if it had its answer.
        context.task.ensure_result_counts()?;
        let last = result.skip_rest || result.to_parent || position + 1 == stages.len();
        if !last && !result.writes.0.is_empty() {
            state = context.task.preview(state, &mut result.writes)?;
        }
        total.absorb(result);
        if last {
            break;
        }
    }
    Ok(total)
}
