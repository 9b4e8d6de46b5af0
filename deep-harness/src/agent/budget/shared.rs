//! One allowance for the runs of many threads.

use async_trait::async_trait;
use deep_models::{ChatModel, TokenUsage};
use graph_core::{Context, NodeResult};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

use super::price::nanos;
use super::{Allowance, Budget, Meter};
use crate::LimitError;

/// What the runs under a [`SharedBudget`] have spent together, on failed calls too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spending {
    /// The requests to models.
    pub model_calls: u64,
    /// Their input and output. Where a server reports none, it is estimated.
    pub tokens: u64,
    /// `None` unless each model that replied has a price.
    pub cost: Option<f64>,
}

#[derive(Debug, Default)]
struct Counts {
    calls: u64,
    tokens: u64,
    cost_nanos: u64,
    lacks_price: bool,
}

/// One allowance for many runs, of any threads, counted in memory. It is a [`Meter`], and its time runs from when it is
/// made. A what-if holds all its forks to one.
#[derive(Debug)]
pub struct SharedBudget {
    allowance: Allowance,
    prices: Budget,
    started: Instant,
    counts: Mutex<Counts>,
}

#[async_trait]
impl Meter for SharedBudget {
    async fn admit(&self, _: &Context, model: &dyn ChatModel) -> NodeResult<()> {
        if self.allowance.cost.is_some() && self.prices.price_of(model).is_none() {
            let name = model.name();
            let why =
                format!("the shared budget has no price for the model `{name}`; give it one, which may be 0");
            return Err(LimitError::new(LimitError::BUDGET_NO_PRICE, why).ending_run().into());
        }
        // Under one lock, so that two runs cannot both take the last call.
        let mut counts = self.counts.lock();
        self.check(&counts)?;
        counts.calls += 1;
        Ok(())
    }

    async fn charge(&self, context: &Context, model: &dyn ChatModel, usage: TokenUsage) {
        self.charge_broken_off(context, model, usage);
    }

    fn charge_broken_off(&self, _: &Context, model: &dyn ChatModel, usage: TokenUsage) {
        let (cost, mut counts) = (self.cost_nanos(model, usage), self.counts.lock());
        counts.tokens = counts.tokens.saturating_add(usage.total_tokens());
        counts.cost_nanos = counts.cost_nanos.saturating_add(cost.unwrap_or_default());
        counts.lacks_price |= cost.is_none();
    }
}

impl SharedBudget {
    /// Of `prices`, it uses the prices alone.
    pub fn new(allowance: Allowance, prices: Budget) -> Self {
        Self { allowance, prices, started: Instant::now(), counts: Mutex::default() }
    }

    /// Whether any model has a price.
    pub fn has_prices(&self) -> bool {
        !self.prices.prices.is_empty()
    }

    /// What a reply costs, in billionths; `None` if its model has no price.
    pub fn cost_nanos(&self, model: &dyn ChatModel, usage: TokenUsage) -> Option<u64> {
        self.prices.price_of(model).map(|price| price.nanos(usage))
    }

    /// Fails once no further call would be admitted.
    pub fn ensure_unspent(&self) -> Result<(), LimitError> {
        self.check(&self.counts.lock())
    }

    /// What has been spent so far.
    pub fn spending(&self) -> Spending {
        let counts = self.counts.lock();
        let cost = (self.has_prices() && !counts.lacks_price).then_some(counts.cost_nanos as f64 / 1e9);
        Spending { model_calls: counts.calls, tokens: counts.tokens, cost }
    }

    fn check(&self, counts: &Counts) -> Result<(), LimitError> {
        let Allowance { calls, tokens, cost, time } = self.allowance;
        let (code, amount) = if let Some(calls) = calls.filter(|calls| counts.calls >= *calls) {
            (LimitError::BUDGET_CALLS, format!("{calls} model calls"))
        } else if let Some(tokens) = tokens.filter(|tokens| counts.tokens >= *tokens) {
            (LimitError::BUDGET_TOKENS, format!("{tokens} tokens"))
        } else if let Some(cost) = cost.filter(|cost| counts.cost_nanos >= nanos(*cost)) {
            (LimitError::BUDGET_COST, format!("{cost} in money"))
        } else if let Some(time) = time.filter(|time| self.started.elapsed() >= *time) {
            (LimitError::BUDGET_TIME, format!("{} s", time.as_secs_f64()))
        } else {
            return Ok(());
        };
        Err(LimitError::new(code, format!("the shared budget of {amount} is spent")).ending_run())
    }
}
