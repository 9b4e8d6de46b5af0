//! Moving an unfinished step behind a new checkpoint with the same tasks, so that none of its work is lost.
//!
//! Ids rest on the checkpoint, so its tasks, questions and nested graphs all get new ones.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::future::BoxFuture;

use super::format::{Note, NoteEvent};
use super::transplant::Copier;
use super::{Progress, Question, Questions, Reader, Recorder, TaskProgress};
use crate::ids::Nesting;
use crate::storage::Batch;
use crate::{CheckpointId, ErrorKind, Interrupt, InterruptId, Namespace, Result, TaskId};

/// Adds to `batch` what makes the root graph's `progress` that of its checkpoint `round`, the last entry so far.
pub(crate) async fn carry_over(
    recorder: &Recorder,
    mut progress: Progress,
    round: u64,
    batch: &mut Batch,
) -> Result<()> {
    let (root, reader, run) = (Namespace::root(), recorder.reader(), recorder.run_number());
    let nested = reader.namespaces().await?;
    let mut carrier = Carrier::new(reader, &nested, run, batch);
    let questions = std::mem::take(&mut progress.questions);
    let end = carrier.step(progress, &root, &root, round).await?;
    carrier.questions(questions, round, end)
}

pub(super) struct Carrier<'a> {
    reader: Reader<'a>,
    nested: &'a [Namespace],
    /// The nested graphs that do not move with their task.
    pub left: HashSet<Namespace>,
    /// The tasks, at any depth, whose work does not move, so that they run again.
    pub redo: &'a [TaskId],
    run: Option<u64>,
    pub batch: &'a mut Batch,
    /// By an unfinished task's old id, its new one and its graph's new namespace.
    moved: HashMap<TaskId, (TaskId, Namespace)>,
}

impl<'a> Carrier<'a> {
    pub(super) fn new(
        reader: Reader<'a>,
        nested: &'a [Namespace],
        run: Option<u64>,
        batch: &'a mut Batch,
    ) -> Self {
        Self { reader, nested, left: HashSet::new(), redo: &[], run, batch, moved: HashMap::new() }
    }

    /// Adds the questions of the tasks that have moved, as the entry `seq` of the root graph.
    pub(super) fn questions(self, questions: Questions, round: u64, seq: u64) -> Result<()> {
        let moved = questions.0.into_iter().filter_map(|(id, Question { asked, answer })| {
            let asked = asked.and_then(|asked| self.asked_anew(asked));
            Some((self.renamed(&id)?.0, Question { asked, answer }))
        });
        let moved = Questions(moved.collect());
        if !moved.0.is_empty() {
            let note = Note { round, run: self.run, event: NoteEvent::Carried(moved) };
            self.batch.entries.push((Namespace::root(), note.to_entry(seq)?));
        }
        Ok(())
    }

    /// Moves a step of the graph `from` behind the checkpoint `round` of `to`. Gives the next free entry number.
    pub(super) fn step<'b>(
        &'b mut self,
        mut progress: Progress,
        from: &'b Namespace,
        to: &'b Namespace,
        round: u64,
    ) -> BoxFuture<'b, Result<u64>> {
        Box::pin(async move {
            let graphs: Vec<_> = (self.nested.iter())
                .filter_map(|inner| Some((inner, inner.split()?)))
                .filter(|(_, (outer, level))| outer == from && level.round == progress.round)
                .filter(|(inner, _)| !self.left.contains(*inner))
                .map(|(inner, (_, level))| (inner, level))
                .collect();
            // A task that a crash cut off may have nested graphs and no note.
            let begun: BTreeSet<_> =
                progress.tasks.keys().copied().chain(graphs.iter().map(|(_, level)| level.task)).collect();
            let mut events = Vec::new();
            for task in begun {
                let old = TaskId::new(from, progress.round, task);
                let TaskProgress { result, journal, asked, error, partial, .. } =
                    progress.tasks.remove(&task).filter(|_| !self.redo.contains(&old)).unwrap_or_default();
                if let Some((writes, routes)) =
                    result.filter(|_| !self.redo.iter().any(|id| id.is_inside(&old)))
                {
                    events.push(NoteEvent::Finished { task, writes, routes, journal, copied: true });
                    continue;
                }
                let new = (TaskId::new(to, round, task), to.clone());
                self.moved.insert(old, new);
                for (inner, level) in graphs.iter().filter(|(_, level)| level.task == task) {
                    self.graph(inner, &to.child(Nesting { round, ..*level })).await?;
                }
                let asked = asked.into_iter().filter_map(|asked| self.asked_anew(asked)).collect();
                events.extend(partial.into_iter().map(|(part, writes)| NoteEvent::Partial {
                    task,
                    part,
                    writes,
                }));
                events.push(NoteEvent::Stopped { task, asked, journal, error, attempt: None, time: None });
            }
            let mut seq = round + 1;
            for event in events {
                self.batch.entries.push((to.clone(), Note { round, run: self.run, event }.to_entry(seq)?));
                seq += 1;
            }
            Ok(seq)
        })
    }

    async fn graph(&mut self, from: &Namespace, to: &Namespace) -> Result<()> {
        let Some((mut head, _)) = self.reader.head(from).await? else { return Ok(()) };
        let mut progress = std::mem::take(&mut head.progress);
        let first_redone = self.redo.iter().filter_map(|task| task.round_in(from)).min();
        if let Some(round) = first_redone {
            (head, progress) =
                (self.reader.opening(from, round).await?, self.reader.progress(from, round).await?);
        }
        let first = match self.reader.header(&CheckpointId::new(from, 0)).await {
            Ok(first) => Some(first),
            // Only a fork inside this graph would miss it.
            Err(error) if error.kind() != ErrorKind::Storage => None,
            Err(error) => return Err(error),
        };
        Copier::apart(to.clone(), self.run, first).copy(&mut head, self.batch)?;
        self.step(progress, from, to, head.id.seq).await.map(drop)
    }

    fn renamed(&self, id: &InterruptId) -> Option<(InterruptId, &Namespace)> {
        let (task, key) = id.split()?;
        self.moved.get(&task).map(|(task, graph)| (InterruptId::new(task, key), graph))
    }

    fn asked_anew(&self, mut asked: Interrupt) -> Option<Interrupt> {
        let (id, graph) = self.renamed(&asked.id)?;
        (asked.id, asked.source) = (id, graph.clone());
        Some(asked)
    }
}
