//! Deep agents, as middleware on the Deepgraph engine.
//!
//! An [`Agent`] is an ordinary graph, so it has the engine's threads, streams, pauses and forks. All else is
//! [`Middleware`]: channels, tools and hooks.
//!
//! ```
//! use deep_harness::{Agent, tool};
//! use deep_models::{Message, ScriptedModel, ToolCall};
//!
//! /// Gets the weather in a city.
//! #[tool]
//! async fn weather(city: String) -> String {
//!     format!("Sunny in {city}")
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let call = ToolCall::new("1", "weather", serde_json::json!({ "city": "Oslo" }));
//! let model = ScriptedModel::new([Message::assistant("").with_tool_call(call), Message::assistant("It is sunny.")]);
//!
//! let agent = Agent::builder(model).tool(weather()).build()?;
//! let outcome = agent.run(Agent::input("How is it in Oslo?")).await?;
//! assert_eq!(Agent::answer(&outcome.state).as_deref(), Some("It is sunny."));
//! # Ok(()) }
//! ```
//!
//! | Feature | Adds | Default |
//! | --- | --- | --- |
//! | `disk` | `DiskBackend` | yes |
//! | `shell` | `ShellBackend` and the sandboxes, and `disk` | yes |
//! | `snapshots` | The module `rewind`: undo and rewind for files on disk, and `disk` | no |
//! | `mcp` | The module `mcp`: tools from MCP servers | no |
//! | `web` | The module `web`: the tool `internet_search` | no |
//! | `async-subagents` | `AsyncSubAgents` and `RemoteGraph`: graphs on other servers | no |
//! | `langsmith` | Backends on LangSmith's sandboxes and Context Hub, and `shell` | no |
//! | `suite` | `backend::suite`: checks for a backend of your own | no |

#[macro_use]
mod debug;

mod agent;
pub mod backend;
mod deep;
mod embedder;
mod error_code;
#[doc(hidden)]
pub mod macro_support;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod middleware;
#[cfg(any(feature = "async-subagents", feature = "langsmith", feature = "mcp", feature = "web"))]
mod remote;
#[cfg(feature = "snapshots")]
pub mod rewind;
mod text;
#[cfg(feature = "web")]
pub mod web;
#[cfg(feature = "snapshots")]
pub mod what_if;

use agent::Middleware;
pub use agent::{ActionRequest, ApprovalRequest, ApprovalResponse, ApprovalRule, Decision, DecisionKind};
pub use agent::{Activity, AgentEvent, ModelEvent, OutputEvent, ToolEvent};
pub use agent::{Agent, AgentBuilder, BuildError, Deadline, LimitError, Meter, Metered, time_left};
pub use agent::{Doubt, PastCall, PastSource, ReadOnlyTools, RecordedCall, RecordedModel, Recording};
pub use agent::{EditedAction, ReviewConfig, call_digest, keeping_causes, record_wording};
pub use agent::{MESSAGES, MessageId, Messages, call_model, call_model_aside, call_structured, conversation};
pub use agent::{
    MessagesState, MessagesStateUpdate, ToolNode, last_calls, last_handoff, prompt, tools_condition,
};
pub use agent::{Origin, Placeholders, ResumePoint, Scrubber, Scrubbers};
pub use agent::{Tool, ToolContext, ToolError, ToolOutput, ToolScreen, ToolSource};
pub use async_trait::async_trait;
pub use deep::{DeepAgentBuilder, GeneralPurpose, Profile};
/// Turns an async function into a function of the same name that gives a [`Tool`].
///
/// ```
/// use deep_harness::{ToolContext, tool};
/// use graph_core::NodeResult;
///
/// /// Finds pages on a topic.
/// #[tool]
/// async fn search(
///     #[held] site: String,
///     /// A few words.
///     topic: String,
///     most: Option<u32>,
///     context: ToolContext,
/// ) -> NodeResult<String> {
///     context.progress("searching").await;
///     Ok(format!("The best {} pages on {topic} at {site}", most.unwrap_or(3)))
/// }
///
/// let search = search("example.org".to_owned()).read_only();
/// assert_eq!(search.spec().description(), "Finds pages on a topic.");
/// ```
///
/// The doc comment is the description. The parameters are the arguments, and take the attributes that a field with
/// `Deserialize` and `JsonSchema` does. A [`ToolContext`] is no argument, and nor is a parameter marked `#[held]`: you
/// give that when you make the tool, and each call gets a clone. The function returns a `String`, a
/// `serde_json::Value`, a [`ToolOutput`], or a `Result` of one.
///
/// ```compile_fail
/// #[deep_harness::tool]
/// async fn without_a_description() -> String { String::new() }
/// ```
pub use deepgraph_derive::tool;
pub use embedder::embedder;
pub use error_code::error_code;
