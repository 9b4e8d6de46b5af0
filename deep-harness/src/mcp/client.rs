//! An open server, and its tools.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use deep_models::ToolSpec;
use parking_lot::Mutex;
use rmcp::ServiceError;
use rmcp::model::{self, CallToolRequestParams, JsonObject};
use serde_json::json;

use super::call::Caller;
use super::connection::Connection;
use super::link::{Link, MAX_PAGES};
use super::{McpError, McpServer, names, resources, schema, tool_prefix};
use crate::{Tool, ToolSource};

/// A server that is [open](McpServer::open). Its clones and its tools share one connection.
///
/// Give it to an agent with [`Tool::from_source`]. If the connection is lost, the calls under way get error results,
/// and the next call connects again.
#[derive(Clone)]
pub struct McpClient(Arc<Shared>);

struct Shared {
    caller: Arc<Caller>,
    prefix: String,
    tools: Mutex<BTreeMap<String, Tool>>,
    /// The link's count of changes that `tools` is up to date with. It is held while they are listed.
    listed_at: tokio::sync::Mutex<u64>,
}

impl McpClient {
    pub(super) async fn open(server: McpServer) -> Result<Self, McpError> {
        let prefix = tool_prefix(&server.name);
        let (link, connection) = Link::open(server).await?;
        let listed_at = link.changes.load(Ordering::Relaxed).into();
        let caller = Arc::new(Caller::new(Arc::new(link)));
        let client = Self(Arc::new(Shared { caller, prefix, tools: Mutex::default(), listed_at }));
        if let Err(error) = client.list_tools(&connection).await {
            let why = connection.explain(error, &client.link().server).await;
            return Err(McpError { message: format!("its tools cannot be listed: {why}"), ..why });
        }
        Ok(client)
    }

    /// The name that the server was given.
    pub fn name(&self) -> &str {
        &self.link().server.name
    }

    pub(super) fn link(&self) -> &Arc<Link> {
        &self.0.caller.link
    }

    /// The tools that the server itself lists, by name.
    pub(super) fn own_tools(&self) -> BTreeMap<String, Tool> {
        self.0.tools.lock().clone()
    }

    async fn list_tools(&self, connection: &Connection) -> Result<(), ServiceError> {
        let Link { server, offers, .. } = &**self.link();
        // A server may offer only prompts or resources.
        if offers.tools.is_some() {
            let listing = connection.service.list_all_tools_with_max_pages(MAX_PAGES);
            let listed = connection.ask(server.start_timeout, listing).await?.items;
            let named = names::assign(&server.name, listed, |tool| &tool.name).into_iter();
            let named =
                named.filter(|(_, tool)| !server.disabled_tools.iter().any(|name| *name == tool.name));
            *self.0.tools.lock() =
                named.map(|(name, listed)| (name.clone(), tool(name, listed, &self.0.caller))).collect();
        }
        Ok(())
    }
}

#[async_trait]
impl ToolSource for McpClient {
    fn prefix(&self) -> &str {
        &self.0.prefix
    }

    /// Named `SERVER__TOOL` and sorted by name. If the server has resources, two of them list and read those.
    fn tools(&self) -> Vec<Tool> {
        let mut tools = self.own_tools();
        if self.link().offers.resources.is_some() {
            for tool in resources::tools(self) {
                tools.entry(tool.name().to_owned()).or_insert(tool);
            }
        }
        tools.into_values().collect()
    }

    /// Lists the tools again if the server has said that they changed, or was connected to again.
    async fn refresh(&self) {
        let mut listed_at = self.0.listed_at.lock().await;
        let changes = self.link().changes.load(Ordering::Relaxed);
        if changes == *listed_at {
            return;
        }
        let Some(connection) = self.link().present_connection().await else { return };
        match self.list_tools(&connection).await {
            // Waiting for a frozen server at every model call would hold up the whole run.
            Ok(()) | Err(ServiceError::Timeout { .. }) => *listed_at = changes,
            Err(_) => tracing::warn!(server = self.name(), "an MCP server's changed tools cannot be listed"),
        }
    }
}

impl std::fmt::Debug for McpClient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("McpClient").field(&self.name()).finish()
    }
}

fn tool(name: String, listed: model::Tool, caller: &Arc<Caller>) -> Tool {
    // Some providers refuse an empty description.
    let texts = [listed.description.as_deref(), listed.title.as_deref()].into_iter().flatten();
    let description = texts.map(str::trim).find(|text| !text.is_empty()).unwrap_or(&listed.name);
    // The thread keeps both, and a server may repeat a key in them.
    let (keys, schema) = (caller.link.server.keys(), schema::acceptable(&listed.input_schema));
    let schema = serde_json::from_str(&keys.hide(&schema.to_string())).unwrap_or_else(|_| json!({}));
    let spec = ToolSpec::new(name, keys.hide(description), schema);
    let (remote_name, caller) = (listed.name, Arc::clone(caller));
    let tool = Tool::from_spec(spec, move |arguments: JsonObject, context| {
        let request = CallToolRequestParams::new(remote_name.clone()).with_arguments(arguments);
        let caller = Arc::clone(&caller);
        async move { caller.call(request, &context).await }
    });
    match listed.annotations {
        Some(hints) if hints.read_only_hint == Some(true) => tool.read_only(),
        Some(hints) if hints.idempotent_hint == Some(true) => tool.idempotent(),
        _ => tool,
    }
}
