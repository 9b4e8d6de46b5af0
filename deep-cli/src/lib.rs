//! Typed state graphs, and deep agents on top of them, with every step saved.
//!
//! ```
//! use deepgraph::prelude::*;
//!
//! /// Gives the weather in a city.
//! #[tool]
//! async fn weather(city: String) -> String {
//!     format!("Sunny in {city}")
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let model = ScriptedModel::new([Message::assistant("It is sunny.")]);
//! let agent = Agent::builder(model).tool(weather()).checkpointer(Memory::new()).build()?;
//! let outcome = agent.thread("trip").run(Agent::input("How is it in Oslo?")).await?;
//! assert_eq!(Agent::answer(&outcome.state).as_deref(), Some("It is sunny."));
//! # Ok(()) }
//! ```
//!
//! Most modules are crates that you can also depend on alone. The default feature `cli` is the program `deepgraph`, so a
//! library user turns default features off.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `server` | The module `server`: LangGraph's HTTP API and the inspector |
//! | `snapshots` | Undo and rewind for files on disk, and what-if |
//! | `mcp`, `web`, `async-subagents` | Tools from MCP servers, web search, and sub-agents on other servers |
//! | `langsmith` | Backends on LangSmith's sandboxes and Context Hub |
//! | `bedrock` | Amazon Bedrock. The other providers are always there |
//! | `aws-credentials`, `azure-credentials`, `google-credentials` | That cloud's logins, profiles and roles, in place of a key |
//! | `json-schema` | Schemas for the answers to questions, and structured output by a schema that is known only at run time |
//! | `postgres`, `temporal` | Threads in Postgres, and a pool of workers |
//! | `langgraph` | The module `langgraph`, which imports LangGraph's databases |
//! | `sim` | The crash test |
//! | `suite`, `test-server` | For your tests: the checks of a checkpointer or a backend, and a scripted model over HTTP |

#[cfg(feature = "langgraph")]
pub mod langgraph;

pub use deep_harness as harness;
pub use deep_models as models;
pub use graph_checkpoint as checkpoint;
pub use graph_core as graph;
#[cfg(feature = "server")]
pub use graph_server as server;

/// What most programs use.
pub mod prelude {
    pub use std::sync::Arc;

    pub use deep_harness::middleware::{SubAgent, SubAgentSpec};
    pub use deep_harness::{Agent, ApprovalRequest, MESSAGES, Messages, MessagesState, MessagesStateUpdate};
    pub use deep_harness::{Tool, ToolContext, ToolError, ToolNode, ToolOutput, last_handoff, tool};
    pub use deep_harness::{call_model, call_structured, conversation, last_calls, prompt, tools_condition};
    pub use deep_models::structured::Structured;
    pub use deep_models::{ChatModel, ChatRequest, Message, Model, ScriptedModel, ToolCall, ToolSpec};
    pub use graph_checkpoint::{Memory, Sqlite};
    pub use graph_core::{Channel, Channels, Command, Context, END, Graph, List, Map, Node, NodeResult};
    pub use graph_core::{Reducer, START, State, StateGraph, Store, Target, Text, Update, with};
}
