//! Adding branches to a thread without its graph's code.

use serde_json::Value;

use super::Archive;
use super::bookmarks::check_bookmark_name;
use super::threads::{set_channels, status_before};
use crate::record::{Checkpoint, ClaimGuard, Destination, Recorder, transplant};
use crate::storage::Batch;
use crate::{CheckpointId, CheckpointInfo, Namespace, OnBusy, Result, Status, TaskId, ThreadId};

/// A thread that is held for new branches, so that no run can start on it. See [`Archive::branch`].
///
/// Nothing is saved before [`commit`](Branching::commit). Dropping it gives the thread up unchanged.
#[must_use = "branches are saved only by `commit`"]
pub struct Branching {
    archive: Archive,
    claim: ClaimGuard,
    batch: Batch,
    /// The root graph's first unused entry number, with `batch` counted in.
    end: u64,
    status: Option<Status>,
    redo: Vec<TaskId>,
}

impl Archive {
    /// Claims a thread, to add branches to it. This fails with [`Busy`](crate::ErrorKind::Busy) while a run goes on.
    ///
    /// ```
    /// # use graph_core::{Archive, CheckpointId, Result};
    /// async fn go_back(archive: &Archive, checkpoint: &CheckpointId) -> Result<()> {
    ///     let mut branching = archive.branch("order-1").await?;
    ///     branching.add(checkpoint, [("item".to_owned(), "tea".into())]).await?;
    ///     branching.commit().await
    /// }
    /// ```
    pub async fn branch(&self, thread: impl Into<ThreadId>) -> Result<Branching> {
        let (thread, root) = (&thread.into(), Namespace::root());
        let claim = Recorder::claim(&self.0, thread, OnBusy::Refuse).await?;
        match self.reader(thread).end(&root).await? {
            0 => Err(self.reader(thread).nothing_in(&root)),
            end => Ok(Branching {
                archive: self.clone(),
                claim,
                batch: Batch::default(),
                end,
                status: None,
                redo: Vec::new(),
            }),
        }
    }
}

impl Branching {
    /// Adds a copy of a saved checkpoint, at any depth, with the channels in `set` given those values, as
    /// [`Archive::fork`] does. The last that is added is the one that a resume goes on from.
    pub async fn add(
        &mut self,
        checkpoint: &CheckpointId,
        set: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<CheckpointInfo> {
        let set = set.into_iter().collect();
        self.copy(checkpoint, set, true).await
    }

    /// As [`add`](Branching::add), without what was to run next in the checkpoint's graph, such as its input.
    pub async fn add_finished(
        &mut self,
        checkpoint: &CheckpointId,
        set: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<CheckpointInfo> {
        let set = set.into_iter().collect();
        self.copy(checkpoint, set, false).await
    }

    /// Has these tasks run again in the branches that are added from here on. See
    /// [`ForkOptions::redo`](crate::ForkOptions::redo).
    pub fn redo(&mut self, tasks: Vec<TaskId>) {
        self.redo = tasks;
    }

    /// Has the commit also [bookmark](Archive::bookmark) a checkpoint that was added, which names its branch.
    pub fn bookmark(&mut self, name: &str, added: &CheckpointInfo) -> Result<()> {
        check_bookmark_name(name)?;
        self.claim.0.with_thread_record(|record| record.bookmarks.insert(name.to_owned(), added.id.clone()));
        Ok(())
    }

    /// Saves all the branches in one commit, and gives the thread up.
    pub async fn commit(self) -> Result<()> {
        let Some(status) = self.status else { return Ok(()) };
        self.archive.keep_reads(&self.claim.0.thread, &self.batch).await?;
        self.claim.0.finish(self.batch, status, None).await
    }

    async fn copy(
        &mut self,
        checkpoint: &CheckpointId,
        set: Vec<(String, Value)>,
        keeps_tasks: bool,
    ) -> Result<CheckpointInfo> {
        let reader = self.archive.reader(&self.claim.0.thread);
        let (mut batch, copy) =
            transplant(reader, checkpoint, Destination::Branch(self.end), None, &self.redo).await?;
        let (mut header, delta) = set_channels(&copy, set)?;
        let (mut id, mut parent) = (copy.id.clone(), copy.parent);
        if id.namespace.is_root() {
            // The copy has no values of its own, so one entry can be both the copy and the edit.
            batch.entries.clear();
            header = copy.header;
        } else {
            (id, parent) = (CheckpointId::new(&id.namespace, id.seq + 1), Some(id.seq));
        }
        if !keeps_tasks {
            header.next.clear();
        }
        let entry = Checkpoint { header: &header, delta: &delta, journal: &[] }.to_entry(id.seq, parent)?;
        batch.entries.push((id.namespace.clone(), entry));

        let in_root = batch.entries.iter().filter(|(namespace, _)| namespace.is_root());
        self.end = in_root.map(|(_, entry)| entry.seq + 1).fold(self.end, u64::max);
        self.batch.entries.append(&mut batch.entries);
        let added = CheckpointInfo::new(id, parent, &header);
        self.status = Some(status_before(&added));
        Ok(added)
    }
}
