//! `chat`: a conversation, on a terminal or line by line from a pipe.

mod form;
mod input;
mod mcp;
mod preview;
mod review;
mod rewind;
mod slash;
mod turns;
mod waits;

use std::collections::BTreeSet;

use clap::builder::NonEmptyStringValueParser;
use deep_harness::Agent;
use deep_harness::mcp::McpClient;
use deep_harness::middleware::{Filesystem, SentMessages, TODOS, Todo};
use graph_core::storage::Signal;
use graph_core::{Channels, Graph, Run, Status, Thread, ThreadId, ThreadRecord};

use self::input::{Input, Typed};
use crate::agent_files::AgentFiles;
use crate::config::{self, Setup};
use crate::database::{Access, Database, find_threads};
use crate::exit::{Exit, Failure, Result};
use crate::flags::{AgentFlags, Place};
use crate::rewinding::Advice;
use crate::session::{self, Watcher};
use crate::terminal::{self, Progress, Style, say};
use crate::typing::Typing;

#[derive(clap::Args)]
pub(crate) struct ChatFlags {
    /// Go on with the most recent thread
    #[arg(long = "continue", short = 'c', conflicts_with = "thread")]
    continues: bool,
    /// The thread to start or continue [default: a new one]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    thread: Option<String>,
    /// Do not save what you type for the Up key of later chats
    #[arg(long)]
    no_history: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    agent: AgentFlags,
}

pub(crate) async fn chat(flags: ChatFlags) -> Result<Exit> {
    let Setup { agent, backend, model, has_pii, servers, .. } =
        config::setup(&flags.agent.continuing(flags.thread.as_deref(), flags.continues), &flags.place)
            .await?;
    Database::with(&flags.place, Access::Create, async |database| {
        let graph = session::attach(agent, database);
        let mut chat = Chat {
            thread: graph.thread(flags.thread.as_deref().map_or_else(ThreadId::generate, ThreadId::from)),
            input: Input::new(
                (!flags.no_history && !has_pii && !crate::database::has_key())
                    .then(|| flags.place.typing_history())
                    .flatten(),
            )?,
            files: AgentFiles::new(Filesystem::new(backend), database),
            graph,
            servers,
            database,
            flags: &flags,
            todos: Vec::new(),
            trusted: BTreeSet::new(),
            listed: Vec::new(),
        };
        let record =
            if flags.continues { chat.threads(1).await?.pop() } else { chat.thread.record().await? };
        record.iter().try_for_each(|record| session::ensure_own(record, &chat.graph))?;
        if chat.input.is_person() {
            say(
                Style::Bold,
                format_args!("Deepgraph with {model} in {}", flags.place.workspace()?.display()),
            );
            say(Style::Dim, "/help lists the commands. Ctrl-C stops a turn, and Ctrl-D leaves.");
        }
        if flags.continues && record.is_none() {
            say(Style::Dim, "There is no earlier thread here, so this is a new one.");
        }
        let ending = chat.converse(record).await;
        if chat.thread.record().await?.is_some() && !flags.agent.quiet {
            let command = session::command_line("chat", chat.thread.id(), &flags.agent, &flags.place);
            say(Style::Dim, format_args!("To go on: {command}"));
        }
        ending
    })
    .await
}

struct Chat<'a> {
    graph: Graph<Channels>,
    thread: Thread<Channels>,
    database: &'a Database,
    flags: &'a ChatFlags,
    files: AgentFiles,
    servers: Vec<McpClient>,
    input: Input,
    /// The list as the last run left it.
    todos: Vec<Todo>,
    /// The tools that the user has approved for the rest of the chat.
    trusted: BTreeSet<String>,
    /// What `/threads` last showed, by number.
    listed: Vec<ThreadId>,
}

/// Where a line leaves the chat.
#[derive(PartialEq)]
enum After {
    Prompt,
    /// At the prompt, with calls that still wait for approval or an answer.
    Undecided,
    /// At the prompt, with a turn that waits for a time or a signal.
    Waiting,
    Leave,
}

impl Chat<'_> {
    /// A person can mend a failure. The later lines of a script counted on its success, so they do not run.
    async fn converse(&mut self, earlier: Option<ThreadRecord>) -> Result<Exit> {
        let mut after = match earlier {
            Some(record) => self.open(record).await,
            None => Ok(After::Prompt),
        };
        loop {
            let went_well = matches!(after, Ok(After::Prompt));
            match after {
                _ if self.input.signals.is_terminated => return Ok(Exit::Cancelled),
                Ok(After::Prompt) => {}
                Ok(After::Leave) => return Ok(Exit::Done),
                Ok(After::Undecided | After::Waiting) if !self.input.is_person() => return Ok(Exit::Paused),
                Ok(After::Undecided) => say(
                    Style::Yellow,
                    "The calls still wait. /retry asks again, and a new message drops the calls.",
                ),
                Ok(After::Waiting) => {
                    say(
                        Style::Yellow,
                        "/retry goes on once that has come, and a new message drops the turn.",
                    );
                }
                Err(failure) if !self.input.is_person() => return Err(failure),
                Err(failure) if failure.exit == Exit::Cancelled => {
                    say(Style::Yellow, "Stopped. The thread is kept: say what to do next, or /retry.");
                }
                Err(failure) => say(Style::Red, format_args!("error: {}", failure.message)),
            }
            after = match self.input.message(went_well).await? {
                Typed::Line(line) => match slash::parse(&line) {
                    Some((name, argument)) => self.command(name, argument).await,
                    None => self.turn(self.thread.run(Agent::input(line))).await,
                },
                Typed::Interrupt => return Ok(Exit::Cancelled),
                Typed::End => Ok(After::Leave),
            };
        }
    }

    /// Runs until the agent answers. If it stops short, the messages that it has not read go back to the prompt.
    async fn turn(&mut self, run: Run<Channels>) -> Result<After> {
        let mut sent = Vec::new();
        let after = self.run_to_answer(run, &mut sent).await;
        if !sent.is_empty() && !self.input.signals.is_terminated {
            let is_own = |signal: &Signal| sent.iter().any(|(key, _)| signal.key.as_ref() == Some(key));
            // If this fails they stay in the inbox, and the next turn reads them.
            let unread = self.database.archive.withdraw(self.thread.id(), SentMessages::SIGNAL, is_own).await;
            let unread: Vec<_> = unread.into_iter().flatten().filter_map(|signal| signal.key).collect();
            sent.iter()
                .rev()
                .filter(|(key, _)| unread.contains(key))
                .for_each(|(_, text)| self.input.give_back(text));
        }
        after
    }

    /// Asks for approval as often as it takes.
    async fn run_to_answer(
        &mut self,
        mut run: Run<Channels>,
        sent: &mut Vec<(String, String)>,
    ) -> Result<After> {
        // Without the screen only a turn's last answer is shown, so each message needs a turn of its own.
        let can_steer = self.input.is_person()
            && terminal::is_screen()
            && !self.flags.agent.quiet
            && self
                .graph
                .outline()
                .channels
                .iter()
                .any(|channel| *channel.name == *SentMessages::CHANNEL.name());
        loop {
            self.input.blank_line();
            let mut progress = Progress::new(self.flags.agent.quiet, self.todos.clone());
            let Input { keys, signals, .. } = &mut self.input;
            let (thread, is_command) = (&self.thread, |line: &str| slash::parse(line).is_some());
            let typing = can_steer.then_some(Typing { thread, keys, sent, is_command, is_refused: false });
            let outcome = session::watch(thread, run, Watcher::Person(&mut progress, typing), signals).await;
            self.todos = progress.todos().to_vec();
            let outcome = outcome.map_err(|error| {
                self.advice().explain_run(error, "The thread is saved, and /retry tries again.")
            })?;
            self.todos = todos(&outcome.state);
            waits::print(&outcome.waits);
            if outcome.is_waiting() {
                return Ok(After::Waiting);
            }
            if !outcome.is_paused() {
                return progress
                    .print_answer(&Agent::answer(&outcome.state).unwrap_or_default())
                    .map(|()| After::Prompt);
            }
            let Some(answers) = self.review(&outcome.interrupts).await? else { return Ok(After::Undecided) };
            run = self.thread.answer_each(answers);
        }
    }

    /// Moves to a thread that exists, and says where it stands. One that waits for approval asks again.
    async fn open(&mut self, record: ThreadRecord) -> Result<After> {
        session::ensure_own(&record, &self.graph)?;
        let thread = self.graph.thread(&record.id);
        if record.status == Status::Empty {
            (self.thread, self.todos) = (thread, Vec::new());
            return Ok(After::Prompt);
        }
        let now = thread.state().await?;
        (self.thread, self.todos) = (thread, todos(&now.state));
        if self.input.is_person() {
            terminal::blank_line();
            say(Style::Bold, format_args!("Thread {}", record.id));
            turns::recap(&now.state);
        }
        waits::print(&now.waits);
        match record.status {
            Status::Done => {}
            Status::Waiting => say(Style::Yellow, "/retry goes on once that has come."),
            Status::Running => return Err(Failure::busy()),
            Status::Paused if !now.interrupts.is_empty() => return self.retry().await,
            _ => say(Style::Yellow, "Its last turn is unfinished, and /retry goes on with it."),
        }
        Ok(After::Prompt)
    }

    /// Goes on with a turn that failed, was stopped, or waits for approval.
    async fn retry(&mut self) -> Result<After> {
        if self
            .thread
            .record()
            .await?
            .is_none_or(|record| matches!(record.status, Status::Done | Status::Empty))
        {
            return Err(Failure::usage("there is no unfinished turn; /undo takes back the last one"));
        }
        let questions = self.thread.state().await?.interrupts;
        if questions.is_empty() {
            return self.turn(self.thread.resume()).await;
        }
        match self.review(&questions).await? {
            Some(answers) => self.turn(self.thread.answer_each(answers)).await,
            None => Ok(After::Undecided),
        }
    }

    fn advice(&self) -> Advice<'_> {
        Advice {
            place: &self.flags.place,
            root: self.flags.agent.root.as_deref(),
            chat: Some(self.thread.id()),
        }
    }

    /// This agent's most recent threads, the last of them last.
    async fn threads(&self, most: usize) -> Result<Vec<ThreadRecord>> {
        let recent = find_threads(
            self.database.archive.search().without_what_ifs().graph(self.graph.name()).limit(most),
        )
        .await?;
        Ok(recent.into_iter().rev().collect())
    }
}

fn todos(state: &Channels) -> Vec<Todo> {
    state.get(&TODOS).map(|todos| todos.iter().cloned().collect()).unwrap_or_default()
}
