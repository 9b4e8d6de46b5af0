//! Bringing a thread's words up to date: in the database's index if it takes them, or else in memory.

use super::mark::Mark;
use crate::storage::{NewWords, Passage, WordIndex};
use crate::{Checkpointer, Result, ThreadRecord};

/// About how much one transaction adds, since steps may be waiting behind it.
const BATCH_BYTES: usize = 256 << 10;

/// What the database's index lacks of a thread.
pub(super) struct Unsaved {
    /// The index's mark, which this goes on from.
    pub saved: Option<String>,
    /// Whether the index's passages are out of date, so that these are all there are.
    pub replaces: bool,
    pub passages: Vec<Passage>,
    mark: Mark,
}

impl Unsaved {
    pub(super) fn after(saved: Option<String>, record: &ThreadRecord) -> Self {
        let mark: Option<Mark> = saved.as_deref().and_then(|mark| serde_json::from_str(mark).ok());
        let replaces = mark.is_none();
        Self { saved, replaces, passages: Vec::new(), mark: mark.unwrap_or_else(|| Mark::start(record)) }
    }

    /// About how much memory it takes.
    pub(super) fn bytes(&self) -> usize {
        self.passages.iter().map(|passage| passage.words.len() + size_of::<Passage>()).sum()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.passages.is_empty() && self.saved.as_ref().is_some_and(|saved| *saved == self.mark.text())
    }

    pub(super) async fn catch_up(&mut self, store: &dyn Checkpointer, record: &ThreadRecord) -> Result<()> {
        if self.mark.is_current(record) {
            return Ok(());
        }
        if !self.mark.holds(store, record).await.unwrap_or(false) {
            (self.replaces, self.passages, self.mark) = (true, Vec::new(), Mark::start(record));
        }
        let (passages, mark) = self.mark.read_on(store, record).await?;
        self.passages.extend(passages);
        self.mark = mark;
        Ok(())
    }

    /// Moves it all to the index, unless another process comes first.
    pub(super) async fn save(
        &mut self,
        store: &dyn Checkpointer,
        index: &dyn WordIndex,
        record: &ThreadRecord,
    ) -> Result<()> {
        let (mut expected, mut replaces, mut rest) = (self.saved.clone(), self.replaces, &self.passages[..]);
        // The mark moves with the last batch. After a kill some passages are added twice, which changes no result.
        let meanwhile = expected.clone().filter(|_| !replaces).unwrap_or_else(|| Mark::start(record).text());
        loop {
            let mut bytes = 0;
            let fits = |passage: &&Passage| {
                bytes += passage.words.len();
                bytes <= BATCH_BYTES
            };
            let passages: Vec<Passage> = rest.iter().take_while(fits).cloned().collect();
            rest = &rest[passages.len()..];
            let mark = if rest.is_empty() { self.mark.text() } else { meanwhile.clone() };
            if !index.add(&record.id, NewWords { expected, mark: mark.clone(), replaces, passages }).await? {
                return Ok(());
            }
            (expected, replaces) = (Some(mark), false);
            if rest.is_empty() {
                break;
            }
        }
        // A prune or a rollback may have removed these messages since they were read.
        if store.thread(&record.id).await?.is_none_or(|now| !self.mark.is_of(&now)) {
            return index.forget(&record.id).await;
        }
        (self.saved, self.replaces, self.passages) = (expected, false, Vec::new());
        Ok(())
    }
}
