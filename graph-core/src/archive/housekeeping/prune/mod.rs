//! Removing old checkpoints.

mod selection;

use std::collections::HashMap;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::Serialize;

use self::selection::{Pins, Selection};
use super::MaintenanceClaim;
use super::claim::no_thread;
use super::search::ago;
use crate::record::{Checkpoint, Header};
use crate::storage::{Batch, Entry};
use crate::{Archive, CheckpointId, ErrorKind, Namespace, Result, ThreadId, ThreadRecord};

/// Which checkpoints of each graph a prune keeps, besides those that it [always does](Archive::prune).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keep {
    count: usize,
    age: Option<Duration>,
}

impl Keep {
    /// The newest `count`.
    pub fn last(count: usize) -> Self {
        Self { count, age: None }
    }

    /// Those saved less than `age` ago.
    pub fn newer_than(age: Duration) -> Self {
        Self { count: 0, age: Some(age) }
    }

    /// Those that either keeps.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self { count: self.count.max(other.count), age: self.age.max(other.age) }
    }
}

/// A prune that has not been done. Set its options, then `.await` it.
#[must_use = "a prune does nothing until it is awaited"]
pub struct Prune {
    archive: Archive,
    keep: Keep,
    thread: Option<ThreadId>,
    dry_run: bool,
}

/// What a prune did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// How many threads lost a checkpoint.
    pub threads: u64,
    /// How many checkpoints were removed, at all depths.
    pub removed: u64,
    /// How many stay, in the threads that were looked at.
    pub kept: u64,
    /// The threads that were left alone because a writer held them.
    pub busy: Vec<ThreadId>,
    /// The threads that were left alone because they are damaged.
    pub damaged: Vec<ThreadId>,
}

impl Archive {
    /// Removes the checkpoints that `keep` does not name, from every thread or from [one](Prune::thread).
    ///
    /// The tip of each branch, each checkpoint where branches part, and each bookmark always stay, with what
    /// their paused nested graphs need. Every checkpoint that stays keeps its id and its values. Each thread is
    /// pruned in one transaction; [`compact`](Self::compact) then gives the space back.
    pub fn prune(&self, keep: Keep) -> Prune {
        Prune { archive: self.clone(), keep, thread: None, dry_run: false }
    }
}

impl Prune {
    /// Only this thread. If it is busy or damaged, that is an error.
    pub fn thread(self, thread: impl Into<ThreadId>) -> Self {
        Self { thread: Some(thread.into()), ..self }
    }

    /// Only counts, and changes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    async fn run(self) -> Result<Pruned> {
        let mut pruned = Pruned::default();
        if let Some(thread) = &self.thread {
            return self.prune(thread, &mut pruned).await.map(|()| pruned);
        }
        let listed = self.archive.search().with_damaged().await?;
        pruned.damaged.extend(listed.damaged.into_iter().filter_map(|damage| damage.thread));
        for ThreadRecord { id, .. } in listed.threads {
            let Err(error) = self.prune(&id, &mut pruned).await else { continue };
            match error.kind() {
                ErrorKind::Busy | ErrorKind::Superseded => pruned.busy.push(id),
                ErrorKind::Damaged => pruned.damaged.push(id),
                ErrorKind::UnknownThread => {}
                _ => return Err(error),
            }
        }
        Ok(pruned)
    }

    async fn prune(&self, thread: &ThreadId, pruned: &mut Pruned) -> Result<()> {
        let store = &*self.archive.0;
        let mut claimed =
            if self.dry_run { None } else { Some(MaintenanceClaim::take(&self.archive, thread).await?) };
        if let Some(claimed) = &mut claimed {
            claimed.note_abandoned().await?;
        }
        let record = store.thread(thread).await?.ok_or_else(|| no_thread(thread))?;
        let (pins, since_ms) = (Pins::new(record.bookmarks.values()), self.keep.age.map(ago));

        let (mut batch, mut selections) = (Batch::default(), HashMap::<Namespace, Selection>::new());
        let (mut removed, mut kept) = (0, 0);
        for namespace in store.namespaces(thread).await? {
            let mut selection = Selection::read(store, thread, &namespace).await?;
            let is_needed = namespace.split().is_none_or(|(outer, level)| {
                selections.get(&outer).is_none_or(|outer| outer.keeps_step(level.round))
            });
            if is_needed {
                selection.choose(self.keep.count, since_ms, &pins);
            }
            (removed, kept) = (removed + selection.count(false), kept + selection.count(true));
            batch.removed.extend(selection.cuts().into_iter().map(|range| (namespace.clone(), range)));
            for (seq, parent) in selection.orphans().into_iter().filter(|_| claimed.is_some()) {
                let entry = self.snapshot(thread, &CheckpointId::new(&namespace, seq), parent).await?;
                batch.removed.push((namespace.clone(), seq..=seq));
                batch.entries.push((namespace.clone(), entry));
            }
            selections.insert(namespace, selection);
        }
        if claimed.is_some() && (removed > 0 || record.pruned) {
            self.archive.release_reads(thread, &batch).await?;
        }
        match claimed {
            Some(mut claimed) if removed > 0 => {
                (claimed.record.pruned, claimed.record.revision) =
                    (true, claimed.record.revision.wrapping_add(1));
                batch.inbox = self.archive.signals_to_prune(thread, record.runs).await?;
                claimed.commit_removal(&self.archive, batch).await?;
            }
            Some(claimed) => claimed.release().await?,
            None => {}
        }
        pruned.threads += u64::from(removed > 0);
        (pruned.removed, pruned.kept) = (pruned.removed + removed, pruned.kept + kept);
        Ok(())
    }

    /// The checkpoint with all its values. Its changes and journal go, with the step that they tell of.
    async fn snapshot(&self, thread: &ThreadId, id: &CheckpointId, parent: Option<u64>) -> Result<Entry> {
        let loaded = self.archive.reader(thread).at(id).await?;
        let (delta, header) = (loaded.rebuilt.to_snapshot()?, Header { depth: 0, ..loaded.header });
        Checkpoint { header: &header, delta: &delta, journal: &[] }.to_entry(id.seq, parent)
    }
}

impl IntoFuture for Prune {
    type Output = Result<Pruned>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
