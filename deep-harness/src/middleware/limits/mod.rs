//! Limits on model calls and tool calls.

mod counts;
mod model_calls;
mod tool_calls;

pub use self::counts::{AtLimit, LIMIT_REACHED};
pub use self::model_calls::ModelCallLimit;
pub use self::tool_calls::ToolCallLimit;
