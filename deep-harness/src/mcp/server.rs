//! How to reach a server.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::oauth::Store;
use super::{Login, McpClient, McpError, OAuth};
use crate::Tool;
use crate::remote::{Secrets, web_url};

/// An MCP server: a program to start, or a URL.
#[derive(Clone)]
#[must_use]
pub struct McpServer {
    pub(super) name: String,
    pub(super) address: Address,
    pub(super) args: Vec<String>,
    pub(super) env: Vec<(String, String)>,
    pub(super) folder: Option<PathBuf>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) start_timeout: Duration,
    pub(super) call_timeout: Duration,
    pub(super) disabled_tools: Vec<String>,
    pub(super) may_ask: bool,
    pub(super) is_newest_first: bool,
    oauth: Option<OAuth>,
    /// Hidden in errors: every value that could be a secret.
    secrets: Secrets,
    /// Hidden in results too: those that surely are.
    keys: Secrets,
    /// The keys that a login has brought so far.
    pub(super) tokens: Arc<Mutex<Secrets>>,
}

#[derive(Clone)]
pub(super) enum Address {
    Program(String),
    Url(String),
}

impl McpServer {
    /// A program that speaks on its standard input and output. No shell reads `command`.
    ///
    /// Of this process's environment it gets only `PATH`, `HOME` and a few harmless variables. It ends when its
    /// tools are dropped, or this process ends.
    pub fn stdio(name: impl Into<String>, command: impl Into<String>) -> Self {
        Self::new(name.into(), Address::Program(command.into()))
    }

    /// A server that speaks streamable HTTP.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        let url = url.into();
        let mut secrets = Secrets::default();
        url.parse().iter().for_each(|url| secrets.add_url(url));
        Self { secrets, ..Self::new(name.into(), Address::Url(url)) }
    }

    fn new(name: String, address: Address) -> Self {
        Self {
            name,
            address,
            args: Vec::new(),
            env: Vec::new(),
            folder: None,
            headers: Vec::new(),
            start_timeout: Duration::from_secs(60),
            call_timeout: Duration::from_secs(300),
            secrets: Secrets::default(),
            keys: Secrets::default(),
            disabled_tools: Vec::new(),
            may_ask: true,
            is_newest_first: false,
            oauth: None,
            tokens: Arc::default(),
        }
    }

    /// Adds arguments for the program.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Gives the program a variable. Errors hide its value.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), value.into());
        self.hide(&name, &value);
        self.env.push((name, value));
        self
    }

    /// The folder that the program runs in, and where a relative `command` starts. By default, this process's.
    pub fn current_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Sends a header with each HTTP request. Errors hide its value.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), value.into());
        self.hide(&name, &value);
        self.headers.push((name, value));
        self
    }

    /// How long it may take to start, and then to list its tools: 60 seconds by default.
    pub fn start_timeout(self, start_timeout: Duration) -> Self {
        Self { start_timeout, ..self }
    }

    /// How long a call may take: 5 minutes by default.
    pub fn call_timeout(self, call_timeout: Duration) -> Self {
        Self { call_timeout, ..self }
    }

    /// Tells the server that it cannot [ask the user](super::Elicitation), so that it never pauses a run.
    pub fn without_elicitation(self) -> Self {
        Self { may_ask: false, ..self }
    }

    /// Leaves out these tools, by the names that the server gives them.
    pub fn without_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.disabled_tools.extend(names.into_iter().map(Into::into));
        self
    }

    /// Tries the protocol of 2026-07-28 before the older ones. With it, a call that stopped at a question can go on
    /// from there after a restart. Many older servers hang or end when it is tried.
    pub fn newest_protocol(self) -> Self {
        Self { is_newest_first: true, ..self }
    }

    /// Uses the saved [login](Self::login) to this URL, if there is one and no `Authorization` header is given.
    pub fn oauth(mut self, oauth: OAuth) -> Self {
        oauth.client_secret.iter().for_each(|secret| self.hide("SECRET", secret));
        Self { oauth: Some(oauth), ..self }
    }

    /// Connects, for the server's tools, resources and prompts.
    pub async fn open(self) -> Result<McpClient, McpError> {
        let name = self.name.clone();
        McpClient::open(self).await.map_err(|why| why.of(&name))
    }

    /// Connects for a fixed list: the server's own tools as they are now, named `SERVER__TOOL` and sorted by name.
    /// They never ask the user.
    pub async fn connect(self) -> Result<Vec<Tool>, McpError> {
        Ok(self.without_elicitation().open().await?.own_tools().into_values().collect())
    }

    /// Starts a login with the settings of [`oauth`](Self::oauth).
    pub async fn login(&self) -> Result<Login, McpError> {
        Login::start(self.clone()).await
    }

    /// Removes the saved login, and says whether there was one. The service is not told.
    pub async fn logout(&self) -> Result<bool, McpError> {
        let failure = |why| McpError::new(format!("cannot log out of the MCP server `{}`: {why}", self.name));
        self.store().map_err(failure)?.1.remove().await.map_err(|error| failure(error.to_string()))
    }

    /// The error says why this server uses no login.
    pub(super) fn login_store(&self) -> Result<(&OAuth, Store), String> {
        if self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
            return Err("its `Authorization` header takes the place of a login; remove that".into());
        }
        self.store()
    }

    fn store(&self) -> Result<(&OAuth, Store), String> {
        let Address::Url(url) = &self.address else {
            return Err("only a server with a URL has a login".into());
        };
        let oauth = self.oauth.as_ref().ok_or("it has no folder for logins; give it one with `oauth`")?;
        Ok((oauth, Store::new(web_url(url)?, oauth, Arc::clone(&self.tokens))))
    }

    /// What errors hide.
    pub(super) fn secrets(&self) -> Secrets {
        self.secrets.clone().and(&self.tokens.lock())
    }

    /// What results hide.
    pub(super) fn keys(&self) -> Secrets {
        self.keys.clone().and(&self.tokens.lock())
    }

    /// A real path is no secret, and an error about it is of no use without it.
    pub(super) fn hide(&mut self, name: &str, value: &str) {
        if !(Path::new(value).is_absolute() && Path::new(value).exists()) {
            self.secrets.add(value);
            if is_key(name, value) {
                self.keys.add(value);
            }
        }
    }
}

/// The length tells it from a setting such as `PROJECT_KEY=PLATFORM`, which results must be able to show.
fn is_key(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    value.len() >= 16
        && ["KEY", "TOKEN", "SECRET", "PASSWORD", "AUTHORIZATION"].iter().any(|end| name.ends_with(end))
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").field("name", &self.name).finish_non_exhaustive()
    }
}
