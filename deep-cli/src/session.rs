//! Running the agent on a thread, for `run`, `resume` and `chat`.

use std::path::Path;
use std::time::Duration;

use deep_harness::{Agent, AgentEvent};
use graph_core::{Cancel, Channels, ErrorKind, Graph, Outcome, Run, ThreadId, ThreadRecord};
use tokio::time::MissedTickBehavior;

use crate::args::{AgentFlags, Place};
use crate::database::Database;
use crate::exit::{Exit, Failure, Result};
use crate::signals::Signals;
use crate::terminal::{self, Keyboard, Progress};

/// The agent, with the database as its checkpointer and its store.
pub(crate) fn attach(agent: Agent, database: &Database) -> Graph<Channels> {
    agent.into_graph().with_checkpointer(database.storage.clone()).with_store(database.storage.clone())
}

pub(crate) fn ensure_own(thread: &ThreadRecord, agent: &Graph<Channels>) -> Result<()> {
    if thread.graph == agent.name() || thread.status == graph_core::Status::Empty {
        return Ok(());
    }
    let ThreadRecord { id, graph, .. } = thread;
    Err(Failure::usage(format!(
        "thread `{id}` belongs to the graph `{graph}`, which only its own program can run; choose another --thread"
    )))
}

/// The command line that goes on with a thread.
pub(crate) fn command_line(command: &str, id: &ThreadId, flags: &AgentFlags, place: &Place) -> String {
    let database = place.database_hint();
    let given = [
        ("config", flags.config.as_deref()),
        ("workspace", Some(&*place.workspace).filter(|folder| *folder != Path::new("."))),
        ("db", database.as_deref()),
        ("thread", Some(Path::new(id.as_str()))),
    ];
    let given = given.into_iter().filter_map(|(flag, value)| {
        Some(format!(" --{flag} {}", shlex::try_quote(&value?.to_string_lossy()).ok()?))
    });
    format!("deepgraph {command}{}", given.collect::<String>())
}

/// Who sees a run's events.
pub(crate) enum Watcher<'a> {
    Person(&'a mut Progress),
    /// A reader of JSON Lines on stdout.
    Program,
}

/// Shows a run until it ends. One signal cancels it, and a second does not wait for anything.
pub(crate) async fn watch(
    run: Run<Channels>,
    mut watcher: Watcher<'_>,
    signals: &mut Signals,
) -> graph_core::Result<Outcome<Channels>> {
    let (cancel, mut is_cancelled) = (Cancel::new(), false);
    let mut events = run.cancel_on(&cancel).stream(AgentEvent::modes());
    let is_animated = terminal::is_screen() && matches!(watcher, Watcher::Person(_));
    let keyboard = is_animated.then(|| Keyboard::save().mute());
    let mut frames = tokio::time::interval(Duration::from_millis(100));
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            event = events.next() => {
                let Some(event) = event else { break };
                match (AgentEvent::of(&event), &mut watcher) {
                    (Some(event), Watcher::Person(progress)) => progress.show(event),
                    // If the output is broken, the last line will say so.
                    (Some(event), Watcher::Program) => drop(terminal::print_json(&event)),
                    (None, _) => {}
                }
            }
            _ = frames.tick(), if is_animated => {
                if let Watcher::Person(progress) = &mut watcher {
                    progress.tick();
                }
            }
            _ = signals.next() => {
                if std::mem::replace(&mut is_cancelled, true) {
                    keyboard.iter().for_each(Keyboard::discard);
                    drop(keyboard);
                    std::process::exit(Exit::Cancelled as i32);
                }
                cancel.cancel();
            }
        }
    }
    let outcome = events.outcome().await;
    if let Watcher::Person(progress) = watcher {
        progress.end(outcome.as_ref().is_ok_and(Outcome::is_paused));
    }
    outcome
}

/// Why a run ended. If it can be resumed, `advice` follows.
pub(crate) fn explain(error: graph_core::Error, advice: &str) -> Failure {
    let mut failure = match error.kind() {
        // The agent's nodes and steps mean nothing to its user.
        ErrorKind::Node | ErrorKind::RecursionLimit => {
            Failure { message: error.message().into(), ..error.into() }
        }
        ErrorKind::Cancelled => error.into(),
        _ => return error.into(),
    };
    failure.message += &format!("\n{advice}");
    failure
}
