//! The tools that come from outside the program: those of MCP servers, and search.

use std::collections::BTreeMap;

use deep_harness::web::WebSearch;
use deep_harness::{Tool, ToolError};
use deep_models::ToolSpec;

use super::Settings;
use super::search::Search;
use super::tool_names::Catalogue;
use crate::exit::Result;

impl Settings {
    /// The MCP tools in the order of their names, and then search.
    pub(crate) async fn connect(&self) -> Result<Vec<Tool>> {
        if !self.is_named {
            self.check_consent()?;
        }
        let search = self.config.search.as_ref().map(Search::build).transpose()?;
        let mut tools = self.servers.connect(&self.host.workspace).await?;
        tools.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(tools.into_iter().chain(search).collect())
    }

    /// The same tools from a thread's record, with no process, key or network. They cannot be called.
    fn stand_ins(&self, recorded: &[ToolSpec]) -> Vec<Tool> {
        let of_servers = recorded.iter().filter(|spec| self.servers.offers(spec.name()));
        let by_name: BTreeMap<_, _> = of_servers.map(|spec| (spec.name(), spec.clone())).collect();
        let specs = by_name.into_values().chain(self.config.search.as_ref().map(|_| WebSearch::spec()));
        let refuse = |_: serde_json::Value, _| async {
            Err::<String, _>(ToolError::new("This tool is offline.").into())
        };
        specs.map(|spec| Tool::from_spec(spec, refuse)).collect()
    }

    /// The tools, live or `recorded`. The settings are then read again, now that the names of MCP tools can be
    /// checked and `*` can be resolved.
    pub(super) async fn resolve_tools(&mut self, recorded: Option<&[ToolSpec]>) -> Result<Vec<Tool>> {
        let tools = match recorded {
            Some(specs) => self.stand_ins(specs),
            None => self.connect().await?,
        };
        let names: Vec<_> = tools
            .iter()
            .map(|tool| tool.name().to_owned())
            .filter(|name| self.servers.offers(name))
            .collect();
        // A record lacks the excluded tools, so there a name that is missing is no mistake.
        let is_silent =
            |prefix: &String| recorded.is_some() || !names.iter().any(|name| name.starts_with(prefix));
        let silent = self.servers.prefixes().filter(is_silent).collect();
        if let Some(source) = &self.source {
            self.config = Catalogue { names, silent }.lend(|| source.parse())?;
        }
        Ok(tools)
    }
}
