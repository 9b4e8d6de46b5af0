//! `run` and `resume`, which differ only in how they start.

use std::io;
use std::path::Path;

use clap::builder::NonEmptyStringValueParser;
use deep_harness::Agent;
use graph_core::{
    Cancel, Channels, ErrorKind, Graph, Interrupt, Run, Status, Thread, ThreadId, ThreadRecord,
};

use crate::approval::{Pending, parse_decisions};
use crate::args::{AgentFlags, Place, Target};
use crate::config;
use crate::database::{Access, Database};
use crate::exit::{Exit, Failure, Result};
use crate::terminal::{self, Progress};

#[derive(clap::Args)]
pub(crate) struct RunFlags {
    /// The task, or - to read it from stdin
    prompt: String,
    #[command(flatten)]
    place: Place,
    /// The thread to start or continue [default: a new one]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    thread: Option<String>,
    #[command(flatten)]
    agent: AgentFlags,
}

#[derive(clap::Args)]
pub(crate) struct ResumeFlags {
    #[command(flatten)]
    target: Target,
    /// One decision for each pending request, such as [{"type": "approve"}]
    #[arg(long, value_name = "JSON")]
    decisions: Option<String>,
    #[command(flatten)]
    agent: AgentFlags,
}

pub(crate) async fn run(args: RunFlags) -> Result<Exit> {
    let prompt = read_prompt(args.prompt)?;
    // The database is created only once all else is known to be in order.
    let agent = config::agent(&args.agent, &args.place).await?;
    Database::with(&args.place, Access::Create, async |database| {
        let id = args.thread.as_deref().map_or_else(ThreadId::generate, ThreadId::from);
        if let Some(record) = database.archive.thread(&id).await? {
            ensure_own(&record, &agent)?;
        }
        let session = Session::new(agent, database, &id, &args.agent, &args.place);
        if args.thread.is_none() {
            terminal::note(format_args!("Thread {id}"));
        }
        session.watch(session.thread.run(Agent::input(prompt))).await
    })
    .await
}

pub(crate) async fn resume(args: ResumeFlags) -> Result<Exit> {
    let decisions = args.decisions.as_deref().map(parse_decisions).transpose()?;
    let place = &args.target.place;
    let agent = config::agent(&args.agent, place).await?;
    Database::with(place, Access::Write, async |database| {
        let record = database.thread(args.target.thread.as_deref()).await?;
        ensure_own(&record, &agent)?;
        if record.status == Status::Running {
            return Err(Failure::busy());
        }
        let session = Session::new(agent, database, &record.id, &args.agent, place);
        if args.target.thread.is_none() {
            terminal::note(format_args!("Thread {}", record.id));
        }
        let (thread, now) = (&session.thread, session.thread.state().await?);
        match (decisions, record.status) {
            (Some(decisions), _) => {
                session.watch(thread.answer_each(Pending::new(&now.interrupts)?.answers(decisions)?)).await
            }
            (None, Status::Paused) if !now.interrupts.is_empty() => session.ask(&now.interrupts),
            (None, Status::Done) => {
                terminal::print_answer(&Agent::answer(&now.state).unwrap_or_default()).map(|()| Exit::Done)
            }
            (None, _) => session.watch(thread.resume()).await,
        }
    })
    .await
}

fn read_prompt(argument: String) -> Result<String> {
    let prompt = match argument.as_str() {
        "-" => io::read_to_string(io::stdin())
            .map_err(|error| Failure::usage(format!("cannot read the prompt from stdin: {error}")))?,
        _ => argument,
    };
    if prompt.trim().is_empty() {
        return Err(Failure::usage(
            r#"the prompt is empty; give the task, as in `deepgraph run "Fix the typos"`"#,
        ));
    }
    Ok(prompt)
}

fn ensure_own(thread: &ThreadRecord, agent: &Agent) -> Result<()> {
    if thread.graph == agent.name() {
        return Ok(());
    }
    let ThreadRecord { id, graph, .. } = thread;
    Err(Failure::usage(format!(
        "thread `{id}` belongs to the graph `{graph}`, which only its own program can run; choose another --thread"
    )))
}

/// The agent on one thread.
struct Session {
    thread: Thread<Channels>,
    is_quiet: bool,
    /// The command that goes on from here.
    resume_command: String,
}

impl Session {
    fn new(agent: Agent, database: &Database, id: &ThreadId, flags: &AgentFlags, place: &Place) -> Self {
        let graph: Graph<_> = agent.into_graph();
        let graph = graph.with_checkpointer(database.sqlite.clone()).with_store(database.sqlite.clone());
        let given = [
            ("config", flags.config.as_deref()),
            ("workspace", Some(&*place.workspace).filter(|folder| *folder != Path::new("."))),
            ("db", place.db.as_deref()),
            ("thread", Some(Path::new(id.as_str()))),
        ];
        let given = given.into_iter().filter_map(|(flag, value)| {
            Some(format!(" --{flag} {}", shlex::try_quote(&value?.to_string_lossy()).ok()?))
        });
        let resume_command = format!("deepgraph resume{}", given.collect::<String>());
        Self { thread: graph.thread(id), is_quiet: flags.quiet, resume_command }
    }

    /// Shows the run until it ends, then how it ended.
    async fn watch(&self, run: Run<Channels>) -> Result<Exit> {
        let (cancel, mut progress) = (cancel_on_signal()?, Progress::new());
        let mut events = run.cancel_on(&cancel).stream(Progress::modes());
        while let Some(event) = events.next().await {
            if !self.is_quiet {
                progress.show(event);
            }
        }
        progress.end_line();
        let outcome = events.outcome().await.map_err(|error| self.explain(error))?;
        if outcome.is_paused() {
            return self.ask(&outcome.interrupts);
        }
        progress.print_answer(&Agent::answer(&outcome.state).unwrap_or_default()).map(|()| Exit::Done)
    }

    fn ask(&self, questions: &[Interrupt]) -> Result<Exit> {
        let pending = Pending::new(questions)?;
        pending.print()?;
        terminal::note(format_args!(
            "To approve: {} --decisions '{}'",
            self.resume_command,
            pending.approve_all()
        ));
        Ok(Exit::Paused)
    }

    fn explain(&self, error: graph_core::Error) -> Failure {
        let mut failure = match error.kind() {
            // The agent's nodes and steps mean nothing to its user.
            ErrorKind::Node | ErrorKind::RecursionLimit => Failure::failed(error.message()),
            ErrorKind::Cancelled => error.into(),
            _ => return error.into(),
        };
        failure.message += &format!("\nThe thread is saved. To go on: {}", self.resume_command);
        failure
    }
}

/// Fires on Ctrl-C or a request to terminate, so that the run records its end and stops its commands.
fn cancel_on_signal() -> Result<Cancel> {
    let cancel = Cancel::new();
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [signal(SignalKind::interrupt()), signal(SignalKind::terminate())]
    };
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c()];
    for signal in signals {
        let mut signal =
            signal.map_err(|error| Failure::failed(format!("cannot watch for Ctrl-C: {error}")))?;
        let cancel = cancel.clone();
        tokio::spawn(async move {
            signal.recv().await;
            cancel.cancel();
            // The second one does not wait for anything.
            signal.recv().await;
            std::process::exit(Exit::Cancelled as i32);
        });
    }
    Ok(cancel)
}
