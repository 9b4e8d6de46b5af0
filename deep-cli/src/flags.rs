//! The flags that several commands share. A command's own flags are in its module.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use graph_core::Store;
use graph_core::store::{Expiry, Index};

/// An `AGE`. Other tools read `6m` as months, and here that slip would remove nearly everything.
pub(crate) fn parse_age(text: &str) -> std::result::Result<Duration, String> {
    match text.trim().strip_suffix(['m', 'M']).map(str::trim_end).filter(|count| count.parse::<f64>().is_ok())
    {
        Some(count) => Err(format!("write {count}min or {count}months")),
        None => humantime::parse_duration(text).map_err(|error| error.to_string()),
    }
}

// Where the work and its record are.
#[derive(Clone, Default, clap::Args)]
pub(crate) struct Place {
    /// The folder that the agent works in
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub workspace: PathBuf,
    /// A SQLite file or a postgres:// URL [default: DEEPGRAPH_DB, or the workspace's own, in your data folder]
    #[arg(long, value_name = "FILE|URL")]
    pub db: Option<PathBuf>,
    /// Set when the agent is built, which every command that runs it does before it opens the database.
    #[arg(skip)]
    pub items: Arc<OnceLock<ItemSettings>>,
    /// Files that the agent must not read, besides its own settings.
    #[arg(skip)]
    pub secrets: Vec<PathBuf>,
    /// Set when the database is opened to run the agent, whose users' budget is counted there.
    #[arg(skip)]
    pub opened: Arc<OnceLock<Arc<dyn Store>>>,
}

/// What agent.toml says of the store's items.
#[derive(Clone, Default)]
pub(crate) struct ItemSettings {
    pub index: Option<Index>,
    pub expiry: Expiry,
}

// A thread that exists.
#[derive(clap::Args)]
pub(crate) struct Target {
    #[command(flatten)]
    pub place: Place,
    /// The thread [default: the most recent]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub thread: Option<String>,
}

// What the commands that run the agent share.
#[derive(Clone, clap::Args)]
pub(crate) struct AgentFlags {
    /// The agent's settings [default: agent.toml in the workspace, if there is one]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Work on the files of this folder, with the workspace's settings, keys and threads
    #[arg(long, value_name = "DIR", value_parser = NonEmptyStringValueParser::new())]
    pub root: Option<String>,
    /// Show no progress
    #[arg(long, short)]
    pub quiet: bool,
    /// Set by a command that goes on with one thread.
    #[arg(skip)]
    pub continued: Continued,
}

/// The thread that an agent is built for.
#[derive(Clone, Default)]
pub(crate) enum Continued {
    #[default]
    None,
    Newest,
    Thread(String),
}

impl AgentFlags {
    /// For the agent that goes on with this thread or, if there is none and `or_newest` is set, with the most recent.
    pub(crate) fn continuing(&self, thread: Option<&str>, or_newest: bool) -> Self {
        let otherwise = if or_newest { Continued::Newest } else { Continued::None };
        Self { continued: thread.map_or(otherwise, |id| Continued::Thread(id.to_owned())), ..self.clone() }
    }
}
