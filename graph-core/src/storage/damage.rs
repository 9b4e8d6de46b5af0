use std::fmt;

use serde::Serialize;

use crate::{CheckpointId, ThreadId, ThreadRecord};

/// One fault that a check found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Damage {
    /// The thread that it is in; `None` for the database as a whole, or its store.
    pub thread: Option<ThreadId>,
    /// The checkpoint or note that it is in.
    pub entry: Option<CheckpointId>,
    /// What is wrong.
    pub problem: String,
}

impl Damage {
    /// A fault in `thread`, or outside any thread.
    pub fn new(thread: Option<&ThreadId>, problem: impl Into<String>) -> Self {
        Self { thread: thread.cloned(), entry: None, problem: problem.into() }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.thread, &self.entry) {
            (Some(thread), Some(entry)) => write!(f, "thread `{thread}`, entry {entry}: {}", self.problem),
            (Some(thread), None) => write!(f, "thread `{thread}`: {}", self.problem),
            (None, _) => f.write_str(&self.problem),
        }
    }
}

/// Threads that were listed, and those that had to be passed over.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Listed {
    /// The threads whose records are sound.
    pub threads: Vec<ThreadRecord>,
    /// One for each thread whose record cannot be read.
    pub damaged: Vec<Damage>,
}
