//! The [`Middleware`] trait, and the built-in middleware.

mod aside;
#[cfg(feature = "async-subagents")]
mod async_subagents;
mod auto_approval;
mod budget;
mod context_editing;
mod filesystem;
mod limits;
mod loaded_tools;
mod memory;
mod message_eviction;
mod model_router;
mod patch_tool_calls;
mod pii;
#[cfg(feature = "async-subagents")]
mod remote_graph;
mod retry;
mod rubric;
mod skills;
#[cfg(feature = "snapshots")]
mod snapshots;
mod steering;
mod subagents;
mod summarization;
mod todos;
mod tool_search;
mod tool_selector;
mod waiting;

#[cfg(feature = "async-subagents")]
pub use self::async_subagents::{
    ASYNC_TASKS, AsyncSubAgent, AsyncSubAgents, AsyncTask, AsyncTaskStatus, UpdateStrategy,
};
pub use self::auto_approval::AutoApproval;
pub use self::context_editing::ContextEditing;
#[cfg(feature = "snapshots")]
pub(crate) use self::filesystem::without_folder_versions;
pub(crate) use self::filesystem::{ArchiveFolder, HISTORY_FOLDER};
pub use self::filesystem::{EvictedResult, FileLimits, FileOperation, Filesystem, FilesystemEvent};
pub use self::filesystem::{PRIVATE_FILES, Permission, PermissionMode};
pub use self::limits::{AtLimit, LIMIT_REACHED, ModelCallLimit, ToolCallLimit};
pub use self::memory::{MemoryEvent, MemoryFiles, MemorySource};
pub use self::message_eviction::MessageEviction;
pub use self::model_router::{MODEL_ROUTE, ModelRouter};
pub use self::patch_tool_calls::PatchToolCalls;
pub use self::pii::{Pii, PiiKind, PiiRule, PiiStrategy};
#[cfg(feature = "async-subagents")]
pub use self::remote_graph::{RemoteEvent, RemoteGraph};
pub use self::retry::{ModelFallback, ModelRetry, ToolRetry};
pub use self::rubric::{Criterion, GRADES, Grade, GradeResult, RUBRIC, RubricGrading};
pub(crate) use self::skills::SkillFolders;
pub use self::skills::{PINNED_SKILLS, SkillEvent, Skills};
#[cfg(feature = "snapshots")]
pub use self::snapshots::Snapshots;
#[cfg(feature = "snapshots")]
pub(crate) use self::snapshots::{blocking, error as snapshot_error, records as snapshot_records};
pub use self::steering::Steering;
pub(crate) use self::subagents::{Inheritance, Kind, Parent, build_declared};
pub use self::subagents::{SubAgent, SubAgentSpec, SubAgents};
pub use self::summarization::{
    ArgumentTruncation, Size, Summarization, SummarizationEvent, Summary, Trigger,
};
pub use self::todos::{TODOS, Todo, TodoStatus, Todos};
pub use self::tool_search::ToolSearch;
pub use self::tool_selector::ToolSelector;
pub use self::waiting::Waiting;
pub use crate::agent::{
    AgentTools, Flow, Jump, Middleware, ModelCall, ModelReply, NextModel, NextTool, Setup,
};
pub use crate::agent::{
    Allowance, Budget, PiiBlocked, Price, SharedBudget, Spending, ToolRequest, UserBudget,
};
pub use crate::agent::{EditJudge, FnMiddleware, Resender, SentMessages, wrap_model_call, wrap_tool_call};
pub use crate::agent::{after_agent, after_model, before_agent, before_model};
#[cfg(feature = "snapshots")]
pub use crate::backend::SnapshotEvent;
