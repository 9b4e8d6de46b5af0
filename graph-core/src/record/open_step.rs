//! Folding a step's notes into the checkpoint that ends it, so that nothing stays stored twice.

use std::collections::BTreeMap;

use super::format::{Note, NoteEvent};
use super::journal::{JournalEntry, TaskRecord};
use super::progress::{Progress, TaskProgress};
use crate::storage::{Batch, Entry};
use crate::{Namespace, Result};

/// The notes that the step under way has left.
#[derive(Default)]
pub(crate) struct OpenStep {
    tasks: BTreeMap<u32, TaskProgress>,
    /// A fork inside a nested graph puts the step back, and then needs the other tasks' results as they were given.
    pub has_nested: bool,
}

impl OpenStep {
    pub(crate) fn resuming(progress: &Progress) -> Self {
        // A task that an earlier run finished may have run a graph.
        Self { tasks: progress.tasks.clone(), has_nested: !progress.tasks.is_empty() }
    }

    /// Adds a note to `batch`. A task's result takes the place of its earlier notes.
    pub(crate) fn note(
        &mut self,
        namespace: &Namespace,
        seq: u64,
        note: Note,
        batch: &mut Batch,
    ) -> Result<()> {
        let entry = note.to_entry(seq)?;
        match note.event {
            NoteEvent::Finished { task, writes, routes, journal, .. } => {
                let task = self.tasks.entry(task).or_default();
                retire(namespace, std::mem::replace(&mut task.notes, vec![(seq, None)]), batch);
                (task.result, task.journal) = (Some((writes, routes)), journal);
            }
            NoteEvent::Once { task, .. } | NoteEvent::Partial { task, .. } => {
                self.tasks.entry(task).or_default().notes.push((seq, None));
            }
            _ => {}
        }
        batch.entries.push((namespace.clone(), entry));
        Ok(())
    }

    /// Takes in the journal of a step's only task, which has no note of its own.
    pub(crate) fn finish_alone(&mut self, journal: Vec<JournalEntry>) {
        if !journal.is_empty() || !self.tasks.is_empty() {
            self.tasks.entry(0).or_default().journal = journal;
        }
    }

    /// Has `batch` remove the notes, and gives what the checkpoint in it must keep of them.
    pub(crate) fn close(
        &mut self,
        namespace: &Namespace,
        finished: bool,
        batch: &mut Batch,
    ) -> Result<Vec<TaskRecord>> {
        let Self { tasks, has_nested } = std::mem::take(self);
        let (mut records, mut notes) = (Vec::new(), Vec::new());
        for (task, mut done) in tasks {
            notes.append(&mut done.notes);
            let result = done.result.filter(|_| has_nested || !finished);
            let result = result.map(|result| serde_json::value::to_raw_value(&result)).transpose();
            let result = result.map_err(super::format::unwritable)?;
            if result.is_some() || !done.journal.is_empty() {
                records.push(TaskRecord {
                    task,
                    entries: done.journal,
                    result,
                    packed: false,
                    copied: done.copied,
                    run: done.run,
                });
            }
        }
        retire(namespace, notes, batch);
        Ok(records)
    }
}

fn retire(namespace: &Namespace, mut notes: Vec<(u64, Option<Entry>)>, batch: &mut Batch) {
    notes.sort_unstable_by_key(|(seq, _)| *seq);
    for row in notes.chunk_by(|a, b| a.0 + 1 == b.0) {
        batch.removed.push((namespace.clone(), row[0].0..=row[row.len() - 1].0));
    }
    batch.entries.extend(notes.into_iter().filter_map(|(_, rest)| Some((namespace.clone(), rest?))));
}
