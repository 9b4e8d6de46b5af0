//! A budget for an agent and all that runs inside it.

mod accounts;
mod meter;
mod price;
mod shared;
mod user;

use std::collections::BTreeMap;
use std::time::Duration;

use deep_models::ChatModel;

pub(super) use self::meter::Meters;
pub use self::meter::{Deadline, Meter, Metered, time_left};
pub use self::price::Price;
use self::price::is_amount;
pub use self::shared::{SharedBudget, Spending};
pub use self::user::UserBudget;

/// Bounds what an agent spends together with its sub-agents, its summarizer, and every other
/// [`call_model`](crate::call_model) inside it.
///
/// The spending is in the thread's record of runs, so it survives approvals and restarts. Once an allowance is
/// spent, the run fails with a [`LimitError`](crate::LimitError), and can be resumed with a larger one. A plain
/// graph takes a budget through [`attach`](graph_core::StateGraph::attach).
///
/// ```
/// use std::time::Duration;
///
/// use deep_harness::middleware::{Allowance, Budget, Price};
///
/// let budget = Budget::new()
///     .per_task(Allowance::new().with_calls(100).with_time(Duration::from_secs(600)))
///     .per_thread(Allowance::new().with_cost(5.0))
///     .with_price("my-model", Price::per_million(3.0, 15.0).with_cached(0.3));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Budget {
    per_task: Allowance,
    per_thread: Allowance,
    prices: BTreeMap<String, Price>,
}

/// How much a [`Budget`] allows. What is not set has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Allowance {
    calls: Option<u64>,
    tokens: Option<u64>,
    cost: Option<f64>,
    time: Option<Duration>,
}

impl Allowance {
    /// With no limits yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most requests to models, failed ones included. It is never exceeded.
    pub fn with_calls(self, calls: u64) -> Self {
        Self { calls: Some(calls), ..self }
    }

    /// No call starts once the replies so far have taken this many tokens, input and output together.
    pub fn with_tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// No call starts once the replies so far have cost this much, in the currency of the prices.
    pub fn with_cost(self, money: f64) -> Self {
        Self { cost: Some(money), ..self }
    }

    /// How long runs may last in all, which leaves out waiting for a person. It also stops a model call or a tool
    /// that is under way.
    pub fn with_time(self, working_time: Duration) -> Self {
        Self { time: Some(working_time), ..self }
    }
}

impl Budget {
    /// With no limits yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// For all the work since the thread's last input, over any number of pauses and resumes.
    pub fn per_task(self, allowance: Allowance) -> Self {
        Self { per_task: allowance, ..self }
    }

    /// For all the runs of a thread.
    pub fn per_thread(self, allowance: Allowance) -> Self {
        Self { per_thread: allowance, ..self }
    }

    /// The price of the model of this name, or `provider:name`. The usage then has `cost_nanos`, in billionths.
    ///
    /// Where there is any price or limit on cost, a call of a model that has no price is refused.
    pub fn with_price(mut self, model: impl Into<String>, price: Price) -> Self {
        self.prices.insert(model.into(), price);
        self
    }

    /// Each price or cost that is not a number of 0 or more, in a sentence.
    pub fn mistakes(&self) -> Vec<String> {
        let prices = self.prices.iter().filter(|(_, price)| !price.is_valid());
        let costs = self.costs().filter(|cost| !is_amount(*cost));
        let wrong =
            prices.map(|(model, _)| format!("price for `{model}`")).chain(costs.map(|_| "cost".to_owned()));
        wrong.map(|what| format!("the budget's {what} must be a number, 0 or more")).collect()
    }

    fn costs(&self) -> impl Iterator<Item = f64> {
        self.per_task.cost.into_iter().chain(self.per_thread.cost)
    }

    fn counts_money(&self) -> bool {
        !self.prices.is_empty() || self.costs().next().is_some()
    }

    fn price_of(&self, model: &dyn ChatModel) -> Option<&Price> {
        let qualified =
            model.provider().and_then(|provider| self.prices.get(&format!("{provider}:{}", model.name())));
        qualified.or_else(|| self.prices.get(model.name())).filter(|price| price.is_valid())
    }
}
