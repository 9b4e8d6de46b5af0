//! Time travel: back to before the approval, to save the same report under another name.

use anyhow::{Context, Result};
use common::say;
use deep_harness::MESSAGES;
use deep_models::ToolCall;
use graph_core::{Channels, Thread, Update};

use crate::approval::{Approver, Branch, Ending};
use crate::progress::{Progress, Work};
use crate::report;

pub(crate) async fn under_another_name(
    thread: &Thread<Channels>,
    original: Branch,
    approver: Approver,
    progress: &mut Progress,
) -> Result<()> {
    let original_work = progress.take_work();
    say(format!("\nForking from checkpoint {}, before the approval, with another path.", original.paused_at));

    // A message written with an id that the list has already replaces that one.
    let before = thread.state_at(&original.paused_at).await?.state;
    let request = before.get(&MESSAGES)?.last().context("the checkpoint has no messages")?;
    let edited = request.clone().with_tool_calls(request.tool_calls().iter().cloned().map(renamed));
    thread.fork(&original.paused_at, Update::new().write(&MESSAGES, edited)).await?;

    let outcome = progress.follow(thread.resume()).await?;
    let ending = approver.see_through(thread, outcome, progress).await?;

    say(format!("\nThe thread has two branches from checkpoint {}:", original.paused_at));
    show("original", &original, original_work);
    match ending {
        Ending::Saved(fork) => show("fork", &fork, progress.take_work()),
        Ending::Rejected => say("  fork      was rejected, and wrote nothing"),
    }
    Ok(())
}

fn renamed(call: ToolCall) -> ToolCall {
    let mut arguments = call.sendable_arguments().clone();
    let Some(path) = arguments["path"].as_str().filter(|_| call.name() == report::TOOL) else { return call };
    arguments["path"] = format!("{}-fork.md", path.trim_end_matches(".md")).into();
    call.with_arguments(arguments)
}

fn show(name: &str, Branch { ended_at, receipt, .. }: &Branch, Work { analyses, tasks }: Work) {
    say(format!("  {name:<8}  ends at {ended_at}; analyses run: {analyses} ({tasks} tasks). {receipt}"));
}
