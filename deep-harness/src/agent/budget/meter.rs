//! What every model call and tool call consults before it spends anything.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use deep_models::{ChatModel, ChatRequest, Message, TokenUsage, estimate_tokens};
use graph_core::{Context, NodeResult, Run, State, StateGraph};

use super::accounts::Accounts;
use crate::LimitError;

/// Counts or limits what is spent: a tenant's budget, a rate limit, a bill.
///
/// Every model call inside its agent consults it, at any depth: those of sub-agents, mounted graphs, summaries and
/// retries too. A replay does not. Bring one with [`Setup::meter`](crate::middleware::Setup::meter), or give it
/// to a run or a graph with [`Metered::meter`].
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
///
/// use deep_harness::{LimitError, Meter, async_trait};
/// use deep_models::{ChatModel, TokenUsage};
/// use graph_core::{Context, NodeResult};
///
/// struct Tenant {
///     tokens: AtomicU64,
/// }
///
/// #[async_trait]
/// impl Meter for Tenant {
///     async fn admit(&self, _: &Context, _: &dyn ChatModel) -> NodeResult<()> {
///         if self.tokens.load(Ordering::Relaxed) >= 1_000_000 {
///             return Err(LimitError::new("TENANT_SPENT", "this month's tokens are spent").ending_run().into());
///         }
///         Ok(())
///     }
///
///     async fn charge(&self, _: &Context, _: &dyn ChatModel, usage: TokenUsage) {
///         self.tokens.fetch_add(usage.total_tokens(), Ordering::Relaxed);
///     }
/// }
/// ```
#[async_trait]
#[allow(unused_variables)]
pub trait Meter: Send + Sync + 'static {
    /// Runs before each request to a model. It may wait, and an error refuses the request.
    async fn admit(&self, context: &Context, model: &dyn ChatModel) -> NodeResult<()> {
        Ok(())
    }

    /// Runs after each reply, an unfinished one too. If the server reported no usage, `usage` is an estimate.
    async fn charge(&self, context: &Context, model: &dyn ChatModel, usage: TokenUsage) {}

    /// Runs in place of [`charge`](Self::charge) for a call that was cancelled, ran out of time or broke off midway.
    /// `usage` is an estimate of its request and of what was streamed. Give work that must wait to
    /// [`Context::clean_up`].
    fn charge_broken_off(&self, context: &Context, model: &dyn ChatModel, usage: TokenUsage) {}

    /// When a model call or a tool that starts now must be stopped.
    fn deadline(&self, context: &Context) -> Option<Deadline> {
        None
    }
}

/// What a [`Meter`] can be added to.
pub trait Metered {
    /// Has every model call and tool call in it consult `meter`. A run does not save it, so a resume needs it again.
    fn meter(self, meter: Arc<dyn Meter>) -> Self;
}

impl<S: Send + 'static> Metered for Run<S> {
    fn meter(self, meter: Arc<dyn Meter>) -> Self {
        self.provide(meter)
    }
}

impl<S: State> Metered for StateGraph<S> {
    fn meter(self, meter: Arc<dyn Meter>) -> Self {
        self.attach(meter)
    }
}

/// How long work may go on. See [`Meter::deadline`].
#[derive(Clone, Debug)]
pub struct Deadline {
    /// With none left, the work does not start.
    pub left: Duration,
    /// What the work fails with.
    pub error: LimitError,
}

/// The least time that a budget or a [`Meter`] leaves to this task; `None` if none limits it.
pub async fn time_left(context: &Context) -> Option<Duration> {
    Some(Meters::of(context).await.ok()??.deadline()?.left)
}

/// The budgets and meters that bind one task.
pub(in crate::agent) struct Meters<'a> {
    context: &'a Context,
    /// Apart from the other meters, since they share the run's ledger and are admitted under its one lock.
    budgets: Option<Accounts<'a>>,
    others: Vec<&'a Arc<dyn Meter>>,
}

impl<'a> Meters<'a> {
    /// `None`, at next to no cost, where there are none. A replay spends nothing, and has the refusals in its journal.
    pub(in crate::agent) async fn of(context: &'a Context) -> NodeResult<Option<Self>> {
        if context.is_replaying() {
            return Ok(None);
        }
        let mut others: Vec<&Arc<dyn Meter>> = Vec::new();
        for meter in context.provided().chain(context.attached()) {
            // An agent and one that is mounted in it may have the same.
            if !others.iter().any(|other| Arc::ptr_eq(other, meter)) {
                others.push(meter);
            }
        }
        let budgets = Accounts::of(context).await?;
        Ok((budgets.is_some() || !others.is_empty()).then_some(Self { context, budgets, others }))
    }

    /// Leaves out the deadlines that would fail only a part of the run.
    pub(in crate::agent) fn deadline_of_run(&self) -> Option<Deadline> {
        self.deadlines().filter(|deadline| deadline.error.ends_run()).min_by_key(|deadline| deadline.left)
    }

    pub(in crate::agent) fn deadline(&self) -> Option<Deadline> {
        self.deadlines().min_by_key(|deadline| deadline.left)
    }

    fn deadlines(&self) -> impl Iterator<Item = Deadline> {
        let others = self.others.iter().filter_map(|meter| meter.deadline(self.context));
        self.budgets.iter().flat_map(Accounts::deadlines).chain(others)
    }

    /// Counts a call that is about to be made, or refuses it.
    pub(in crate::agent) async fn admit(&self, model: &dyn ChatModel) -> NodeResult<()> {
        // Budgets come last, so that they never count a call which another meter refuses.
        let others = async {
            for meter in &self.others {
                meter.admit(self.context, model).await?;
            }
            Ok(())
        };
        self.in_time(self.deadline(), others).await?;
        if let Some(budgets) = &self.budgets {
            return budgets.admit(model).await;
        }
        self.context.add_usage([("model_calls", 1)]);
        Ok(())
    }

    pub(in crate::agent) async fn charge(
        &self,
        model: &dyn ChatModel,
        request: &ChatRequest,
        reply: &Message,
    ) {
        let reported = reply.usage().filter(|usage| usage.total_tokens() > 0);
        let usage = reported.unwrap_or_else(|| estimate(request, reply));
        self.budgets.iter().for_each(|budgets| budgets.charge(model, usage, reported.is_none()));
        for meter in &self.others {
            meter.charge(self.context, model, usage).await;
        }
    }

    pub(in crate::agent) fn charge_broken_off(
        &self,
        model: &dyn ChatModel,
        request: &ChatRequest,
        output: u64,
    ) {
        for meter in &self.others {
            meter.charge_broken_off(self.context, model, TokenUsage::new(estimate_input(request), output));
        }
    }

    /// Awaits `work`, unless the time is up first.
    pub(in crate::agent) async fn in_time<T>(
        &self,
        deadline: Option<Deadline>,
        work: impl Future<Output = NodeResult<T>>,
    ) -> NodeResult<T> {
        let Some(Deadline { left, error }) = deadline else { return work.await };
        if left.is_zero() {
            return Err(error.into());
        }
        let result = tokio::time::timeout(left, work).await;
        // This puts the working time in the next commit, so that a crash does not lose it.
        self.context.add_usage([]);
        result.unwrap_or_else(|_| Err(error.into()))
    }
}

/// For a server that reports no usage, whose calls must not be free.
fn estimate(request: &ChatRequest, reply: &Message) -> TokenUsage {
    TokenUsage::new(estimate_input(request), reply.token_estimate() as u64)
}

fn estimate_input(request: &ChatRequest) -> u64 {
    let system = request.system.as_deref().map_or(0, estimate_tokens);
    let tools: usize = request.tools.iter().map(|tool| tool.token_estimate()).sum();
    (system + tools + request.messages.totals().token_estimate()) as u64
}
