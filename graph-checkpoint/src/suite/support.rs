//! Sample data and comparisons that the checks share.

use std::fmt::Debug;
use std::ops::Deref;
use std::sync::Arc;

use graph_core::storage::{Batch, Claim, Entry, EntryKind, Scan};
use graph_core::{Checkpointer, ErrorKind, Result, RunRecord, RunStart, ThreadId, ThreadRecord};

/// Why a check failed.
pub(super) struct Flaw(pub String);

pub(super) type Verdict = Result<(), Flaw>;

impl<E: std::error::Error> From<E> for Flaw {
    fn from(error: E) -> Self {
        Self(format!("unexpected error: {error}"))
    }
}

/// The checkpointer under test.
#[derive(Clone)]
pub(super) struct Subject(pub Arc<dyn Checkpointer>);

impl Deref for Subject {
    type Target = dyn Checkpointer;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Subject {
    /// Claims a new thread and commits its record.
    pub(super) async fn create(&self, thread: &ThreadId) -> Result<Box<dyn Claim>> {
        let claim = self.claim(thread, false).await?;
        claim.commit(recording(ThreadRecord::new(thread, "graph"))).await?;
        Ok(claim)
    }

    /// The numbers of the entries that `scan` selects.
    pub(super) async fn numbers(&self, thread: &ThreadId, scan: Scan) -> Result<Vec<u64>> {
        Ok(self.entries(thread, scan).await?.iter().map(|entry| entry.seq).collect())
    }

    pub(super) async fn listed(&self, after: Option<&str>, limit: usize) -> Result<Vec<String>> {
        let records = self.threads(after.map(ThreadId::from).as_ref(), limit).await?;
        Ok(records.iter().map(|record| record.id.to_string()).collect())
    }
}

/// The thread of checks that need only one.
pub(super) fn thread() -> ThreadId {
    "t".into()
}

/// Every entry of the root namespace.
pub(super) fn everything() -> Scan {
    Scan::new(&"".into())
}

pub(super) fn note(seq: u64, text: &str) -> Entry {
    Entry::new(seq, EntryKind::Note, serde_json::json!({ "text": text }).to_string())
}

pub(super) fn run_record(number: u64) -> RunRecord {
    RunRecord::new(number, RunStart::Resume(Vec::new()))
}

pub(super) fn batch(fill: impl FnOnce(&mut Batch)) -> Batch {
    let mut batch = Batch::default();
    fill(&mut batch);
    batch
}

pub(super) fn recording(record: ThreadRecord) -> Batch {
    batch(|batch| batch.thread = Some(record))
}

pub(super) fn appending(namespace: &str, entries: impl IntoIterator<Item = Entry>) -> Batch {
    batch(|batch| batch.entries.extend(entries.into_iter().map(|entry| (namespace.into(), entry))))
}

/// A batch of notes with these numbers, in the root namespace.
pub(super) fn notes(numbers: impl IntoIterator<Item = u64>) -> Batch {
    appending("", numbers.into_iter().map(|seq| note(seq, "")))
}

pub(super) fn same<A: PartialEq<B> + Debug, B: Debug>(what: &str, found: A, expected: B) -> Verdict {
    let brief = |value: &dyn Debug| format!("{value:?}").chars().take(400).collect::<String>();
    if found == expected {
        return Ok(());
    }
    Err(Flaw(format!("{what}: expected {}, found {}", brief(&expected), brief(&found))))
}

pub(super) fn fails<T>(what: &str, result: Result<T>, kind: ErrorKind) -> Verdict {
    same(what, result.map(drop).map_err(|error| error.kind()), Err(kind))
}
