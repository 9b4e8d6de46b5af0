//! Error codes in agent.toml. A misspelt one would match nothing, and so turn its rule off in silence.

use deep_harness::middleware::PiiBlocked;
use deep_harness::{LimitError, ToolError};
use deep_models::ModelErrorKind;
use serde::de::{Deserialize, Deserializer};

use super::parse::unknown_name;

/// The kind of model failure that a code stands for.
#[derive(PartialEq)]
pub(super) struct ModelCode(pub ModelErrorKind);

impl<'de> Deserialize<'de> for ModelCode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (code, kinds) = (String::deserialize(deserializer)?, ModelErrorKind::ALL.iter().copied());
        let kind = kinds.clone().find(|kind| kind.code() == code);
        kind.map(Self).ok_or_else(|| unknown_name(&code, kinds.map(|kind| kind.code())))
    }
}

/// Every code that a call of this program's tools can fail with. `task` passes on those of a sub-agent's limits.
const TOOL_CODES: &[&str] = &[
    ToolError::TOOL_ERROR,
    ToolError::UNKNOWN_TOOL,
    ToolError::INVALID_ARGUMENTS,
    ToolError::PERMISSION_DENIED,
    ToolError::REJECTED,
    ToolError::CONFLICT,
    ToolError::ABANDONED,
    ToolError::MCP_UNAVAILABLE,
    ToolError::MCP_TIMEOUT,
    ToolError::SEARCH_UNAVAILABLE,
    ToolError::SEARCH_REFUSED,
    PiiBlocked::CODE,
    LimitError::MODEL_CALL_LIMIT,
    LimitError::TOOL_CALL_LIMIT,
    LimitError::NO_PROGRESS,
    LimitError::BUDGET_CALLS,
    LimitError::BUDGET_TOKENS,
    LimitError::BUDGET_COST,
    LimitError::BUDGET_TIME,
    LimitError::BUDGET_NO_PRICE,
];

/// The code of a tool's failure.
pub(super) struct ToolCode(pub &'static str);

impl<'de> Deserialize<'de> for ToolCode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (code, known) = (String::deserialize(deserializer)?, TOOL_CODES.iter().copied());
        known.clone().find(|known| *known == code).map(Self).ok_or_else(|| unknown_name(&code, known))
    }
}
