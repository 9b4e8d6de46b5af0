//! Names for checkpoints. A thread's record lists them.

use super::Archive;
use super::housekeeping::MaintenanceClaim;
use crate::error::listed;
use crate::storage::Batch;
use crate::{CheckpointId, Error, ErrorKind, Namespace, Result, ThreadId, ThreadRecord};

const LONGEST_NAME: usize = 200;

impl Archive {
    /// Makes `name` stand for a checkpoint, at any depth, which no prune then removes. A name in use is moved.
    ///
    /// A name has 1 to 200 characters, no control characters, and no digit first, as every id has. This fails
    /// with [`Busy`](ErrorKind::Busy) while a run goes on.
    pub async fn bookmark(
        &self,
        thread: impl Into<ThreadId>,
        name: &str,
        checkpoint: &CheckpointId,
    ) -> Result<()> {
        let thread = &thread.into();
        check_bookmark_name(name)?;
        let mut claimed = MaintenanceClaim::take(self, thread).await?;
        self.reader(thread).checkpoint(checkpoint).await?;
        claimed.record.bookmarks.insert(name.to_owned(), checkpoint.clone());
        claimed.commit(Batch::default()).await
    }

    /// Removes a bookmark, and gives the checkpoint that it stood for.
    pub async fn remove_bookmark(&self, thread: impl Into<ThreadId>, name: &str) -> Result<CheckpointId> {
        let thread = &thread.into();
        let mut claimed = MaintenanceClaim::take(self, thread).await?;
        let checkpoint =
            claimed.record.bookmarks.remove(name).ok_or_else(|| unknown(&claimed.record, name))?;
        claimed.commit(Batch::default()).await.map(|()| checkpoint)
    }

    /// The checkpoint that a bookmark's name, or an id in text, stands for.
    pub async fn resolve(&self, thread: impl Into<ThreadId>, name_or_id: &str) -> Result<CheckpointId> {
        let thread = &thread.into();
        if looks_like_an_id(name_or_id) {
            return name_or_id.parse();
        }
        let record = self.0.thread(thread).await?;
        let record = record.ok_or_else(|| self.reader(thread).nothing_in(&Namespace::root()))?;
        record.bookmarks.get(name_or_id).cloned().ok_or_else(|| unknown(&record, name_or_id))
    }
}

pub(crate) fn check_bookmark_name(name: &str) -> Result<()> {
    let is_usable = (1..=LONGEST_NAME).contains(&name.chars().count()) && !name.contains(char::is_control);
    if !is_usable || looks_like_an_id(name) {
        let why = format!(
            "{name:?} cannot name a bookmark; use 1 to {LONGEST_NAME} printable characters, and no digit first"
        );
        return Err(Error::new(ErrorKind::InvalidUpdate, why));
    }
    Ok(())
}

fn looks_like_an_id(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

fn unknown(record: &ThreadRecord, name: &str) -> Error {
    let known = match record.bookmarks.len() {
        0 => "it has no bookmarks, so take an id from its history".to_owned(),
        _ => format!("take an id from its history, or use {}", listed(record.bookmarks.keys())),
    };
    let why = format!("`{name}` is not a checkpoint id or a bookmark of thread `{}`; {known}", record.id);
    Error::new(ErrorKind::UnknownCheckpoint, why)
}
