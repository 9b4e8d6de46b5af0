//! The `deepgraph` program. `docs/command-line.md` is its manual.

mod agent_files;
mod approval;
mod chat;
mod commands;
mod config;
mod database;
mod env;
mod exit;
mod flags;
mod letter_case;
mod listen;
mod pool;
mod prompts;
mod real_path;
mod rewinding;
mod session;
mod signals;
#[cfg(test)]
mod surface;
#[cfg(feature = "otel")]
mod telemetry;
mod terminal;
mod text_file;
mod trust;
mod typing;
mod warnings;
mod what_if;

use std::process::ExitCode;

use clap::Parser;
use tokio::runtime::Builder;

use crate::commands::{Args, Command, with_tip};
use crate::database::hide_passwords;
use crate::exit::{Exit, Failure, Result};

fn main() -> ExitCode {
    let args = match Args::try_parse() {
        Ok(args) => args,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(mistake) => {
            terminal::note(hide_passwords(with_tip(mistake).to_string()).trim_end());
            return ExitCode::from(Exit::Usage as u8);
        }
    };
    let exit = execute(args.into_command()).unwrap_or_else(|failure| {
        terminal::note(format_args!("error: {}", hide_passwords(failure.message)));
        failure.exit
    });
    ExitCode::from(exit as u8)
}

fn execute(command: Command) -> Result<Exit> {
    #[cfg(feature = "otel")]
    let _export = telemetry::Export::start();
    if matches!(command, Command::Serve(_) | Command::Worker(_) | Command::Inspect(_)) {
        warnings::show();
    }
    // A single run mostly waits, and storage and file work have threads of their own.
    let mut runtime = match command {
        Command::Serve(_) | Command::Worker(_) | Command::Replay(_) => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build();
    let runtime = runtime.map_err(|error| Failure::failed(format!("cannot start: {error}")))?;
    let result = runtime.block_on(command.execute());
    // A cancelled tool may still hold a thread.
    runtime.shutdown_background();
    result
}
