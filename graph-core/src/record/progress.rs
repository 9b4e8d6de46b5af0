use std::collections::BTreeMap;

use super::format::{Note, NoteEvent, damaged};
use super::journal::{Attempt, JournalEntry, TaskRecord, TaskResult};
use super::questions::Questions;
use crate::codec;
use crate::codec::{Json, StoredWrite};
use crate::storage::Entry;
use crate::{CheckpointId, Interrupt, InterruptId, Result};

/// How far the step after a checkpoint has come: what its notes add up to.
#[derive(Default)]
pub(crate) struct Progress {
    pub round: u64,
    pub tasks: BTreeMap<u32, TaskProgress>,
    /// Only the root graph's has answers.
    pub questions: Questions,
}

#[derive(Clone, Default)]
pub(crate) struct TaskProgress {
    pub result: Option<TaskResult>,
    /// The result came with a fork, which left the task's nested graphs and answers behind.
    pub copied: bool,
    /// The run whose note had the result.
    pub(super) run: Option<u64>,
    pub journal: Vec<JournalEntry>,
    pub asked: Vec<Interrupt>,
    pub error: Option<String>,
    pub attempt: Option<Attempt>,
    pub(super) partial: BTreeMap<u32, Vec<StoredWrite>>,
    /// The numbers of the notes that a checkpoint makes needless, each with what stays of it.
    pub(super) notes: Vec<(u64, Option<Entry>)>,
}

impl Progress {
    pub(crate) fn new(round: u64) -> Self {
        Self { round, ..Self::default() }
    }

    /// Whether a task of the step has finished.
    pub(crate) fn has_results(&self) -> bool {
        self.tasks.values().any(|task| task.result.is_some())
    }

    /// Takes in the next note of the step after `id`. One from another round was written late, by a task that had
    /// been given up.
    pub(crate) fn add(&mut self, id: &CheckpointId, entry: &Entry) -> Result<()> {
        let (Note { round, run, event }, seq) = (Note::read(id, entry)?, entry.seq);
        let dated = |entry| JournalEntry { run, ..entry };
        match event {
            NoteEvent::Restart => *self = Self::new(seq),
            _ if round > self.round => {
                return Err(damaged(&CheckpointId::new(&id.namespace, seq), "its checkpoint is missing"));
            }
            _ if round != self.round => {}
            NoteEvent::Finished { task, writes, routes, journal, copied } => {
                let task = self.tasks.entry(task).or_default();
                (task.result, task.journal, task.copied) = (Some((writes, routes)), journal, copied);
                (task.asked, task.error, task.run) = (Vec::new(), None, run);
                task.notes.push((seq, None));
            }
            NoteEvent::Stopped { task: index, asked, journal, error, attempt, time } => {
                asked.iter().for_each(|asked| self.questions.ask(asked));
                let task = self.tasks.entry(index).or_default();
                if !journal.is_empty() {
                    let (asked, error) = (asked.clone(), error.clone());
                    let event = NoteEvent::Stopped {
                        task: index,
                        asked,
                        journal: Vec::new(),
                        error,
                        attempt: None,
                        time,
                    };
                    task.notes.push((seq, Some(Note { round, run, event }.to_entry(seq)?)));
                }
                (task.asked, task.error, task.attempt) = (asked, error, attempt);
                task.journal.retain(|entry| entry.ending.is_done());
                task.journal.extend(journal.into_iter().map(dated));
            }
            NoteEvent::Once { task, entry } => {
                let task = self.tasks.entry(task).or_default();
                task.journal.push(dated(entry));
                task.notes.push((seq, None));
            }
            NoteEvent::Partial { task, part, writes } => {
                let task = self.tasks.entry(task).or_default();
                task.partial.insert(part, writes);
                task.notes.push((seq, None));
            }
            NoteEvent::Answers(answers) => self.answer(answers),
            NoteEvent::Carried(questions) => self.questions.0.extend(questions.0),
        }
        Ok(())
    }

    pub(crate) fn answer(&mut self, answers: BTreeMap<InterruptId, Json>) {
        for asked in self.tasks.values_mut().flat_map(|task| &mut task.asked) {
            asked.is_answered &= !answers.contains_key(&asked.id);
        }
        answers.into_iter().for_each(|(id, answer)| self.questions.answer(&id, answer));
    }

    /// Takes in what the checkpoint `id`, which ended the step, has kept of its notes.
    pub(crate) fn add_folded(&mut self, id: &CheckpointId, records: Vec<TaskRecord>) -> Result<()> {
        for TaskRecord { task, entries, result, copied, .. } in records {
            let result = result.map(|result| codec::decode(&result)).transpose();
            let task = self.tasks.entry(task).or_default();
            (task.result, task.journal, task.copied) =
                (result.map_err(|why| damaged(id, why))?, entries, copied);
        }
        Ok(())
    }

    /// Lets what each unfinished task has done so far stand as its result.
    pub(crate) fn abandon(&mut self) {
        for task in self.tasks.values_mut().filter(|task| task.result.is_none() && !task.partial.is_empty()) {
            task.result =
                Some((std::mem::take(&mut task.partial).into_values().flatten().collect(), Vec::new()));
        }
    }

    /// The questions that take an answer, in task order.
    pub(crate) fn pending(&self) -> impl Iterator<Item = &Interrupt> {
        self.asked().filter(|asked| asked.is_question() && self.is_pending(asked))
    }

    /// All that its tasks have stopped for, in task order.
    pub(crate) fn asked(&self) -> impl Iterator<Item = &Interrupt> {
        self.tasks.values().flat_map(|task| &task.asked)
    }

    pub(crate) fn is_pending(&self, asked: &Interrupt) -> bool {
        asked.is_answered || !self.questions.has_answer(&asked.id)
    }

    pub(crate) fn is_finished(&self, task: u32) -> bool {
        self.tasks.get(&task).is_some_and(|task| task.result.is_some())
    }
}

impl TaskProgress {
    /// All that a replay of its last attempt needs.
    pub(crate) fn into_journal(mut self) -> Vec<JournalEntry> {
        self.journal.extend(self.attempt.into_iter().flat_map(|attempt| attempt.journal));
        self.journal
    }
}
