//! Copying a checkpoint to the tip of a thread, so that a run goes on from there.
//!
//! For a checkpoint of a nested graph, each enclosing graph is put back at the step that ran it. That step
//! keeps what did not depend on the nested graph: all that its other tasks had done, the journal entries and
//! answers that the enclosing task had used before, and the graphs that it ran before or beside this one.

use super::carry::Carrier;
use super::format::{Checkpoint, CheckpointSource, Delta, Header};
use super::{Loaded, Progress, Questions, Reader, TaskProgress};
use crate::clock::now_ms;
use crate::ids::Nesting;
use crate::storage::Batch;
use crate::{CheckpointId, Namespace, Result, TaskId};

pub(crate) enum Destination {
    /// A branch of the same thread, whose root graph has this entry number free.
    Branch(u64),
    NewThread,
}

/// The entries that make the copy, and the copy as if it had been loaded from them. The tasks in `redo` run again,
/// though an enclosing step would keep their work.
pub(crate) async fn transplant(
    source: Reader<'_>,
    id: &CheckpointId,
    destination: Destination,
    run: Option<u64>,
    redo: &[TaskId],
) -> Result<(Batch, Loaded)> {
    let (mut innermost, mut from, mut batch) = (source.at(id).await?, Namespace::root(), Batch::default());
    let mut copier = Copier::apart(Namespace::root(), run, None);
    if let Destination::Branch(seq) = destination {
        (copier.seq, copier.shares_past) = (seq, true);
    }
    let nested = if id.namespace.is_root() { Vec::new() } else { source.namespaces().await? };
    let (mut carrier, mut questions) = (Carrier::new(source, &nested, run, &mut batch), Questions::default());
    carrier.redo = redo;
    let mut root_slot = None;

    for level in id.namespace.levels() {
        let (round, inner) = (copier.seq, from.child(level));
        copier.copy(&mut source.opening(&from, level.round).await?, carrier.batch)?;
        let mut progress = source.progress(&from, level.round).await?;
        if from.is_root() {
            questions = std::mem::take(&mut progress.questions);
        }

        let first = source.header(&CheckpointId::new(&inner, 0)).await?;
        let enclosing = TaskId::new(&from, level.round, level.task);
        put_back(&mut progress, level.task, &first);
        questions.0.retain(|id, _| {
            id.split()
                .is_none_or(|(task, key)| task != enclosing || first.preceded_by.contains(&format!("#{key}")))
        });
        for other in nested.iter().filter(|other| other.task().as_ref() == Some(&enclosing)) {
            if *other == inner || may_follow(source, other, &inner, &first).await? {
                carrier.left.insert(other.clone());
            }
        }
        let end = carrier.step(progress, &from, &copier.to, round).await?;
        root_slot.get_or_insert((round, end));

        from = inner;
        copier = Copier::apart(copier.to.child(Nesting { round, ..level }), run, Some(first));
    }
    copier.copy(&mut innermost, carrier.batch)?;
    if let Some((round, seq)) = root_slot {
        carrier.questions(questions, round, seq)?;
    }
    Ok((batch, innermost))
}

/// Takes the task `enclosing` back to where it started the graph whose first checkpoint is `first`. No task waits
/// or has failed until it has run again.
fn put_back(progress: &mut Progress, enclosing: u32, first: &Header) {
    for (index, task) in &mut progress.tasks {
        (task.asked, task.error) = (Vec::new(), None);
        if *index == enclosing {
            let mut journal = std::mem::take(&mut task.journal);
            journal.retain(|entry| first.preceded_by.contains(&entry.key));
            *task = TaskProgress { journal, ..TaskProgress::default() };
        }
    }
}

/// Whether a task may have started `other` on the outcome of its `graph`, whose first checkpoint is `first`.
async fn may_follow(
    source: Reader<'_>,
    other: &Namespace,
    graph: &Namespace,
    first: &Header,
) -> Result<bool> {
    let other = source.header(&CheckpointId::new(other, 0)).await?;
    Ok(match other.graphs_ended.zip(first.graphs_ended) {
        Some((theirs, ours)) => theirs > ours,
        None => source.newest(graph).await?.is_none_or(|last| other.time >= last.time_ms),
    })
}

pub(super) struct Copier {
    to: Namespace,
    seq: u64,
    /// Whether the copy can name the original as its parent, and so needs no values of its own.
    shares_past: bool,
    run: Option<u64>,
    /// The first checkpoint of the nested graph that is copied, which says what came before it in its task.
    first: Option<Header>,
}

impl Copier {
    /// For the first checkpoint of a new graph instance.
    pub(super) fn apart(to: Namespace, run: Option<u64>, first: Option<Header>) -> Self {
        Self { to, seq: 0, shares_past: false, run, first }
    }

    /// Adds a copy of the checkpoint to `batch`, and makes `loaded` stand for it.
    pub(super) fn copy(&mut self, loaded: &mut Loaded, batch: &mut Batch) -> Result<()> {
        let (delta, parent, depth): (Delta, _, _) = if self.shares_past {
            (Delta::default(), Some(loaded.id.seq), loaded.header.depth + 1)
        } else {
            (loaded.rebuilt.to_snapshot()?, None, 0)
        };
        let (preceded_by, graphs_ended, call) = self
            .first
            .take()
            .map(|first| (first.preceded_by, first.graphs_ended, first.call))
            .unwrap_or_default();
        let header = Header {
            step: loaded.header.step + 1,
            source: CheckpointSource::Fork,
            run: self.run,
            time: now_ms(),
            depth,
            preceded_by,
            graphs_ended,
            call,
            keys: self.seq,
            ..loaded.header.clone()
        };
        let entry = Checkpoint { header: &header, delta: &delta, journal: &[] }.to_entry(self.seq, parent)?;
        batch.entries.push((self.to.clone(), entry));
        (loaded.id, loaded.parent) = (CheckpointId::new(&self.to, self.seq), parent);
        (loaded.header, loaded.progress) = (header, Progress::new(self.seq));
        Ok(())
    }
}
