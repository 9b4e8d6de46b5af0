//! What an entry needs of the things that are stored once: its graph's shape, and its journal's documents.

use serde::Deserialize;

use super::format::{Note, NoteEvent};
use super::journal::{JournalEntry, TaskRecord};
use super::texts::is_text;
use crate::storage::{Entry, EntryKind};
use crate::{Error, ErrorKind, Result, Text};

#[derive(Deserialize)]
struct Checkpoint {
    shape: Option<Text>,
    #[serde(default)]
    journal: Vec<TaskRecord>,
}

pub(crate) fn shapes_of(entry: &Entry) -> serde_json::Result<Vec<Text>> {
    if is_text(entry) {
        return Ok(Vec::new());
    }
    let (shape, journal) = journal_of(entry)?;
    Ok(shape.into_iter().chain(journal.into_iter().flat_map(|entry| entry.documents)).collect())
}

/// The shape that the entry names, and every journal entry in it, as they are stored.
pub(crate) fn journal_of(entry: &Entry) -> serde_json::Result<(Option<Text>, Vec<JournalEntry>)> {
    Ok(if entry.kind == EntryKind::Note {
        let journal = match serde_json::from_str::<Note>(&entry.body)?.event {
            NoteEvent::Finished { journal, .. } => journal,
            NoteEvent::Stopped { journal, attempt, .. } => {
                journal.into_iter().chain(attempt.into_iter().flat_map(|attempt| attempt.journal)).collect()
            }
            NoteEvent::Once { entry, .. } => vec![entry],
            NoteEvent::Partial { .. }
            | NoteEvent::Answers(_)
            | NoteEvent::Carried(_)
            | NoteEvent::Restart => Vec::new(),
        };
        (None, journal)
    } else {
        let Checkpoint { shape, journal } = serde_json::from_str(&entry.body)?;
        (shape, journal.into_iter().flat_map(|task| task.entries).collect())
    })
}

impl Entry {
    /// The digests of the [`Shape`](crate::storage::Shape)s that it refers to.
    pub fn shapes(&self) -> Result<Vec<Text>> {
        shapes_of(self).map_err(|error| Error::new(ErrorKind::Damaged, format!("it cannot be read: {error}")))
    }
}
