//! The thin harness: tools, the middleware stack, and the loop that runs them.
//!
//! What is not public here is private to this module, so the compiler holds every built-in middleware and backend to
//! the API that users have.

mod approval;
mod budget;
mod builder;
mod compiled;
mod error;
mod messages;
mod model;
mod origin;
mod progress;
mod replay;
mod scrub;
mod sent;
mod stack;
mod structured_output;
mod tool;
mod tool_node;
mod turn;

pub use self::approval::{ActionRequest, ApprovalRequest, ApprovalResponse, ApprovalRule, Decision};
pub use self::approval::{DecisionKind, EditedAction, ReviewConfig, call_digest};
pub use self::budget::{
    Allowance, Budget, Deadline, Meter, Metered, Price, SharedBudget, Spending, UserBudget, time_left,
};
pub use self::builder::AgentBuilder;
pub use self::compiled::Agent;
pub use self::error::{BuildError, LimitError, PiiBlocked, ToolError};
pub use self::messages::{
    MESSAGES, MessageId, Messages, MessagesState, MessagesStateUpdate, conversation, prompt,
};
pub use self::model::{call_model, call_model_aside, call_structured};
pub use self::origin::Origin;
pub use self::progress::{Activity, AgentEvent, ModelEvent, OutputEvent};
pub use self::replay::{Doubt, PastCall, PastSource, ReadOnlyTools, RecordedModel, Recording};
pub use self::replay::{keeping_causes, record_wording};
pub use self::scrub::{Scrubber, Scrubbers};
pub use self::sent::{Resender, SentMessages};
pub use self::stack::{
    AgentTools, EditJudge, Flow, FnMiddleware, Jump, Middleware, ModelCall, ModelReply, NextModel,
};
pub use self::stack::{NextTool, RecordedCall, Setup, ToolRequest, after_agent, after_model, before_agent};
pub use self::stack::{before_model, wrap_model_call, wrap_tool_call};
pub use self::tool::ToolSource;
pub use self::tool::{Placeholders, Tool, ToolContext, ToolEvent, ToolOutput, ToolScreen, last_handoff};
pub use self::tool_node::{ToolNode, last_calls, tools_condition};
pub use self::turn::ResumePoint;
