//! `run` and `resume`, which differ only in how they start.

use std::io::{self, IsTerminal};

use clap::builder::NonEmptyStringValueParser;
use deep_harness::Agent;
use deep_harness::middleware::Steering;
use graph_core::{Channels, Interrupt, Outcome, Run, Status, Thread, ThreadId, Usage};
use serde_json::{Value, json};

use crate::approval::{Pending, Replies};
use crate::database::{Access, Database, hide_passwords};
use crate::exit::{Exit, Failure, Result};
use crate::flags::{AgentFlags, Place, Target};
use crate::rewinding::Advice;
use crate::session::{self, Watcher};
use crate::signals::Signals;
use crate::terminal::{self, Progress};
use crate::what_if::{self, WhatIfFlags};
use crate::{config, text_file};

/// No larger value could be saved.
const MAX_PROMPT_MIB: u64 = 64;

#[derive(clap::Args)]
pub(crate) struct RunFlags {
    /// The task [default: all of stdin, as with -]
    prompt: Option<String>,
    #[command(flatten)]
    place: Place,
    /// The thread to start or continue [default: a new one]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    thread: Option<String>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
pub(crate) struct ResumeFlags {
    #[command(flatten)]
    target: Target,
    /// One decision for each pending request, such as [{"type": "approve"}]
    #[arg(long, value_name = "JSON")]
    decisions: Option<String>,
    /// One answer for each question of an MCP server, such as [{"action": "decline"}]
    #[arg(long, value_name = "JSON")]
    answers: Option<String>,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    what_if: WhatIfFlags,
}

#[derive(clap::Args)]
struct Shared {
    #[command(flatten)]
    agent: AgentFlags,
    /// Print events as JSON Lines, the last of which is the result or the error
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: RunFlags) -> Result<Exit> {
    let ending = async {
        let prompt = read_prompt(args.prompt)?;
        // The database is created only once all else is known to be in order.
        let flags = args.shared.agent.continuing(args.thread.as_deref(), false);
        let agent = config::agent(&flags, &args.place).await?;
        Database::with(&args.place, Access::Create, async |database| {
            let id = args.thread.as_deref().map_or_else(ThreadId::generate, ThreadId::from);
            if args.thread.is_some()
                && let Some(record) = database.archive.thread(&id).await?
            {
                session::ensure_own(&record, &agent)?;
            }
            let job = Job::new(session::attach(agent, database).thread(&id), &args.shared, &args.place);
            job.announce(args.thread.is_none())?;
            job.watch(job.thread.run(Agent::input(prompt))).await
        })
        .await
    };
    args.shared.end(ending.await)
}

pub(crate) async fn resume(args: ResumeFlags) -> Result<Exit> {
    let ResumeFlags { target, decisions, answers, shared, what_if } = args;
    let ending = async {
        let replies = Replies::parse(decisions.as_deref(), answers.as_deref())?;
        if what_if::is_fork(&target).await {
            return what_if::resume(&target, replies, (&what_if, &shared.agent), shared.json).await;
        }
        if what_if.is_given() {
            return Err(Failure::usage(
                "the limits, --score and the --keep- flags are for a what-if fork; name one with --thread",
            ));
        }
        let flags = shared.agent.continuing(target.thread.as_deref(), true);
        let agent = config::agent(&flags, &target.place).await?;
        go_on(agent, &target, replies, &shared).await
    };
    shared.end(ending.await)
}

/// `resume`, for a fork that another command has just made.
pub(super) async fn resume_fork(agent: Agent, fork: Target, flags: AgentFlags, json: bool) -> Result<Exit> {
    let shared = Shared { agent: flags, json };
    shared.end(go_on(agent, &fork, None, &shared).await)
}

async fn go_on(agent: Agent, target: &Target, replies: Option<Replies>, shared: &Shared) -> Result<Ending> {
    Database::with(&target.place, Access::Write, async |database| {
        let record = database.thread(target.thread.as_deref()).await?;
        session::ensure_own(&record, &agent)?;
        if record.status == Status::Running {
            return Err(Failure::busy());
        }
        let job = Job::new(session::attach(agent, database).thread(&record.id), shared, &target.place);
        job.announce(target.thread.is_none())?;
        if let Some(run) = Steering::follow_up(&job.thread).await?.filter(|_| replies.is_none()) {
            return job.watch(run).await;
        }
        let (thread, now) = (&job.thread, job.thread.state().await?);
        match (replies, record.status) {
            (Some(replies), _) => {
                job.watch(thread.answer_each(Pending::new(&now.interrupts)?.answers(replies)?)).await
            }
            (None, Status::Paused) if !now.interrupts.is_empty() => {
                job.ask(&now.interrupts, &Usage::default())
            }
            (None, Status::Done) => job.answer(&now.state, &Usage::default(), &Progress::default()),
            (None, _) => job.watch(thread.resume()).await,
        }
    })
    .await
}

fn read_prompt(argument: Option<String>) -> Result<String> {
    let prompt = match argument {
        Some(prompt) if prompt != "-" => prompt,
        None if io::stdin().is_terminal() => String::new(),
        _ => text_file::read(io::stdin(), MAX_PROMPT_MIB)
            .map_err(|error| Failure::usage(format!("cannot read the prompt from stdin: {error}")))?,
    };
    if prompt.trim().is_empty() {
        return Err(Failure::usage(
            r#"the prompt is empty; give the task, as in `deepgraph run "Fix the typos"`, or pipe it in"#,
        ));
    }
    Ok(prompt)
}

/// How the command ends, and the last line of `--json`.
type Ending = (Exit, Value);

impl Shared {
    /// The last line waits until the database is closed, so that no error can follow it.
    fn end(&self, ending: Result<Ending>) -> Result<Exit> {
        if self.json {
            match &ending {
                Ok((_, result)) => terminal::print_json(result)?,
                Err(Failure { code, message, .. }) => {
                    let message = hide_passwords(message.clone());
                    terminal::print_json(&json!({ "type": "error", "code": code, "message": message }))?;
                }
            }
        }
        ending.map(|(exit, _)| exit)
    }
}

/// The agent on one thread.
struct Job<'a> {
    thread: Thread<Channels>,
    flags: &'a Shared,
    place: &'a Place,
    /// The command that goes on from here.
    resume_command: String,
}

impl<'a> Job<'a> {
    fn new(thread: Thread<Channels>, flags: &'a Shared, place: &'a Place) -> Self {
        let resume_command = session::command_line("resume", thread.id(), &flags.agent, place);
        Self { thread, flags, place, resume_command }
    }

    fn announce(&self, is_unknown: bool) -> Result<()> {
        if self.flags.json {
            return terminal::print_json(&json!({ "type": "thread", "thread": self.thread.id() }));
        }
        if is_unknown {
            terminal::note(format_args!("Thread {}", self.thread.id()));
        }
        Ok(())
    }

    /// Shows the run until it ends, then how it ended.
    async fn watch(&self, run: Run<Channels>) -> Result<Ending> {
        let mut progress = Progress::new(self.flags.agent.quiet, Vec::new());
        let watcher = if self.flags.json { Watcher::Program } else { Watcher::Person(&mut progress, None) };
        let advice = format!("The thread is saved. To go on: {}", self.resume_command);
        let outcome = session::watch(&self.thread, run, watcher, &mut Signals::watch()?).await;
        if outcome.as_ref().is_err_and(|error| error.kind() == graph_core::ErrorKind::Cancelled) {
            terminal::Keyboard::save().discard();
        }
        let outcome = outcome.map_err(|error| {
            Advice { place: self.place, root: self.flags.agent.root.as_deref(), chat: None }
                .explain_run(error, &advice)
        })?;
        if outcome.is_paused() {
            return self.ask(&outcome.interrupts, &outcome.usage);
        }
        if outcome.is_waiting() {
            return Ok(self.wait(&outcome));
        }
        self.answer(&outcome.state, &outcome.usage, &progress)
    }

    fn answer(&self, state: &Channels, usage: &Usage, progress: &Progress) -> Result<Ending> {
        let answer = Agent::answer(state).ok_or_else(|| Failure {
            code: "NO_ANSWER".to_owned(),
            ..Failure::failed("the thread ended without a whole answer; use `run` on it to ask again")
        })?;
        if !self.flags.json {
            progress.print_answer(&answer)?;
        }
        let thread = self.thread.id();
        let result =
            json!({ "type": "result", "status": "done", "thread": thread, "answer": answer, "usage": usage });
        Ok((Exit::Done, result))
    }

    fn wait(&self, Outcome { waits, usage, .. }: &Outcome<Channels>) -> Ending {
        if !self.flags.json {
            for wait in waits {
                terminal::note(format_args!("The agent {}.", terminal::wait_in_words(wait)));
            }
            terminal::note("`deepgraph wake` or a server goes on from there.");
        }
        let thread = self.thread.id();
        (
            Exit::Paused,
            json!({ "type": "result", "status": "waiting", "thread": thread, "waits": waits, "usage": usage }),
        )
    }

    fn ask(&self, questions: &[Interrupt], usage: &Usage) -> Result<Ending> {
        let pending = Pending::new(questions)?;
        if !self.flags.json {
            pending.print()?;
            terminal::note(pending.advice(&self.resume_command));
        }
        let (thread, all) = (self.thread.id(), pending.all());
        let result =
            json!({ "type": "result", "status": "paused", "thread": thread, "pending": all, "usage": usage });
        Ok((Exit::Paused, result))
    }
}
