use std::time::Duration;

use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Definition;
use super::call::{Call, failure, invalid};
use super::screen::settled;
use crate::ToolOutput;
use crate::backend::Execution;

pub(super) const TOOL: Definition = Definition {
    name: "execute",
    access: None,
    describe: |limits| {
        format!(
            "Run a shell command in the workspace's root, and get its output and exit code. Use relative paths. \
             Each call is a new shell with no input, and is stopped after {} seconds unless you set `timeout` (at \
             most {}). It runs at the same time as the turn's other calls, so write a file in an earlier turn than \
             the command that needs it.",
            limits.execute_timeout.as_secs(),
            limits.max_execute_timeout.as_secs()
        )
    },
    make: |maker| maker.tool(run),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The command line.
    command: String,
    /// How many seconds it may take.
    timeout: Option<u64>,
}

async fn run(Arguments { command, timeout }: Arguments, call: Call) -> NodeResult<ToolOutput> {
    let limits = call.limits();
    let timeout = timeout.filter(|seconds| *seconds > 0).map_or(limits.execute_timeout, Duration::from_secs);
    if timeout > limits.max_execute_timeout {
        return Err(invalid(format!(
            "`timeout` can be at most {} seconds.",
            limits.max_execute_timeout.as_secs()
        )));
    }
    if command.trim().is_empty() {
        return Err(invalid("`command` is empty. Give a command to run."));
    }
    let execution = call.files.execute(&command, timeout).await.map_err(failure)?;
    call.reply(render(&execution, timeout))
}

fn render(
    Execution { stdout, stderr, exit_code, timed_out, truncated, .. }: &Execution,
    timeout: Duration,
) -> String {
    let (stdout, stderr) = (settled(stdout), settled(stderr));
    let parts = [
        (!stdout.is_empty()).then_some(stdout),
        (!stderr.is_empty()).then(|| format!("[stderr]\n{stderr}")),
        truncated
            .then(|| "[A part of the output was left out. To see it all, send it to a file.]".to_owned()),
        timed_out.then(|| format!("[Stopped at its timeout of {timeout:?}.]")),
    ];
    let ended = |part: String| if part.ends_with('\n') { part } else { part + "\n" };
    format!("{}[exit code {exit_code}]", parts.into_iter().flatten().map(ended).collect::<String>())
}
