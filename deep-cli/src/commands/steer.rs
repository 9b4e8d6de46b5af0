//! `steer`: a message for an agent that another process is running.

use clap::builder::NonEmptyStringValueParser;
use deep_harness::Recording;
use deep_harness::middleware::Steering;
use graph_core::Status;

use crate::config::{self, Configure};
use crate::database::{Access, Database};
use crate::exit::{Exit, Result};
use crate::flags::{AgentFlags, Continued, Target};
use crate::{session, terminal};

#[derive(clap::Args)]
pub(crate) struct SteerFlags {
    /// What to tell the agent
    message: String,
    #[command(flatten)]
    target: Target,
    /// Makes a repeat harmless: of the thread's messages with this key, only the first counts
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// The agent's settings [default: agent.toml in the workspace, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<std::path::PathBuf>,
}

pub(crate) async fn steer(args: SteerFlags) -> Result<Exit> {
    let SteerFlags { message, target, key, config } = args;
    let flags = AgentFlags { config, root: None, quiet: true, continued: Continued::None };
    let flags = flags.continuing(target.thread.as_deref(), true);
    // Only its input guards are needed, so it is built as for a replay: with no key, and no server started.
    let agent = config::setup_with(&flags, &target.place, Some(Recording::default())).await?.agent;
    Database::with(&target.place, Access::Write, async |database| {
        let record = database.thread(target.thread.as_deref()).await?;
        session::ensure_own(&record, &agent)?;
        let (id, thread) = (&record.id, session::attach(agent, database).thread(&record.id));
        if !Steering::send(&thread, message).set(key, graph_core::SendSignal::key).await? {
            return terminal::print(format_args!("Thread {id} already has a message with that key."));
        }
        // Read after the send: a run that is going on now looks for messages once more when it has ended.
        if thread.record().await?.is_some_and(|now| now.status == Status::Running) {
            return terminal::print(format_args!("Sent to {id}. The agent reads it at its next turn."));
        }
        let resume = session::command_line("resume", id, &flags, &target.place);
        terminal::print(format_args!("Thread {id} is not running, so the message waits. To go on: {resume}"))
    })
    .await?;
    Ok(Exit::Done)
}
