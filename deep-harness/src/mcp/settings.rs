//! A server as a file describes it, with variables still to fill in.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{McpError, McpServer, OAuth};
use crate::remote::expand;

/// The keys that are written only if they are set, so that a digest of settings without them stays as it is.
pub(super) const OPTIONAL_KEYS: [&str; 7] = [
    "disabled_tools",
    "elicitation",
    "newest_protocol",
    "oauth_client_id",
    "oauth_client_secret",
    "oauth_scopes",
    "oauth_callback_port",
];

/// One entry of an `mcpServers` file. Texts may hold `${NAME}`, `${NAME:-default}` and `${env:NAME}`.
///
/// ```
/// use deep_harness::mcp::McpSettings;
///
/// let file = br#"{"mcpServers": {"docs": {"url": "https://example.com/mcp?key=${KEY:-none}"}}}"#;
/// for (name, settings) in McpSettings::from_json(file)?.iter().filter(|(_, settings)| !settings.disabled) {
///     let server = settings.server(name, ".", |variable| std::env::var(variable).ok())?;
/// }
/// # Ok::<(), deep_harness::mcp::McpError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a server's settings")]
#[non_exhaustive]
pub struct McpSettings {
    /// `stdio` or `http`. The other fields imply it.
    #[serde(rename = "type")]
    pub transport: Option<String>,
    /// The program to start.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its variables.
    pub env: BTreeMap<String, String>,
    /// Its folder.
    pub cwd: Option<String>,
    /// The address of a server that speaks streamable HTTP.
    pub url: Option<String>,
    /// Headers for each request to it.
    pub headers: BTreeMap<String, String>,
    /// The server is not to be used.
    pub disabled: bool,
    /// [`McpServer::without_tools`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disabled_tools: Vec<String>,
    /// The agent is not to run without it.
    pub required: bool,
    /// [`McpServer::start_timeout`], in seconds.
    pub start_timeout: Option<NonZeroU32>,
    /// [`McpServer::call_timeout`], in seconds.
    pub call_timeout: Option<NonZeroU32>,
    /// `false` for [`McpServer::without_elicitation`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elicitation: Option<bool>,
    /// `true` for [`McpServer::newest_protocol`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest_protocol: Option<bool>,
    /// [`OAuth::client_id`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth_client_id: Option<String>,
    /// [`OAuth::client_secret`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth_client_secret: Option<String>,
    /// [`OAuth::scopes`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth_scopes: Option<Vec<String>>,
    /// [`OAuth::callback_port`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth_callback_port: Option<u16>,
}

impl McpSettings {
    /// The servers of a file as Claude Desktop, Claude Code, Cursor or VS Code write it, by name.
    ///
    /// It is UTF-8, or UTF-16 with a byte order mark. Keys that only those programs know are ignored.
    pub fn from_json(file: &[u8]) -> Result<BTreeMap<String, Self>, McpError> {
        super::json::servers(file).map_err(McpError::new)
    }

    /// The server, with `variable` giving the values of its variables. A program runs in `workspace`, where a
    /// relative `cwd` starts too, and which is also `${workspaceFolder}`.
    pub fn server(
        &self,
        name: &str,
        workspace: impl AsRef<Path>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<McpServer, McpError> {
        self.build(name, workspace.as_ref(), &variable).map_err(|why| McpError::new(why).of(name))
    }

    /// `oauth` with these settings for a login, for [`McpServer::oauth`].
    pub fn oauth(&self, oauth: OAuth, variable: impl Fn(&str) -> Option<String>) -> Result<OAuth, McpError> {
        let fill = |text: &Option<String>| {
            text.as_deref().map(|text| expand(text, &variable)).transpose().map_err(McpError::new)
        };
        let oauth = fill(&self.oauth_client_id)?.into_iter().fold(oauth, OAuth::client_id);
        let oauth = fill(&self.oauth_client_secret)?.into_iter().fold(oauth, OAuth::client_secret);
        let oauth = self.oauth_scopes.iter().fold(oauth, OAuth::scopes);
        Ok(self.oauth_callback_port.into_iter().fold(oauth, OAuth::callback_port))
    }

    fn build(
        &self,
        name: &str,
        workspace: &Path,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<McpServer, String> {
        let mut values = Vec::new();
        let mut fill = |text: &str| {
            expand(text, |name| match name {
                "workspaceFolder" => Some(workspace.display().to_string()),
                "userHome" | "HOME" => std::env::home_dir().map(|home| home.display().to_string()),
                _ => variable(name).inspect(|value| values.push((name.to_owned(), value.clone()))),
            })
        };
        let kind = self.transport.as_deref().map(|kind| kind.to_lowercase().replace(['-', '_'], ""));
        let mut server = match (&self.command, &self.url, kind.as_deref()) {
            (Some(_), None, _) if !self.headers.is_empty() => {
                return Err("`headers` needs `url`; a program takes `env`".into());
            }
            (Some(command), None, None | Some("stdio")) => {
                let folder = self.cwd.as_deref().map(&mut fill).transpose()?.unwrap_or_default();
                let args = self.args.iter().map(|arg| fill(arg)).collect::<Result<Vec<_>, _>>()?;
                let mut server =
                    McpServer::stdio(name, fill(command)?).args(args).current_dir(workspace.join(folder));
                for (name, value) in &self.env {
                    server = server.env(name, fill(value)?);
                }
                server
            }
            (None, Some(url), None | Some("http" | "streamablehttp")) => {
                let mut server = McpServer::http(name, fill(url)?);
                for (name, value) in &self.headers {
                    server = server.header(name, fill(value)?);
                }
                server
            }
            (None, Some(_), Some("sse")) => {
                return Err(
                    "the older SSE transport is not supported; use its streamable HTTP address, often /mcp"
                        .into(),
                );
            }
            (None, None, _) | (Some(_), Some(_), _) => {
                return Err("it needs either `command` or `url`".into());
            }
            _ => return Err("`type` must be `stdio` with `command`, or `http` with `url`".into()),
        };
        values.iter().for_each(|(name, value)| server.hide(name, value));
        for (limit, seconds) in
            [(&mut server.start_timeout, self.start_timeout), (&mut server.call_timeout, self.call_timeout)]
        {
            *limit = seconds.map_or(*limit, |seconds| Duration::from_secs(seconds.get().into()));
        }
        server.may_ask = self.elicitation != Some(false);
        server.is_newest_first = self.newest_protocol == Some(true);
        Ok(server.without_tools(&self.disabled_tools))
    }

    /// The variables whose values would be sent to `url`, or to the service that it names for a login.
    pub fn sent_variables(&self) -> Vec<String> {
        let mut names = Vec::new();
        let of_login = self.oauth_client_id.iter().chain(&self.oauth_client_secret);
        for text in self.url.iter().chain(self.headers.values()).chain(of_login) {
            let noting = |name: &str| {
                names.push(name.to_owned());
                Some(String::new())
            };
            expand(text, noting).ok();
        }
        names
    }
}

/// The values of `env` and `headers` are often keys.
impl std::fmt::Debug for McpSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("McpSettings").field("command", &self.command).finish_non_exhaustive()
    }
}
