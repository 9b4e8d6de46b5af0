//! What an import did, and what it could not do.

use std::collections::BTreeSet;

use graph_core::{Error, ErrorKind, ThreadId, ThreadRecord};
use serde::Serialize;

use super::options::{IMPORTED_FROM, WARNINGS};

const OF_THREADS: &str = "of a message's `response_metadata`, only the model and the finish reason are kept";
const OF_AGENTS: &str = "LangGraph does not store an agent's approval rules; give the agent here its `interrupt_on`, \
                         or later calls run without asking";
const OF_DEEPAGENTS: &str = "deepagents keeps files in the state; `serve` needs `backend.type = \"state\"` in \
                             agent.toml for its threads, and the files' times are left out";

/// What an [`Import`](super::Import) did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The threads that it wrote.
    pub threads: u64,
    /// Their checkpoints in LangGraph's database.
    pub checkpoints: u64,
    /// Those of these threads that it gave an owner.
    pub owned_threads: u64,
    /// The threads that an earlier import wrote, and that LangGraph has not changed since.
    pub unchanged_threads: u64,
    /// The items that it wrote.
    pub items: u64,
    /// Those of these items that it gave an owner.
    pub owned_items: u64,
    /// The items that were there already.
    pub unchanged_items: u64,
    /// What it left out, changed or had to guess.
    pub problems: Vec<Problem>,
    /// What does not come over for any thread or item of a kind, and so is said once.
    pub notes: BTreeSet<String>,
}

/// Something that did not come over as it was.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// What it concerns.
    #[serde(flatten)]
    pub subject: Subject,
    /// What happened, with the remedy if there is one.
    pub message: String,
    /// Whether the whole thread or item was left out.
    pub is_left_out: bool,
}

/// A thread, or an item of the store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Subject {
    /// The thread with this id.
    Thread(ThreadId),
    /// The item with this namespace and key in LangGraph's store.
    Item(Vec<String>, String),
}

impl Report {
    /// Whether every thread and item is there.
    pub fn is_complete(&self) -> bool {
        self.problems.iter().all(|problem| !problem.is_left_out)
    }

    /// Adds what is to be said of a thread that this import or an earlier one has written.
    pub(super) fn describe(&mut self, thread: &ThreadRecord) {
        let warnings = thread.metadata.get(WARNINGS).and_then(|all| all.as_array());
        for warning in warnings.into_iter().flatten().filter_map(|warning| warning.as_str()) {
            self.remark(Subject::Thread(thread.id.clone()), warning);
        }
        let notes: &[&str] = match thread.metadata.get(IMPORTED_FROM).and_then(|maker| maker.as_str()) {
            Some("deepagents") => &[OF_THREADS, OF_AGENTS, OF_DEEPAGENTS],
            Some("langchain") => &[OF_THREADS, OF_AGENTS],
            _ => &[OF_THREADS],
        };
        self.notes.extend(notes.iter().map(|note| (*note).to_owned()));
    }

    pub(super) fn left_out(&mut self, subject: Subject, why: impl Into<String>) {
        self.problems.push(Problem { subject, message: why.into(), is_left_out: true });
    }

    pub(super) fn remark(&mut self, subject: Subject, message: impl Into<String>) {
        self.problems.push(Problem { subject, message: message.into(), is_left_out: false });
    }
}

/// What a thread has lost on its way, or what had to be guessed.
#[derive(Default)]
pub(super) struct Remarks(pub BTreeSet<String>);

impl Remarks {
    /// A file could otherwise fill the memory with them.
    const MOST: usize = 50;

    pub(super) fn add(&mut self, remark: impl Into<String>) {
        let remark: String = remark.into();
        let fits = self.0.len() < Self::MOST || self.0.contains(&remark);
        self.0.insert(if fits { remark } else { "it has more warnings than are listed".to_owned() });
    }
}

/// Why a thread cannot be imported.
pub(super) fn unusable(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Incompatible, why)
}

pub(super) fn damaged(why: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Damaged,
        format!("a row cannot be read ({why}); restore the database from a backup"),
    )
}
