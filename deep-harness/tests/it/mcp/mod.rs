//! Tools from MCP servers.

mod http;
#[cfg(unix)]
mod reference;
mod settings;
#[cfg(unix)]
mod stdio;

use deep_harness::Tool;

fn names(tools: &[Tool]) -> Vec<&str> {
    tools.iter().map(Tool::name).collect()
}
