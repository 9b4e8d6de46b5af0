use deep_models::ModelError;
use deep_models::structured::StructuredError;
use serde::{Deserialize, Serialize};

use crate::ToolError;
use crate::middleware::PiiBlocked;

/// A call limit or a budget has stopped the work. [`Error::find`](graph_core::Error::find) gives it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct LimitError {
    code: String,
    message: String,
    /// Whether it goes through a sub-agent's parent too, instead of becoming an error result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) ends_run: bool,
}

impl LimitError {
    /// An agent has made as many model calls as it may.
    pub const MODEL_CALL_LIMIT: &str = "MODEL_CALL_LIMIT";
    /// An agent has made as many tool calls as it may.
    pub const TOOL_CALL_LIMIT: &str = "TOOL_CALL_LIMIT";
    /// A budget's model calls are spent.
    pub const BUDGET_CALLS: &str = "BUDGET_CALLS";
    /// A budget's tokens are spent.
    pub const BUDGET_TOKENS: &str = "BUDGET_TOKENS";
    /// A budget's money is spent.
    pub const BUDGET_COST: &str = "BUDGET_COST";
    /// A budget's working time is spent.
    pub const BUDGET_TIME: &str = "BUDGET_TIME";
    /// A budget limits money, and has no price for the model.
    pub const BUDGET_NO_PRICE: &str = "BUDGET_NO_PRICE";

    /// An error with one of the constants as its code, or your own.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), ends_run: false }
    }

    /// Fails the whole run, even from inside a tool or a sub-agent.
    #[must_use]
    pub fn ending_run(self) -> Self {
        Self { ends_run: true, ..self }
    }

    /// The code.
    pub fn code(&self) -> &str {
        &self.code
    }
}

/// The stable code of a run's failure, if a limit, a PII rule, a tool or a model caused it.
pub fn error_code(error: &graph_core::Error) -> Option<&str> {
    let code = error.find().map(LimitError::code).or_else(|| error.find().map(ToolError::code));
    code.or_else(|| error.find::<ModelError>().map(|error| error.code()))
        .or_else(|| error.find::<StructuredError>().map(|error| error.code()))
        .or_else(|| error.find::<PiiBlocked>().map(|_| PiiBlocked::CODE))
}
