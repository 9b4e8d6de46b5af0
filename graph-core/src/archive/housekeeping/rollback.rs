//! Taking a thread's newest run back.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::MaintenanceClaim;
use super::pages::{PAGE, Pages};
use crate::clock::now_ms;
use crate::codec::StoredWrite;
use crate::record::{
    Ending, Header, JournalEntry, Note, NoteEvent, Progress, StepRecord, StoredTask, TaskRecord, read,
};
use crate::storage::{Batch, Entry, EntryKind, Scan};
use crate::{
    Archive, CheckpointId, Checkpointer, Error, ErrorKind, Namespace, Result, Status, ThreadId, codec,
};

impl Archive {
    /// Removes a thread's newest run with all that it saved, and the bookmarks on that. The thread is then where
    /// it was before the run, with its pending questions, its waits and the signals that the run took. What the run did outside the thread is not undone.
    ///
    /// Name the run by its number, so that a retry cannot take back another. It fails with
    /// [`Busy`](ErrorKind::Busy) while a run goes on, and with [`InvalidUpdate`](ErrorKind::InvalidUpdate) if a
    /// run or an edit came after this one, or the state before it has been pruned.
    pub async fn roll_back(&self, thread: impl Into<ThreadId>, run: u64) -> Result<()> {
        let thread = &thread.into();
        let mut claimed = MaintenanceClaim::take(self, thread).await?;
        let undo = Undo { store: &*self.0, thread, run };
        let mut runs = self.0.runs(thread).await?;
        if runs.pop().is_none_or(|newest| newest.number != run) {
            return Err(undo.refusal("it is not the thread's newest run"));
        }

        let mut batch = Batch { removed_runs: vec![run], ..Batch::default() };
        batch.inbox = self.signals_to_restore(thread, run).await?;
        let (mut firsts, mut status, mut wake) = (HashMap::new(), Status::Empty, None);
        for namespace in self.0.namespaces(thread).await? {
            let Suffix { numbers, before, restored } = undo.suffix(&namespace).await?;
            if namespace.is_root() {
                status = match (&before, runs.last().map(|earlier| earlier.status)) {
                    (None, _) => Status::Empty,
                    (Some((edit, None)), _) => status_after(edit)?,
                    (_, Some(Status::Running) | None) => Status::Abandoned,
                    (_, Some(status)) => status,
                };
                if matches!(before, Some((_, Some(_)))) {
                    wake = runs.last().and_then(|earlier| earlier.wake.clone());
                }
            }
            let Some((first, last)) = numbers else { continue };
            batch.removed.push((namespace.clone(), before.as_ref().map_or(0, |_| first)..=last));
            if before.is_some() {
                batch.entries.push((namespace.clone(), placeholder(last)?));
                let notes = restored.into_iter().rev().chain(undo.absorbed(&namespace, first).await?);
                for (seq, note) in (last + 1..).zip(notes) {
                    batch.entries.push((namespace.clone(), note.to_entry(seq)?));
                }
            }
            firsts.insert(namespace, first);
        }

        let record = &mut claimed.record;
        record.wake = wake;
        record.bookmarks.retain(|_, id| firsts.get(&id.namespace).is_none_or(|first| id.seq < *first));
        (record.status, record.updated_ms, record.revision) =
            (status, now_ms(), record.revision.wrapping_add(1));
        if status == Status::Empty {
            // Its numbers start over, and idempotency keys must not: they also rest on this time.
            record.created_ms = record.updated_ms.max(record.created_ms.saturating_add(1));
        }
        claimed.commit_removal(self, batch).await
    }
}

/// A note that says nothing. It stands where a removed run ended, so that no number is given out again.
fn placeholder(seq: u64) -> Result<Entry> {
    Note { round: 0, run: None, event: NoteEvent::Answers(BTreeMap::new()) }.to_entry(seq)
}

/// An edit ends the root's log with a checkpoint, or with a note if it was made in a paused nested graph.
fn status_after(edit: &Entry) -> Result<Status> {
    let is_done = edit.kind != EntryKind::Note && read::<Header>(&Namespace::root(), edit)?.next.is_empty();
    Ok(if is_done { Status::Done } else { Status::Paused })
}

struct Undo<'a> {
    store: &'a dyn Checkpointer,
    thread: &'a ThreadId,
    run: u64,
}

/// The end of a log that the run wrote.
struct Suffix {
    numbers: Option<(u64, u64)>,
    /// The newest entry that stays, with the run that wrote it.
    before: Option<(Entry, Option<u64>)>,
    /// The notes of earlier runs that the rollback of a later one put back behind this run's, newest first.
    restored: Vec<Note>,
}

/// What a checkpoint or a result has taken over from a task's notes.
struct Absorbed {
    task: u32,
    journal: Vec<JournalEntry>,
    finished: Option<Finish>,
}

struct Finish {
    run: Option<u64>,
    copied: bool,
    result: (Vec<StoredWrite>, Vec<StoredTask>),
}

impl Absorbed {
    fn folded(TaskRecord { task, entries, result, copied, run, .. }: TaskRecord) -> Result<Self> {
        let result = result.map(|json| codec::decode(&json)).transpose()?;
        Ok(Self { task, journal: entries, finished: result.map(|result| Finish { run, copied, result }) })
    }
}

/// What checkpoints and notes both say.
#[derive(Deserialize)]
struct Stamp {
    run: Option<u64>,
}

impl Undo<'_> {
    async fn suffix(&self, namespace: &Namespace) -> Result<Suffix> {
        let mut suffix = Suffix { numbers: None, before: None, restored: Vec::new() };
        let (mut oldest_checkpoint, mut passed, mut is_edited) = (None, Vec::new(), false);
        // Most logs were not touched by the run, which their last entry shows.
        let (mut top, mut scan) = (None, Some(Scan::new(namespace).limit(1)));
        'log: while let Some(next) = scan.take() {
            for entry in self.store.entries(self.thread, next).await? {
                scan =
                    entry.seq.checked_sub(1).map(|below| Scan::new(namespace).range(0..=below).limit(PAGE));
                let (top, run) = (*top.get_or_insert(entry.seq), read::<Stamp>(namespace, &entry)?.run);
                if run == Some(self.run) {
                    if is_edited {
                        return Err(self.refusal("the thread was edited after it"));
                    }
                    for note in passed.drain(..) {
                        suffix.restored.push(Note::read(&CheckpointId::new(namespace, entry.seq), &note)?);
                    }
                    (suffix.numbers, suffix.before) = (Some((entry.seq, top)), None);
                    oldest_checkpoint =
                        Some(entry).filter(|entry| entry.kind != EntryKind::Note).or(oldest_checkpoint);
                } else if entry != placeholder(entry.seq)? {
                    suffix.before.get_or_insert_with(|| (entry.clone(), run));
                    match run {
                        Some(_) if entry.kind == EntryKind::Note => passed.push(entry),
                        None if suffix.numbers.is_none() => is_edited = true,
                        _ => break 'log,
                    }
                }
            }
        }
        match oldest_checkpoint {
            Some(entry) if self.follows_a_gap(namespace, &entry).await? => {
                Err(self.refusal("the state before it has been pruned"))
            }
            _ => Ok(suffix),
        }
    }

    /// The notes of earlier runs that this one, which wrote from `first` on, folded into its own entries.
    async fn absorbed(&self, namespace: &Namespace, first: u64) -> Result<Vec<Note>> {
        let before = Scan::new(namespace).range(0..=first.saturating_sub(1)).checkpoints().limit(1);
        let Some(opening) = self.store.entries(self.thread, before).await?.pop() else {
            return Ok(Vec::new());
        };
        let id = CheckpointId::new(namespace, opening.seq);
        // The notes from before the run say which round the step is in.
        let (mut left, mut taken) = (Progress::new(id.seq), Vec::new());
        let mut pages = Pages::new(Scan::new(namespace).range(id.seq + 1..=u64::MAX));
        'step: while let Some(page) = pages.next(self.store, self.thread).await? {
            for entry in page {
                if entry.kind != EntryKind::Note {
                    taken.extend(StepRecord::read(&id, &entry)?.journal.into_iter().map(Absorbed::folded));
                    break 'step;
                } else if entry.seq < first {
                    left.add(&id, &entry)?;
                } else if let Note { run, event: NoteEvent::Finished { task, journal, .. }, .. } =
                    Note::read(&id, &entry)?
                    && run == Some(self.run)
                {
                    taken.push(Ok(Absorbed { task, journal, finished: None }));
                }
            }
        }
        let (round, mut notes) = (left.round, Vec::new());
        let is_earlier = |run: Option<u64>| run.is_some_and(|run| run != self.run);
        for absorbed in taken {
            let Absorbed { task, journal, finished } = absorbed?;
            if let Some(Finish { run, copied, result }) =
                finished.filter(|end| end.copied || is_earlier(end.run))
            {
                let (writes, routes) = result;
                notes.push(Note {
                    round,
                    run,
                    event: NoteEvent::Finished { task, writes, routes, journal, copied },
                });
                continue;
            }
            // Work that this run had no use for was done all the same, and must not be done again.
            let was_done = |entry: &JournalEntry| matches!(entry.ending, Ending::Done | Ending::Unused);
            for entry in journal.into_iter().filter(|entry| is_earlier(entry.run) && was_done(entry)) {
                let entry = JournalEntry { ending: Ending::Done, ..entry };
                notes.push(Note { round, run: entry.run, event: NoteEvent::Once { task, entry } });
            }
        }
        Ok(notes)
    }

    async fn follows_a_gap(&self, namespace: &Namespace, checkpoint: &Entry) -> Result<bool> {
        let EntryKind::Checkpoint { parent: Some(parent) } = checkpoint.kind else {
            return Ok(checkpoint.seq > 0);
        };
        let found = self.store.entries(self.thread, Scan::new(namespace).range(parent..=parent)).await?;
        let step = |entry| read::<Header>(namespace, entry).map(|header| header.step);
        Ok(found.first().map(step).transpose()?.map(|step| step + 1) != Some(step(checkpoint)?))
    }

    fn refusal(&self, why: &str) -> Error {
        let why = format!("run {} of thread `{}` cannot be rolled back: {why}", self.run, self.thread);
        Error::new(ErrorKind::InvalidUpdate, why)
    }
}
