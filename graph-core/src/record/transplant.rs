//! Copying a checkpoint to the tip of a thread, so that a run goes on from there.
//!
//! For a checkpoint of a nested graph, each enclosing graph is put back at the step that ran it. That step
//! keeps what did not depend on the nested graph: its other tasks' results, and the journal entries and
//! answers that the enclosing task had used before.

use std::collections::BTreeMap;

use super::format::{Checkpoint, CheckpointSource, Delta, Header, Note, NoteEvent};
use super::{Loaded, Progress, Reader};
use crate::ids::Nesting;
use crate::storage::{Batch, now_ms};
use crate::{CheckpointId, InterruptId, Namespace, Result, TaskId};

pub(crate) enum Destination {
    /// A branch of the same thread, whose root graph has this entry number free.
    Branch(u64),
    NewThread,
}

/// The entries that make the copy, and the copy as if it had been loaded from them.
pub(crate) async fn transplant(
    source: Reader<'_>,
    id: &CheckpointId,
    destination: Destination,
    run: Option<u64>,
) -> Result<(Batch, Loaded)> {
    let mut innermost = source.at(id).await?;
    let (seq, shares_past) = match destination {
        Destination::Branch(seq) => (seq, true),
        Destination::NewThread => (0, false),
    };
    let root = Namespace::root();
    let mut copier =
        Copier { batch: Batch::default(), to: root.clone(), seq, shares_past, run, preceded_by: Vec::new() };
    let (mut from, mut given, mut kept) = (root.clone(), BTreeMap::new(), BTreeMap::new());
    let mut root_slot = None;

    for level in id.namespace.levels() {
        let round = copier.seq;
        copier.copy(&mut source.opening(&from, level.round).await?)?;
        let mut progress = source.progress(&from, level.round).await?;
        given.append(&mut progress.answers);

        let inner = from.child(level);
        let preceded_by = source.header(&CheckpointId::new(&inner, 0)).await?.preceded_by;
        copier.copy_progress(progress, round, level.task, &preceded_by)?;
        let (old, new) =
            (TaskId::new(&from, level.round, level.task), TaskId::new(&copier.to, round, level.task));
        for key in preceded_by.iter().filter_map(|key| key.strip_prefix('#')) {
            kept.extend(
                given.remove(&InterruptId::new(&old, key)).map(|json| (InterruptId::new(&new, key), json)),
            );
        }
        root_slot.get_or_insert((round, copier.seq));

        from = inner;
        copier.to = copier.to.child(Nesting { round, ..level });
        (copier.seq, copier.shares_past, copier.preceded_by) = (0, false, preceded_by);
    }
    if let Some((round, seq)) = root_slot.filter(|_| !kept.is_empty()) {
        copier
            .batch
            .entries
            .push((root, Note { round, run, event: NoteEvent::Answers(kept) }.to_entry(seq)?));
    }
    copier.copy(&mut innermost)?;
    Ok((copier.batch, innermost))
}

pub(super) struct Copier {
    pub batch: Batch,
    to: Namespace,
    seq: u64,
    /// Whether the copy can name the original as its parent, and so needs no values of its own.
    shares_past: bool,
    run: Option<u64>,
    preceded_by: Vec<String>,
}

impl Copier {
    /// For the first checkpoint of a new nested graph.
    pub(super) fn apart(to: &Namespace, run: Option<u64>, preceded_by: Vec<String>) -> Self {
        Self { batch: Batch::default(), to: to.clone(), seq: 0, shares_past: false, run, preceded_by }
    }

    /// Adds a copy of the checkpoint, and makes `loaded` stand for it.
    pub(super) fn copy(&mut self, loaded: &mut Loaded) -> Result<()> {
        let (delta, parent, depth): (Delta, _, _) = if self.shares_past {
            (Delta::default(), Some(loaded.id.seq), loaded.header.depth + 1)
        } else {
            (loaded.rebuilt.to_snapshot()?, None, 0)
        };
        let header = Header {
            step: loaded.header.step + 1,
            source: CheckpointSource::Fork,
            run: self.run,
            time: now_ms(),
            depth,
            preceded_by: std::mem::take(&mut self.preceded_by),
            ..loaded.header.clone()
        };
        let entry = Checkpoint { header: &header, delta: &delta, journal: &[] }.to_entry(self.seq, parent)?;
        self.batch.entries.push((self.to.clone(), entry));
        (loaded.id, loaded.parent) = (CheckpointId::new(&self.to, self.seq), parent);
        (loaded.header, loaded.progress) = (header, Progress::new(self.seq));
        self.seq += 1;
        Ok(())
    }

    fn copy_progress(
        &mut self,
        progress: Progress,
        round: u64,
        enclosing: u32,
        preceded_by: &[String],
    ) -> Result<()> {
        for (task, done) in progress.tasks {
            let mut journal = done.journal;
            let event = match done.result {
                _ if task == enclosing => {
                    journal.retain(|entry| preceded_by.contains(&entry.key));
                    NoteEvent::Stopped { task, asked: Vec::new(), journal, error: None, attempt: None }
                }
                Some((writes, routes)) => NoteEvent::Finished { task, writes, routes, journal, copied: true },
                None => continue,
            };
            self.batch
                .entries
                .push((self.to.clone(), Note { round, run: self.run, event }.to_entry(self.seq)?));
            self.seq += 1;
        }
        Ok(())
    }
}
