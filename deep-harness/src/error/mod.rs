//! Why an agent was not built, or its run failed.

mod build;
mod limit;

use deep_models::ModelError;
use deep_models::structured::StructuredError;

pub use self::build::BuildError;
pub use self::limit::LimitError;
use crate::ToolError;
use crate::middleware::PiiBlocked;

/// The stable code of a run's failure, if a limit, a PII rule, a tool or a model caused it.
pub fn error_code(error: &graph_core::Error) -> Option<&str> {
    let code = error.find().map(LimitError::code).or_else(|| error.find().map(ToolError::code));
    code.or_else(|| error.find::<ModelError>().map(|error| error.code()))
        .or_else(|| error.find::<StructuredError>().map(|error| error.code()))
        .or_else(|| error.find::<PiiBlocked>().map(|_| PiiBlocked::CODE))
}
