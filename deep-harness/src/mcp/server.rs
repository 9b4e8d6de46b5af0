//! How to reach a server.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{McpError, client};
use crate::Tool;
use crate::remote::Secrets;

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
    /// Hidden in errors: every value that could be a secret.
    pub(super) secrets: Secrets,
    /// Hidden in results too: those that surely are.
    pub(super) keys: Secrets,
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

    /// Connects, and gives the server's tools, named `SERVER__TOOL` and sorted by name.
    ///
    /// They share the connection. If it is lost, the calls under way get error results, and the next call
    /// connects again.
    pub async fn connect(self) -> Result<Vec<Tool>, McpError> {
        let name = self.name.clone();
        client::tools(self).await.map_err(|why| McpError::of(&name, why))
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
