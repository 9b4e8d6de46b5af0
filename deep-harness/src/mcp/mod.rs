//! Tools from [Model Context Protocol](https://modelcontextprotocol.io) servers (feature `mcp`).
//!
//! ```no_run
//! use deep_harness::Agent;
//! use deep_harness::mcp::McpServer;
//!
//! # async fn example(model: deep_models::ScriptedModel) -> Result<(), Box<dyn std::error::Error>> {
//! let git = McpServer::stdio("git", "uvx").args(["mcp-server-git"]).connect().await?;
//! let agent = Agent::deep(model).tools(git).interrupt_on("git__git_commit").build()?;
//! # Ok(()) }
//! ```

mod client;
mod connection;
mod content;
mod json;
mod names;
mod process;
mod schema;
mod server;
mod settings;

pub use self::names::tool_prefix;
pub use self::server::McpServer;
pub use self::settings::McpSettings;

/// Why a server could not be set up. It holds none of the server's keys.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct McpError(String);

impl McpError {
    fn of(server: &str, why: impl std::fmt::Display) -> Self {
        Self(format!("the MCP server `{server}` is not available: {why}"))
    }
}
