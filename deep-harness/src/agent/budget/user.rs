//! An allowance for each user, over all their threads.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use deep_models::{ChatModel, TokenUsage};
use graph_core::storage::now_ms;
use graph_core::store::RESERVED;
use graph_core::{Context, Error, ErrorKind, NodeResult, Result, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::price::nanos;
use super::{Allowance, Budget, Meter, Spending};
use crate::LimitError;

/// Bounds what each [caller](Context::caller) spends in a period, over all their threads and sub-agents. A run that has
/// no caller is not counted.
///
/// The counts are in a store, so they outlast a restart, and hold for all the workers that share it. Add it as a
/// middleware to the outermost agent, or as a [`Meter`] to a graph.
///
/// ```
/// use std::time::Duration;
///
/// use deep_harness::middleware::{Allowance, Budget, Price, UserBudget};
///
/// # let database = graph_checkpoint::Memory::new();
/// let prices = Budget::new().with_price("my-model", Price::per_million(3.0, 15.0));
/// let daily = UserBudget::new(database, Allowance::new().with_cost(5.0), Duration::from_secs(86_400), prices);
/// ```
#[derive(Clone)]
pub struct UserBudget {
    counters: Counters,
    allowance: Allowance,
    prices: Budget,
}

#[derive(Clone)]
struct Counters {
    store: Arc<dyn Store>,
    period_ms: u64,
}

/// A user's item. Each period replaces the last.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Counts {
    ends_ms: u64,
    calls: u64,
    tokens: u64,
    cost_nanos: u64,
    lacks_price: bool,
}

impl UserBudget {
    /// Periods are counted from 1970, so a day begins at midnight UTC. Of `prices`, it uses the prices alone. Two
    /// budgets with one store and period share their counts, so a run should have only one of them.
    pub fn new(store: impl Store, allowance: Allowance, period: Duration, prices: Budget) -> Self {
        let period_ms = u64::try_from(period.as_millis()).unwrap_or(u64::MAX);
        Self { counters: Counters { store: Arc::new(store), period_ms }, allowance, prices }
    }

    /// What a user has spent in this period.
    pub async fn spending(&self, user: &str) -> Result<Spending> {
        let (counts, _) = self.counters.read(user).await?;
        let has_cost = !self.prices.prices.is_empty() && !counts.lacks_price;
        let cost = has_cost.then_some(counts.cost_nanos as f64 / 1e9);
        Ok(Spending { model_calls: counts.calls, tokens: counts.tokens, cost })
    }

    /// Each setting that is not valid, in a sentence.
    pub fn mistakes(&self) -> Vec<String> {
        let mut mistakes = self.prices.clone().per_task(self.allowance).mistakes();
        if self.allowance.time.is_some() {
            mistakes.push("a user's budget cannot limit time; limit that for each task or thread".into());
        }
        if self.counters.period_ms == 0 {
            mistakes.push("a user's budget needs a period that is longer than 0".into());
        }
        mistakes
    }

    fn charging(
        &self,
        context: &Context,
        model: &dyn ChatModel,
        usage: TokenUsage,
    ) -> Option<impl Future<Output = ()> + Send + use<>> {
        let user = context.caller()?.id.clone();
        let (counters, cost) = (self.counters.clone(), self.prices.price_of(model).map(|it| it.nanos(usage)));
        Some(async move {
            if let Err(error) = counters.add(&user, usage.total_tokens(), cost).await {
                tracing::error!(%error, "a reply could not be charged to its user's budget");
            }
        })
    }

    fn check(&self, counts: &Counts) -> Result<(), LimitError> {
        let Allowance { calls, tokens, cost, .. } = self.allowance;
        let (code, amount) = if let Some(calls) = calls.filter(|calls| counts.calls >= *calls) {
            (LimitError::BUDGET_CALLS, format!("{calls} model calls"))
        } else if let Some(tokens) = tokens.filter(|tokens| counts.tokens >= *tokens) {
            (LimitError::BUDGET_TOKENS, format!("{tokens} tokens"))
        } else if let Some(cost) = cost.filter(|cost| counts.cost_nanos >= nanos(*cost)) {
            (LimitError::BUDGET_COST, format!("{cost} in money"))
        } else {
            return Ok(());
        };
        let minutes = counts.ends_ms.saturating_sub(now_ms()) / 60_000 + 1;
        let wait = format!("{} h {} min", minutes / 60, minutes % 60);
        let why = format!("the user's budget of {amount} is spent; resume in {wait}, when it starts again");
        Err(LimitError::new(code, why).ending_run())
    }
}

#[async_trait]
impl Meter for UserBudget {
    async fn admit(&self, context: &Context, model: &dyn ChatModel) -> NodeResult<()> {
        let Some(caller) = context.caller() else { return Ok(()) };
        if self.allowance.cost.is_some() && self.prices.price_of(model).is_none() {
            let name = model.name();
            let why =
                format!("the user's budget has no price for the model `{name}`; give it one, which may be 0");
            return Err(LimitError::new(LimitError::BUDGET_NO_PRICE, why).ending_run().into());
        }
        // Saved before the call, so that one which a crash or a cancellation cuts off still counts.
        loop {
            let (mut counts, version) = self.counters.read(&caller.id).await?;
            self.check(&counts)?;
            counts.calls = counts.calls.saturating_add(1);
            if self.counters.write(&caller.id, &counts, version).await? {
                return Ok(());
            }
        }
    }

    async fn charge(&self, context: &Context, model: &dyn ChatModel, usage: TokenUsage) {
        // Apart from the task, so that cancelling the run now does not make the reply free.
        if let Some(charging) = self.charging(context, model, usage) {
            let _ = tokio::spawn(charging).await;
        }
    }

    fn charge_broken_off(&self, context: &Context, model: &dyn ChatModel, usage: TokenUsage) {
        if let Some(charging) = self.charging(context, model, usage) {
            context.clean_up(charging);
        }
    }
}

impl Counters {
    async fn read(&self, user: &str) -> Result<(Counts, Option<u64>)> {
        let (now, period_ms, period) = (now_ms(), self.period_ms.max(1), self.period_ms.to_string());
        let fresh =
            Counts { ends_ms: (now - now % period_ms).saturating_add(period_ms), ..Counts::default() };
        let Some(item) = self.store.get(&namespace(&period), user).await? else { return Ok((fresh, None)) };
        let counts: Counts = serde_json::from_value(item.value).map_err(|error| {
            Error::new(ErrorKind::Damaged, format!("a user's spending cannot be read: {error}"))
        })?;
        // A worker whose clock is behind must not start the period again.
        Ok((if counts.ends_ms >= fresh.ends_ms { counts } else { fresh }, Some(item.version)))
    }

    async fn write(&self, user: &str, counts: &Counts, version: Option<u64>) -> Result<bool> {
        let period = self.period_ms.to_string();
        self.store.compare_and_put(&namespace(&period), user, version, json!(counts)).await
    }

    async fn add(&self, user: &str, tokens: u64, cost_nanos: Option<u64>) -> Result<()> {
        loop {
            let (mut counts, version) = self.read(user).await?;
            counts.tokens = counts.tokens.saturating_add(tokens);
            counts.cost_nanos = counts.cost_nanos.saturating_add(cost_nanos.unwrap_or_default());
            counts.lacks_price |= cost_nanos.is_none();
            if self.write(user, &counts, version).await? {
                return Ok(());
            }
        }
    }
}

/// It is reserved, so that neither a node nor a client can reach the counts.
fn namespace(period: &str) -> [&str; 3] {
    [RESERVED, "spending", period]
}

debug_fields!(UserBudget { allowance });
