use std::collections::BTreeMap;

use super::format::{JournalEntry, Note, NoteEvent, StoredTask, StoredWrite};
use crate::codec::Json;
use crate::{Interrupt, InterruptId};

/// How far the step after a checkpoint has come: what its notes add up to.
#[derive(Default)]
pub(crate) struct Progress {
    pub round: u64,
    pub tasks: BTreeMap<u32, TaskProgress>,
    pub answers: BTreeMap<InterruptId, Json>,
}

#[derive(Default)]
pub(crate) struct TaskProgress {
    pub result: Option<(Vec<StoredWrite>, Vec<StoredTask>)>,
    pub journal: Vec<JournalEntry>,
    pub asked: Vec<Interrupt>,
    pub error: Option<String>,
    partial: BTreeMap<u32, Vec<StoredWrite>>,
}

impl Progress {
    pub(crate) fn new(round: u64) -> Self {
        Self { round, ..Self::default() }
    }

    /// Takes in the next note. One from another round was written late, by a task that had been given up.
    pub(super) fn add(&mut self, seq: u64, note: Note) {
        match note.event {
            NoteEvent::Restart => *self = Self::new(seq),
            _ if note.round != self.round => {}
            NoteEvent::Finished { task, writes, routes, journal } => {
                let task = self.tasks.entry(task).or_default();
                (task.result, task.asked, task.error) = (Some((writes, routes)), Vec::new(), None);
                task.journal.extend(journal);
            }
            NoteEvent::Stopped { task, asked, journal, error } => {
                // A question that is asked again did not accept its answer.
                asked.iter().for_each(|interrupt| drop(self.answers.remove(&interrupt.id)));
                let task = self.tasks.entry(task).or_default();
                (task.asked, task.error) = (asked, error);
                task.journal.extend(journal);
            }
            NoteEvent::Once { task, entry } => self.tasks.entry(task).or_default().journal.push(entry),
            NoteEvent::Partial { task, part, writes } => {
                self.tasks.entry(task).or_default().partial.insert(part, writes);
            }
            NoteEvent::Answers(answers) => self.answers.extend(answers),
        }
    }

    /// Lets what each unfinished task has done so far stand as its result.
    pub(crate) fn abandon(&mut self) {
        for task in self.tasks.values_mut().filter(|task| task.result.is_none() && !task.partial.is_empty()) {
            task.result =
                Some((std::mem::take(&mut task.partial).into_values().flatten().collect(), Vec::new()));
        }
    }

    /// The unanswered questions, in task order.
    pub(crate) fn pending(&self) -> impl Iterator<Item = &Interrupt> {
        let asked = self.tasks.values().flat_map(|task| &task.asked);
        asked.filter(|interrupt| !self.answers.contains_key(&interrupt.id))
    }

    pub(crate) fn is_finished(&self, task: u32) -> bool {
        self.tasks.get(&task).is_some_and(|task| task.result.is_some())
    }
}
