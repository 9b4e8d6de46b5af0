//! Any graph's threads, without its code.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{History, Snapshot};
use crate::codec::{Change, Op, StoredWrite};
use crate::error::listed;
use crate::outline::Outline;
use crate::record::{
    Checkpoint, ClaimGuard, Delta, Destination, Header, Loaded, Reader, Recorder, TextStore, transplant,
};
use crate::storage::Metadata;
use crate::{
    CheckpointId, Checkpointer, Error, ErrorKind, Namespace, Result, RunRecord, Status, TaskId, Text,
    ThreadId, ThreadRecord,
};
use crate::{CheckpointInfo, codec};

/// Reads, forks, compares and [looks after](crate::housekeeping) the threads in a checkpointer as plain
/// JSON, whatever graphs wrote them.
///
/// ```
/// # use graph_core::{Archive, Result, Status};
/// async fn print_failures(archive: &Archive) -> Result<()> {
///     for thread in archive.search().status(Status::Failed).await? {
///         for failure in archive.state(&thread.id).await?.failures {
///             println!("{}, in {}: {}", thread.id, failure.node, failure.error);
///         }
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Archive(pub(crate) Arc<dyn Checkpointer>);

/// A checkpoint's channels, as they are stored.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct StoredValues {
    /// Each saved channel's value.
    pub values: BTreeMap<Text, Value>,
    /// The [kind tags](crate::Channel::kind) of the channels that have one.
    pub kinds: BTreeMap<Text, Text>,
    /// Writes that have not met the reducers yet, in task order: the input, or the results of an unfinished
    /// step.
    pub pending: Vec<PendingWrite>,
    /// The names of the [private](crate::Channel::private) channels.
    #[serde(skip)]
    pub private: BTreeSet<Text>,
}

impl StoredValues {
    /// Takes out the values of the private channels, and the writes to them.
    pub fn remove_private(&mut self) {
        self.values.retain(|name, _| !self.private.contains(name));
        self.pending.retain(|write| !self.private.contains(&write.channel));
    }
}

/// A write that has not met its reducer yet.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PendingWrite {
    /// The node that wrote it, which is [`START`](crate::START) for input.
    pub node: Text,
    /// Its channel.
    pub channel: Text,
    /// The write, in its stored form.
    pub value: Value,
}

/// How a [fork](Archive::fork_with) differs from the checkpoint that it copies.
#[derive(Clone, Debug, Default)]
pub struct ForkOptions {
    /// Channels, and the values that they get.
    pub set: Vec<(String, Value)>,
    /// Keys of the new thread's metadata, which are set in the commit that makes it.
    pub metadata: Metadata,
    /// A fork inside a nested graph keeps what the tasks beside that graph had done. The tasks named here, at any
    /// depth, run again instead, and a graph that has one goes back to its step. That suits work whose effects outside
    /// have been taken back. Other ids are ignored.
    pub redo: Vec<TaskId>,
}

impl Archive {
    /// A view of all that the checkpointer holds.
    pub fn new(checkpointer: impl Checkpointer) -> Self {
        Self(TextStore::around(checkpointer))
    }

    /// Up to `limit` threads whose id comes after `after`, in order of id.
    pub async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        let mut threads = self.0.threads(after, limit).await?;
        for record in &mut threads {
            self.check_writer(record).await?;
        }
        Ok(threads)
    }

    /// A thread's record; `None` if it does not exist.
    pub async fn thread(&self, thread: impl Into<ThreadId>) -> Result<Option<ThreadRecord>> {
        let thread = &thread.into();
        let Some(mut record) = self.0.thread(thread).await? else { return Ok(None) };
        self.check_writer(&mut record).await?;
        Ok(Some(record))
    }

    /// A thread's runs, oldest first.
    pub async fn runs(&self, thread: impl Into<ThreadId>) -> Result<Vec<RunRecord>> {
        self.runs_from(thread, 0).await
    }

    /// As [`runs`](Self::runs), from the one with the number `first` on.
    pub async fn runs_from(&self, thread: impl Into<ThreadId>, first: u64) -> Result<Vec<RunRecord>> {
        let thread = &thread.into();
        let running = self.thread(thread).await?.filter(|record| record.status == Status::Running);
        let mut runs = if first == 0 { self.0.runs(thread) } else { self.0.runs_from(thread, first) }.await?;
        for run in runs.iter_mut().filter(|run| run.status == Status::Running) {
            if running.as_ref().is_none_or(|record| run.number < record.runs) {
                run.status = Status::Abandoned;
            }
        }
        Ok(runs)
    }

    /// The nested graphs that a thread's tasks have run, on all branches, in the order in which they started.
    pub async fn nested(&self, thread: impl Into<ThreadId>) -> Result<Vec<Namespace>> {
        let thread = &thread.into();
        Ok(self.0.namespaces(thread).await?.into_iter().filter(|namespace| !namespace.is_root()).collect())
    }

    /// The shape of one graph in a thread, as of its newest checkpoint.
    pub async fn outline(&self, thread: impl Into<ThreadId>, namespace: &Namespace) -> Result<Outline> {
        let (head, _) = self.reader(&thread.into()).require_head(namespace).await?;
        let missing =
            || Error::new(ErrorKind::Damaged, format!("checkpoint `{}` names no graph shape", head.id));
        self.outline_of(&head).await?.ok_or_else(missing)
    }

    /// The checkpoints of one graph in a thread, newest first.
    pub fn history(&self, thread: impl Into<ThreadId>, namespace: &Namespace) -> History {
        History::new(Ok(self.clone()), &thread.into(), namespace)
    }

    /// The root graph's newest checkpoint, with its pending writes and questions.
    pub async fn state(&self, thread: impl Into<ThreadId>) -> Result<Snapshot<StoredValues>> {
        self.snapshot(&self.reader(&thread.into()).require_head(&Namespace::root()).await?.0).await
    }

    /// A checkpoint, at any depth, exactly as it was saved.
    pub async fn state_at(
        &self,
        thread: impl Into<ThreadId>,
        checkpoint: &CheckpointId,
    ) -> Result<Snapshot<StoredValues>> {
        self.snapshot(&self.reader(&thread.into()).at(checkpoint).await?).await
    }

    /// Copies a checkpoint, at any depth, to the new thread `to`, with the channels in `set` given those values.
    ///
    /// No reducer or `admit` hook runs, and only the names in `set` can be checked: a value of the wrong type
    /// shows when the graph loads the new thread.
    pub async fn fork(
        &self,
        thread: impl Into<ThreadId>,
        checkpoint: &CheckpointId,
        to: impl Into<ThreadId>,
        set: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<CheckpointInfo> {
        let options = ForkOptions { set: set.into_iter().collect(), ..ForkOptions::default() };
        self.fork_with(thread, checkpoint, to, options).await
    }

    /// As [`fork`](Archive::fork), with more options.
    pub async fn fork_with(
        &self,
        thread: impl Into<ThreadId>,
        checkpoint: &CheckpointId,
        to: impl Into<ThreadId>,
        ForkOptions { set, metadata, redo }: ForkOptions,
    ) -> Result<CheckpointInfo> {
        let thread = &thread.into();
        let to = &to.into();
        codec::encode(&metadata).map_err(|error| error.during("the thread's metadata"))?;
        let claim = claim_destination(self, thread, checkpoint, to).await?;
        claim.0.with_thread_record(|record| record.metadata.extend(metadata));
        let (mut batch, copy) =
            transplant(self.reader(thread), checkpoint, Destination::NewThread, None, &redo).await?;
        let mut newest = copy.info();
        if !set.is_empty() {
            let (header, delta) = set_channels(&copy, set)?;
            let (id, parent) = (CheckpointId::new(&copy.id.namespace, copy.id.seq + 1), Some(copy.id.seq));
            let entry =
                Checkpoint { header: &header, delta: &delta, journal: &[] }.to_entry(id.seq, parent)?;
            batch.entries.push((id.namespace.clone(), entry));
            newest = CheckpointInfo::new(id, parent, &header);
        }
        self.keep_reads(to, &batch).await?;
        claim.0.finish(batch, status_before(&newest), None).await?;
        Ok(newest)
    }

    pub(crate) fn reader<'a>(&'a self, thread: &'a ThreadId) -> Reader<'a> {
        Reader::new(&*self.0, thread)
    }

    /// Whether the state that was kept with this key is still the stored one.
    pub(crate) async fn has_kept_key(&self, thread: &ThreadId, key: u64) -> Result<bool> {
        Ok(self.0.thread(thread).await?.is_some_and(|record| record.kept_key == key))
    }

    pub(crate) async fn check_writer(&self, record: &mut ThreadRecord) -> Result<()> {
        if record.status == Status::Running && !self.0.is_claimed(&record.id).await? {
            // The run may have ended between the two reads.
            match self.0.thread(&record.id).await? {
                Some(newer) if newer != *record => *record = newer,
                _ => record.status = Status::Abandoned,
            }
        }
        // It means nothing to a reader.
        record.kept_key = 0;
        Ok(())
    }

    pub(crate) async fn outline_of(&self, loaded: &Loaded) -> Result<Option<Outline>> {
        let Some(digest) = &loaded.rebuilt.shape else { return Ok(None) };
        stored_outline(&*self.0, digest).await.map(Some)
    }

    pub(super) async fn snapshot(&self, loaded: &Loaded) -> Result<Snapshot<StoredValues>> {
        let (rebuilt, mut stored) = (&loaded.rebuilt, StoredValues::default());
        for (name, value) in &rebuilt.values {
            stored.values.insert(name.clone(), value.decode()?);
        }
        for channel in self.outline_of(loaded).await?.into_iter().flat_map(|outline| outline.channels) {
            stored.private.extend(channel.is_private().then(|| channel.name.clone()));
            stored.kinds.extend(channel.kind.map(|kind| (channel.name, kind)));
        }
        for (index, task) in (0..).zip(&loaded.header.next) {
            let result = loaded.progress.tasks.get(&index).and_then(|task| task.result.as_ref());
            let writes: Vec<StoredWrite> = match (result, &task.payload) {
                (Some((writes, _)), _) => writes.clone(),
                (None, Some(input)) if task.node == crate::START => codec::decode(input)?,
                _ => continue,
            };
            for write in writes {
                let value = codec::decode(&write.value)?;
                stored.pending.push(PendingWrite { node: task.node.clone(), channel: write.channel, value });
            }
        }
        Ok(Snapshot::of(loaded).with(stored))
    }
}

/// The checkpoint that follows a fork's `copy`, and gives these channels new values.
pub(super) fn set_channels(copy: &Loaded, set: Vec<(String, Value)>) -> Result<(Header, Delta)> {
    let (values, mut delta) = (&copy.rebuilt.values, Delta::default());
    for (channel, value) in set {
        let (channel, value) = (Text::from(channel), codec::encode(&value)?);
        if !values.contains_key(&channel) {
            let why = format!("the checkpoint has no channel `{channel}`; it has {}", listed(values.keys()));
            return Err(Error::new(ErrorKind::InvalidUpdate, why));
        }
        if !copy.id.namespace.is_root() {
            delta.outbox.push(StoredWrite {
                channel: channel.clone(),
                value: value.clone(),
                overwrite: true,
                version: copy.header.version,
                wire: false,
            });
        }
        delta.changes.push(Change { task: None, channel, op: Op::Set(value) });
    }
    let header = Header {
        step: copy.header.step + 1,
        depth: 1,
        preceded_by: Vec::new(),
        graphs_ended: None,
        call: None,
        ..copy.header.clone()
    };
    Ok((header, delta))
}

/// Claims the thread that a fork makes, and gives it the original's graph name and labels.
pub(crate) async fn claim_destination(
    archive: &Archive,
    thread: &ThreadId,
    checkpoint: &CheckpointId,
    to: &ThreadId,
) -> Result<ClaimGuard> {
    let original = archive.0.thread(thread).await?;
    let original = original.ok_or_else(|| archive.reader(thread).nothing_in(&Namespace::root()))?;
    let claim = Recorder::claim_new(&archive.0, to).await?;
    claim.0.with_thread_record(|record| {
        (record.graph, record.metadata) = (original.graph, original.metadata);
        record.forked_from = Some((thread.clone(), checkpoint.clone()));
    });
    Ok(claim)
}

/// The status of a thread whose newest checkpoint is an edit.
pub(crate) fn status_before(edit: &CheckpointInfo) -> Status {
    if edit.next.is_empty() && edit.id.namespace.is_root() { Status::Done } else { Status::Paused }
}

pub(super) async fn stored_outline(store: &dyn crate::Checkpointer, digest: &str) -> Result<Outline> {
    let shape = store.shape(digest).await?.ok_or_else(|| {
        let why = format!("the stored graph shape {digest} is missing; restore the database from a copy");
        Error::new(ErrorKind::Damaged, why)
    })?;
    serde_json::from_str(&shape.body).map_err(|error| {
        Error::new(ErrorKind::Damaged, format!("the stored graph shape is damaged: {error}"))
    })
}
