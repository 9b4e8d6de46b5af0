//! `[mcp.NAME]` and `mcp_files`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use deep_harness::Tool;
use deep_harness::mcp::{McpSettings, tool_prefix};

use super::backend::in_home;
use crate::exit::{Failure, Result};
use crate::trust::{Item, shown_url};
use crate::{env, terminal};

/// Every server that the settings name, the disabled ones too.
pub(super) struct Servers {
    by_name: BTreeMap<String, McpSettings>,
    /// The JSON files that some came from.
    pub files: Vec<PathBuf>,
}

impl Servers {
    /// A relative file is beside `settings`, not in the workspace: consent to one's own settings must not reach a
    /// file in someone else's project. Of two servers with one name, the later wins, and the tables come last.
    pub(super) fn read(
        tables: &BTreeMap<String, McpSettings>,
        files: &[String],
        settings: &Path,
    ) -> Result<Self> {
        let beside = |file| settings.parent().unwrap_or(settings).join(file);
        let files = files.iter().map(|file| Ok(in_home(file)?.unwrap_or_else(|| beside(file))));
        let (files, mut by_name) = (files.collect::<Result<Vec<_>>>()?, BTreeMap::new());
        for file in &files {
            let wrong = |why: String| Failure::usage(format!("{} (in `mcp_files`): {why}", file.display()));
            if !file.is_file() {
                return Err(wrong("there is no such file".into()));
            }
            let bytes = std::fs::read(file).map_err(|error| wrong(error.to_string()))?;
            by_name.extend(McpSettings::from_json(&bytes).map_err(|error| wrong(error.to_string()))?);
        }
        by_name.extend(tables.clone());
        let servers = Self { by_name, files };
        let mut owners = BTreeMap::new();
        for (name, _) in servers.enabled() {
            if let Some(other) = owners.insert(tool_prefix(name), name) {
                return Err(Failure::usage(format!(
                    "the MCP servers `{other}` and `{name}` would give their tools the same names; rename one"
                )));
            }
        }
        Ok(servers)
    }

    fn enabled(&self) -> impl Iterator<Item = (&String, &McpSettings)> {
        self.by_name.iter().filter(|(_, settings)| !settings.disabled)
    }

    /// What each server's tool names start with.
    pub(super) fn prefixes(&self) -> impl Iterator<Item = String> {
        self.by_name.keys().map(|name| tool_prefix(name))
    }

    /// Whether this is the name of a tool of an enabled server.
    pub(super) fn offers(&self, tool: &str) -> bool {
        self.enabled().any(|(name, _)| tool.starts_with(&tool_prefix(name)))
    }

    /// A server is started or reached before any call, and so with no approval.
    pub(super) fn requests(&self) -> impl Iterator<Item = Item> {
        self.enabled().filter_map(|(name, settings)| {
            let does = match (&settings.command, &settings.url, settings.sent_variables()) {
                (Some(command), ..) => {
                    let words: Vec<_> = [command].into_iter().chain(&settings.args).collect();
                    let names: Vec<_> = settings.env.keys().collect();
                    let with = if names.is_empty() {
                        String::new()
                    } else {
                        format!(" with the variables {names:?}")
                    };
                    let place =
                        settings.cwd.as_ref().map(|folder| format!(" in {folder:?}")).unwrap_or_default();
                    format!("start {words:?}{place}{with}")
                }
                (_, Some(url), names) if !names.is_empty() => {
                    format!("send the variables {names:?} to {:?}", shown_url(url))
                }
                (_, Some(url), _) => format!("send tool calls to {:?}", shown_url(url)),
                _ => return None,
            };
            Some(Item::new(format!("{does}, for the MCP server {name:?}"), settings))
        })
    }

    /// Starts them all at once. One that fails is left out with a warning, unless it is required.
    pub(super) async fn connect(&self, workspace: &Path) -> Result<Vec<Tool>> {
        let starting = self.enabled().map(|(name, settings)| {
            let server = env::read(|variable| settings.server(name, workspace, variable));
            (
                settings.required,
                tokio::spawn(async {
                    server?.map_err(Failure::usage)?.connect().await.map_err(Failure::failed)
                }),
            )
        });
        let mut tools = Vec::new();
        for (is_required, task) in starting.collect::<Vec<_>>() {
            match task.await.map_err(Failure::failed)? {
                Ok(more) => tools.extend(more),
                Err(failure) if is_required => return Err(failure),
                Err(failure) => terminal::note(format_args!("warning: {}", failure.message)),
            }
        }
        Ok(tools)
    }
}
