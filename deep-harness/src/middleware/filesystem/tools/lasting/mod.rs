//! `execute` with a shell that lasts. Each call still gets a new process: the folder and the variables are in a channel,
//! and are put in place before the command.

mod keep;
mod report;
mod state;

use deep_models::Role;
use graph_core::reducer::Last;
use graph_core::{Channel, Channels, NodeResult, Update};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::keep::Lost;
use self::report::{Marks, Report};
use self::state::{Shell, Word};
use super::call::{Call, failure};
use super::{Definition, execute};
use crate::backend::Backend;
use crate::text::listed;
use crate::{MESSAGES, ToolError, ToolOutput};

pub(in crate::middleware::filesystem) const SHELL: Channel<Last<Stored>> =
    Channel::new("shell_state").private();

pub(in crate::middleware::filesystem) const INSTRUCTIONS: &str = " That holds until you use `cd`: later commands \
start where the last one ended. The file tools' paths do not move with it.";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::middleware::filesystem) struct Stored {
    shell: Shell,
    /// The id of the reply whose call last changed it.
    changed_by: Option<String>,
}

pub(super) const TOOL: Definition = Definition {
    describe: |limits| {
        format!(
            "Run a shell command, and get its output and exit code. The folder and the variables that it leaves last \
             for your later commands, unless it ends the shell, as `exit` does. Functions, aliases, arrays and options \
             do not last. It has no input, and is stopped after {} seconds unless you set `timeout` (at most {}). A \
             turn's commands run in order, but at the same time as its other calls, so write a file in an earlier \
             turn than the command that needs it.",
            limits.execute_timeout.as_secs(),
            limits.max_execute_timeout.as_secs()
        )
    },
    // No path has this key, since it does not start with a slash.
    make: |maker| maker.tool(run).with_resources(|_| vec!["shell".to_owned()]).with_spelling(spell_out),
    ..execute::TOOL
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The command line.
    command: String,
    /// How many seconds it may take.
    timeout: Option<u64>,
    /// Go back to the workspace's root and the original variables first.
    restart: Option<bool>,
}

pub(in crate::middleware::filesystem) fn mistake(
    backend: &dyn Backend,
    is_tool_node: bool,
) -> Option<&'static str> {
    if is_tool_node {
        return Some("a shell cannot last in a tool node, which starts anew each turn; use an agent");
    }
    (!backend.can_execute())
        .then_some("the shell is to last, but the backend cannot run commands; use one that can")
}

fn spell_out(arguments: &Value, state: &Channels) -> Option<Value> {
    let command = arguments["command"].as_str().filter(|_| arguments["restart"] != true)?;
    let spelled = state.get(&SHELL).ok()?.shell.spell_out(command)?;
    let mut arguments = arguments.clone();
    arguments["command"] = spelled.into();
    Some(arguments)
}

async fn run(Arguments { command, timeout, restart }: Arguments, call: Call) -> NodeResult<ToolOutput> {
    let timeout = execute::checked_timeout(&command, timeout, &call)?;
    let (state, restarts) = (call.state.clone(), restart == Some(true));
    let stored = state.get(&SHELL)?;
    let reply = state.get(&MESSAGES)?.iter().rev().find(|message| message.role() == Role::Assistant);
    let reply = reply.and_then(|reply| reply.id());
    // Approval is given for a whole turn, and showed the shell as it was before any of its calls.
    if call.context.is_approved() && !restarts && reply.is_some() && stored.changed_by.as_deref() == reply {
        let why = "This command did not run, because an earlier one of this turn changed the shell's folder or \
                   variables after it was approved. Call it again.";
        return Err(ToolError::new(why).with_code(ToolError::REJECTED).permanent().into());
    }

    let (mut shell, marks) = (if restarts { Shell::default() } else { stored.shell.clone() }, Marks::new());
    let script = marks.script(&shell, &command);
    let mut execution = call.files.execute(&script, timeout).await.map_err(failure)?;
    let report = marks.take_report(&mut execution);
    let output = match report {
        Report::FolderIsGone => {
            let folder = std::mem::take(&mut shell.folder).quoted();
            not_run(format!("its folder {folder} is gone. The shell is now in the workspace's root"))
        }
        Report::VariableIsGone => {
            let names = listed(std::mem::take(&mut shell).needs());
            not_run(format!(
                "the environment has lost one of {names}, which it needs. The shell has been restarted"
            ))
        }
        Report::Missing => {
            let note = "[Any change that this command made to the folder or the variables was not kept.]\n";
            ToolOutput::new(place(&shell.folder) + note + &execute::shown(&execution, timeout, &call)?)
        }
        Report::Changed(changes) => {
            let lost = keep::apply(&mut shell, changes, &command);
            ToolOutput::new(
                place(&shell.folder) + &losses(lost) + &execute::shown(&execution, timeout, &call)?,
            )
        }
    };
    let mut update = call.files.into_update();
    if shell != stored.shell {
        update =
            update.and(Update::new().write(&SHELL, Stored { shell, changed_by: reply.map(str::to_owned) }));
    }
    Ok(output.with_update(update))
}

/// Unlike an error, it can come with a write.
fn not_run(why: String) -> ToolOutput {
    ToolOutput::new(format!(
        "Error: The command did not run, because the shell could not be restored: {why}."
    ))
    .with_error_code(ToolError::TOOL_ERROR)
}

/// Each result says it, since the `cd` may have been summarized away.
fn place(folder: &Word) -> String {
    if folder.is_empty() { String::new() } else { format!("[The shell is in {}]\n", folder.quoted()) }
}

fn losses(Lost { secret, unfit }: Lost) -> String {
    let reasons = [(secret, "it may be a secret"), (unfit, "it is too long, or not text")];
    let note = |(names, why): (Vec<String>, &str)| {
        let names = names.iter().map(|name| if name.is_empty() { "the folder" } else { name });
        format!("[Not kept for later commands, since {why}: {}]\n", listed(names))
    };
    reasons.into_iter().filter(|(names, _)| !names.is_empty()).map(note).collect()
}
