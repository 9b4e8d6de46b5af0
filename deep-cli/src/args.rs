//! The commands and their flags.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Parser, Subcommand};
use graph_core::CheckpointId;

/// Runs a deep agent, and reads and forks the threads of any graph.
#[derive(Parser)]
#[command(version, after_help = EPILOGUE)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub command: Command,
}

const EPILOGUE: &str = "The model is chosen by MODEL_NAME, OPENAI_BASE_URL and OPENAI_API_KEY.
Exit codes: 0 done, 1 failed, 2 bad usage or configuration, 3 paused for approval, 130 cancelled.";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Give the agent a task, in a new thread or an existing one
    Run(Run),
    /// Carry on after an approval request, a failure, a crash or a fork
    Resume(Resume),
    /// List the threads, most recent last
    Threads(Threads),
    /// List a thread's checkpoints, oldest first
    History(History),
    /// Show a thread's state, now or at a checkpoint
    Show(Show),
    /// Copy a checkpoint to a new thread, with or without changes
    Fork(Fork),
}

/// Where the work and its record are.
#[derive(clap::Args)]
pub(crate) struct Place {
    /// The folder that the agent works in
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub workspace: PathBuf,
    /// The database [default: the workspace's own, in your data folder]
    #[arg(long, value_name = "FILE")]
    pub db: Option<PathBuf>,
}

/// A thread that exists.
#[derive(clap::Args)]
pub(crate) struct Target {
    #[command(flatten)]
    pub place: Place,
    /// The thread [default: the most recent]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub thread: Option<String>,
}

/// What the two commands that run the agent share.
#[derive(clap::Args)]
pub(crate) struct AgentFlags {
    /// The agent's settings [default: agent.toml in the workspace, if there is one]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Show no progress
    #[arg(long, short)]
    pub quiet: bool,
}

#[derive(clap::Args)]
pub(crate) struct Run {
    /// The task, or - to read it from stdin
    pub prompt: String,
    #[command(flatten)]
    pub place: Place,
    /// The thread to start or continue [default: a new one]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub thread: Option<String>,
    #[command(flatten)]
    pub agent: AgentFlags,
}

#[derive(clap::Args)]
pub(crate) struct Resume {
    #[command(flatten)]
    pub target: Target,
    /// One decision for each pending request, such as [{"type": "approve"}]
    #[arg(long, value_name = "JSON")]
    pub decisions: Option<String>,
    #[command(flatten)]
    pub agent: AgentFlags,
}

#[derive(clap::Args)]
pub(crate) struct Threads {
    #[command(flatten)]
    pub place: Place,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct History {
    #[command(flatten)]
    pub target: Target,
    /// Add the checkpoints of sub-agents and other nested graphs
    #[arg(long)]
    pub nested: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Show {
    #[command(flatten)]
    pub target: Target,
    /// A checkpoint from `history` [default: the newest]
    #[arg(long, value_name = "ID")]
    pub at: Option<CheckpointId>,
    /// Print JSON, with nothing shortened
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Fork {
    #[command(flatten)]
    pub target: Target,
    /// A checkpoint from `history` [default: the newest]
    #[arg(long, value_name = "ID")]
    pub at: Option<CheckpointId>,
    /// The new thread [default: a new id]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub to: Option<String>,
    /// Values that replace those of the checkpoint, as {"channel": value}
    #[arg(long, value_name = "JSON")]
    pub set: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
