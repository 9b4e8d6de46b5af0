//! `replay`: today's settings and prompts against a thread's record.

use clap::builder::NonEmptyStringValueParser;
use deep_harness::{Agent, Recording};
use graph_core::replay::{Difference, Replayed};
use graph_core::{Channels, ThreadId};
use serde_json::json;

use crate::args::{AgentFlags, Target};
use crate::database::{Access, Database};
use crate::exit::{Exit, Failure, Result};
use crate::{config, session, terminal};

#[derive(clap::Args)]
pub(crate) struct ReplayFlags {
    #[command(flatten)]
    target: Target,
    /// Follow the branch that leads to this checkpoint or bookmark, and end there [default: the newest]
    #[arg(long, value_name = "ID")]
    until: Option<String>,
    /// At a difference, fork to this new thread and go on there with the real model and tools
    #[arg(long, value_name = "NEW", value_parser = NonEmptyStringValueParser::new())]
    live: Option<String>,
    #[command(flatten)]
    agent: AgentFlags,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn replay(args: ReplayFlags) -> Result<Exit> {
    let place = &args.target.place;
    let (thread, replayed) = Database::with(place, Access::Read, async |database| {
        let record = database.thread(args.target.thread.as_deref()).await?;
        if record.pruned && !args.agent.quiet {
            terminal::note("This thread has been pruned, so only the steps that are left are replayed.");
        }
        let recording = Recording::read(&database.archive, &record.id).await?;
        let agent = config::setup_with(&args.agent, place, Some(recording)).await?.agent;
        session::ensure_own(&record, &agent)?;
        let thread = session::attach(agent, database).thread(&record.id);
        let replay = match &args.until {
            Some(last) => thread.replay().until(&thread.resolve(last).await?),
            None => thread.replay(),
        };
        Ok((record.id, replay.await?))
    })
    .await?;
    if replayed.compared_nothing() {
        return Err(Failure::failed(format!(
            "thread {thread} has no step left to replay, so any settings would match it"
        )));
    }
    report(&args, &thread, &replayed)?;
    match (&replayed.difference, args.live.clone()) {
        (None, _) => Ok(Exit::Done),
        (Some(_), None) => Ok(Exit::Differs),
        (Some(difference), Some(to)) => go_live(args, &thread, difference, to).await,
    }
}

fn report(args: &ReplayFlags, thread: &ThreadId, replayed: &Replayed<Channels>) -> Result<()> {
    let Replayed { difference, state, is_done, steps, results, .. } = replayed;
    let answer = Agent::answer(state).filter(|_| *is_done);
    if args.json {
        return terminal::print_json(&json!({
            "type": "replay", "thread": thread, "matches": difference.is_none(), "difference": difference,
            "done": is_done, "answer": answer, "steps": steps, "results": results,
        }));
    }
    if let Some(difference) = difference {
        let text = format!("Thread {thread} differs from its record {difference}");
        // When going live, stdout is for the new answer.
        if args.live.is_none() {
            return terminal::print(text);
        }
        terminal::note(text);
        return Ok(());
    }
    if !args.agent.quiet {
        let end = if *is_done { "" } else { " The record ends before an answer." };
        terminal::note(format_args!(
            "Thread {thread} matches its record: {steps} steps, {results} results.{end}"
        ));
    }
    answer.map_or(Ok(()), |answer| terminal::print_answer(&answer))
}

async fn go_live(args: ReplayFlags, from: &ThreadId, difference: &Difference, to: String) -> Result<Exit> {
    // First, so that a missing key or consent leaves no fork behind.
    let agent = config::agent(&args.agent, &args.target.place).await?;
    Database::with(&args.target.place, Access::Write, async |database| {
        Ok(database.archive.fork(from, &difference.checkpoint, to.as_str(), []).await?)
    })
    .await?;
    terminal::note(format_args!("Going on live as the thread {to}. Files on disk are not rewound."));
    let fork = Target { thread: Some(to), ..args.target };
    super::run::resume_fork(agent, fork, args.agent, args.json).await
}
