//! A server's tools, over a connection that is made again when it is lost.

use std::sync::Arc;

use deep_models::ToolSpec;
use rmcp::ServiceError;
use rmcp::model::{self, CallToolRequestParams, ErrorCode, JsonObject};
use tokio::sync::Mutex;

use super::connection::Connection;
use super::{McpServer, content, names, schema};
use crate::{Tool, ToolError, ToolOutput};

/// A list that goes on past this has a cursor that loops.
const MAX_PAGES: usize = 200;

struct Client {
    server: McpServer,
    connection: Mutex<Option<Arc<Connection>>>,
}

pub(super) async fn tools(server: McpServer) -> Result<Vec<Tool>, String> {
    let connection = Connection::open(&server).await?;
    // A server may offer only prompts or resources.
    if connection.service.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
        return Ok(Vec::new());
    }
    let listing = connection.service.list_all_tools_with_max_pages(MAX_PAGES);
    let listed = match connection.ask(server.start_timeout, listing).await {
        Ok(list) => list.items,
        Err(error) => {
            return Err(format!("its tools cannot be listed: {}", connection.explain(error, &server).await));
        }
    };
    let named = names::assign(&server.name, listed, |tool| &tool.name);
    let client = Arc::new(Client { server, connection: Mutex::new(Some(Arc::new(connection))) });
    Ok(named.into_iter().map(|(name, listed)| tool(name, listed, Arc::clone(&client))).collect())
}

fn tool(name: String, listed: model::Tool, client: Arc<Client>) -> Tool {
    // Some providers refuse an empty description.
    let texts = [listed.description.as_deref(), listed.title.as_deref()].into_iter().flatten();
    let description = texts.map(str::trim).find(|text| !text.is_empty()).unwrap_or(&listed.name);
    let spec = ToolSpec::new(name, description, schema::acceptable(&listed.input_schema));
    let remote_name = listed.name;
    let tool = Tool::from_spec(spec, move |arguments: JsonObject, _| {
        let request = CallToolRequestParams::new(remote_name.clone()).with_arguments(arguments);
        let client = Arc::clone(&client);
        async move { Ok(client.call(request).await?) }
    });
    match listed.annotations {
        Some(hints) if hints.read_only_hint == Some(true) => tool.read_only(),
        Some(hints) if hints.idempotent_hint == Some(true) => tool.idempotent(),
        _ => tool,
    }
}

impl Client {
    /// A call is never sent twice: one that got no answer may still have had its effect.
    async fn call(&self, request: CallToolRequestParams) -> Result<ToolOutput, ToolError> {
        let McpServer { name, secrets, call_timeout, .. } = &self.server;
        let connection = self.connection().await.map_err(|why| {
            ToolError::new(format!(
                "The call was not made, as the MCP server `{name}` is not available: {why}"
            ))
            .with_code(ToolError::MCP_UNAVAILABLE)
        })?;
        let (code, error) = match connection.ask(*call_timeout, connection.service.call_tool(request)).await {
            Ok(result) => return content::outcome(result, &self.server),
            Err(ServiceError::McpError(error)) => {
                let failure =
                    ToolError::new(secrets.hide(&format!("The MCP server `{name}` says: {}", error.message)));
                let is_misuse = error.code == ErrorCode::INVALID_PARAMS;
                return Err(if is_misuse {
                    failure.with_code(ToolError::INVALID_ARGUMENTS)
                } else {
                    failure
                });
            }
            Err(error @ ServiceError::Timeout { .. }) => (ToolError::MCP_TIMEOUT, error),
            Err(error @ (ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                (ToolError::MCP_UNAVAILABLE, error)
            }
            Err(error) => (ToolError::TOOL_ERROR, error),
        };
        let why = connection.explain(error, &self.server).await;
        let message = format!(
            "The call has no result, but may have had its effect. The MCP server `{name}` failed: {why}"
        );
        Err(ToolError::new(message).with_code(code))
    }

    /// The lock makes calls that arrive together share one new connection.
    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut current = self.connection.lock().await;
        if let Some(connection) = current.as_ref()
            && connection.is_alive(&self.server).await
        {
            return Ok(Arc::clone(connection));
        }
        *current = None;
        Ok(Arc::clone(current.insert(Arc::new(Connection::open(&self.server).await?))))
    }
}
