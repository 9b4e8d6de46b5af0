//! The list of commands.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, Subcommand};

use super::*;
use crate::chat::{self, ChatFlags};
use crate::exit::{Exit, Result};

/// Runs a deep agent, and reads and forks the threads of any graph. With no command, it starts a chat.
#[derive(Parser)]
#[command(version, after_help = EPILOGUE, args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    chat: ChatFlags,
}

impl Args {
    pub(crate) fn into_command(self) -> Command {
        self.command.unwrap_or(Command::Chat(self.chat))
    }
}

/// Adds the remedy for two slips that clap only names.
pub(crate) fn with_tip(mut mistake: clap::Error) -> clap::Error {
    let tip = match (mistake.kind(), mistake.get(ContextKind::InvalidSubcommand)) {
        (ErrorKind::InvalidSubcommand, Some(ContextValue::String(given))) if given.contains(' ') => {
            r#"to give the agent a task, use `deepgraph run "TASK"`"#
        }
        (ErrorKind::ArgumentConflict, Some(_)) => "flags go after the command",
        _ => return mistake,
    };
    mistake.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    mistake
}

const EPILOGUE: &str =
    "Choose a model with MODEL_NAME=PROVIDER:NAME and the provider's key, in the environment or in .env.
Exit codes: 0 done, 1 failed, 2 bad usage or configuration, 3 paused or waiting,
4 a replay differs, 130 cancelled.";

// Building only the chosen command's flags makes the program start sooner.
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Talk with the agent
    Chat(ChatFlags),
    /// Give the agent a task, in a new thread or an existing one
    Run(run::RunFlags),
    /// Carry on after an approval request, a question, a failure, a crash or a fork
    Resume(run::ResumeFlags),
    /// Send a named value to a thread, for a node or an agent that waits for it
    Signal(waking::SignalFlags),
    /// Run the agent's threads whose time or signal has come
    Wake(waking::WakeFlags),
    /// Send a message to an agent that is running, without stopping it
    Steer(steer::SteerFlags),
    /// Write a commented agent.toml
    Init(init::InitFlags),
    /// Let the workspace's agent.toml run programs, reach files outside it, and send keys to its URLs
    Trust(trust::TrustFlags),
    /// Connect to the MCP servers, and list their tools
    Tools(tools::ToolsFlags),
    /// Log in to an MCP server, or read its resources and prompts
    Mcp(mcp::McpFlags),
    /// Serve the agent to LangGraph's clients, with the inspector
    Serve(serve::ServeFlags),
    /// Do the runs that `serve --temporal` accepts, as one of a pool
    Worker(worker::WorkerFlags),
    /// Browse any graph's database in a web page, read-only
    Inspect(inspect::InspectFlags),
    /// List the threads, most recent last
    Threads(threads::ThreadsFlags),
    /// List a thread's checkpoints, oldest first
    History(history::HistoryFlags),
    /// Show a thread's state, now or at a checkpoint
    Show(show::ShowFlags),
    /// Show what differs between two checkpoints, and which task changed it
    Diff(diff::DiffFlags),
    /// Name a checkpoint, or list the names
    Bookmark(bookmark::BookmarkFlags),
    /// Take back the last turn, with its changes to files
    Undo(rewind::UndoFlags),
    /// Put a thread and its files back as they were at a checkpoint
    Rewind(rewind::RewindFlags),
    /// Copy a checkpoint to a new thread, with or without changes
    Fork(fork::ForkFlags),
    /// Check today's settings against the record of one thread or all, offline
    Replay(replay::ReplayFlags),
    /// Print a thread as JSON Lines
    Export(transfer::ExportFlags),
    /// Add an exported thread, or all of a LangGraph database
    Import(transfer::ImportFlags),
    /// Remove old checkpoints
    Prune(remove::PruneFlags),
    /// Remove threads
    Delete(remove::DeleteFlags),
    /// Verify the database, and name what is damaged
    Check(check::CheckFlags),
    /// Encrypt the database with the key in DEEPGRAPH_DB_KEY, in place of any in DEEPGRAPH_DB_KEY_OLD
    Encrypt(encrypt::EncryptFlags),
    /// Print the script that gives a shell completions
    Completions(completions::CompletionsFlags),
}

impl Command {
    pub(crate) async fn execute(self) -> Result<Exit> {
        match self {
            Self::Chat(flags) => chat::chat(flags).await,
            Self::Init(flags) => init::init(flags),
            Self::Completions(flags) => completions::completions(flags),
            Self::Run(flags) => run::run(flags).await,
            Self::Resume(flags) => run::resume(flags).await,
            Self::Signal(flags) => waking::signal(flags).await,
            Self::Wake(flags) => waking::wake(flags).await,
            Self::Steer(flags) => steer::steer(flags).await,
            Self::Serve(flags) => serve::serve(flags).await,
            Self::Worker(flags) => worker::worker(flags).await,
            Self::Threads(flags) => threads::threads(flags).await,
            Self::History(flags) => history::history(flags).await,
            Self::Show(flags) => show::show(flags).await,
            Self::Inspect(flags) => inspect::inspect(flags).await,
            Self::Undo(flags) => rewind::undo(flags).await,
            Self::Rewind(flags) => rewind::rewind(flags).await,
            Self::Fork(flags) => fork::fork(flags).await,
            Self::Replay(flags) => replay::replay(flags).await,
            Self::Tools(flags) => tools::tools(flags).await,
            Self::Mcp(flags) => mcp::mcp(flags).await,
            Self::Trust(flags) => trust::trust(flags).await,
            Self::Diff(flags) => diff::diff(flags).await,
            Self::Bookmark(flags) => bookmark::bookmark(flags).await,
            Self::Export(flags) => transfer::export(flags).await,
            Self::Import(flags) => transfer::import(flags).await,
            Self::Prune(flags) => remove::prune(flags).await,
            Self::Delete(flags) => remove::delete(flags).await,
            Self::Check(flags) => check::check(flags).await,
            Self::Encrypt(flags) => encrypt::encrypt(flags).await,
        }
    }
}
