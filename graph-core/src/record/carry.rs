//! Moving an unfinished step behind a new checkpoint with the same tasks, so that none of its work is lost.
//!
//! Ids rest on the checkpoint, so its tasks, questions and nested graphs all get new ones.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::BoxFuture;

use super::format::{Note, NoteEvent};
use super::transplant::Copier;
use super::{Progress, Reader, Recorder, TaskProgress};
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
    let mut carrier = Carrier { reader, nested: &nested, run, batch, moved: HashMap::new() };
    let answers = std::mem::take(&mut progress.answers);
    let end = carrier.step(progress, &root, &root, round).await?;

    let answers: BTreeMap<_, _> =
        answers.into_iter().filter_map(|(id, answer)| Some((carrier.renamed(&id)?.0, answer))).collect();
    if !answers.is_empty() {
        batch.entries.push((root, Note { round, run, event: NoteEvent::Answers(answers) }.to_entry(end)?));
    }
    Ok(())
}

struct Carrier<'a> {
    reader: Reader<'a>,
    nested: &'a [Namespace],
    run: Option<u64>,
    batch: &'a mut Batch,
    /// By an unfinished task's old id, its new one and its graph's new namespace.
    moved: HashMap<TaskId, (TaskId, Namespace)>,
}

impl Carrier<'_> {
    /// Moves a step of the graph `from` behind the checkpoint `round` of `to`. Gives the next free entry number.
    fn step<'b>(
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
                .map(|(inner, (_, level))| (inner, level))
                .collect();
            // A task that a crash cut off may have nested graphs and no note.
            let begun: BTreeSet<_> =
                progress.tasks.keys().copied().chain(graphs.iter().map(|(_, level)| level.task)).collect();
            let mut events = Vec::new();
            for task in begun {
                let TaskProgress { result, journal, asked, error, partial, .. } =
                    progress.tasks.remove(&task).unwrap_or_default();
                if let Some((writes, routes)) = result {
                    events.push(NoteEvent::Finished { task, writes, routes, journal, copied: true });
                    continue;
                }
                let new = (TaskId::new(to, round, task), to.clone());
                self.moved.insert(TaskId::new(from, progress.round, task), new);
                for (inner, level) in graphs.iter().filter(|(_, level)| level.task == task) {
                    self.graph(inner, &to.child(Nesting { round, ..*level })).await?;
                }
                let asked = asked.into_iter().filter_map(|asked| self.asked_anew(asked)).collect();
                events.extend(partial.into_iter().map(|(part, writes)| NoteEvent::Partial {
                    task,
                    part,
                    writes,
                }));
                events.push(NoteEvent::Stopped { task, asked, journal, error, attempt: None });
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
        let progress = std::mem::take(&mut head.progress);
        let preceded_by = match self.reader.header(&CheckpointId::new(from, 0)).await {
            Ok(first) => first.preceded_by,
            // Only a fork inside this graph would miss it.
            Err(error) if error.kind() != ErrorKind::Storage => Vec::new(),
            Err(error) => return Err(error),
        };
        let mut copier = Copier::apart(to, self.run, preceded_by);
        copier.copy(&mut head)?;
        self.batch.entries.append(&mut copier.batch.entries);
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
