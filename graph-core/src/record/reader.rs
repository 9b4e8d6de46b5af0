//! Finding checkpoints, and the entries that their values depend on.

use std::collections::{HashSet, VecDeque};
use std::sync::OnceLock;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesOrdered;
use serde::de::DeserializeOwned;

use super::fold::{Lineage, Rebuilt};
use super::format::{CheckpointSource, Delta, Header, damaged, parse};
use super::journal::StepRecord;
use super::kept::Kept;
use super::progress::Progress;
use super::text_store::whole_entries;
use super::text_versions::{KnownTexts, read_versions};
use super::texts::{self, Reference};
use crate::codec::Change;
use crate::state::Schema;
use crate::storage::{Entry, EntryKind, Scan};
use crate::{
    CheckpointId, CheckpointInfo, Checkpointer, Error, ErrorKind, Namespace, Result, Text, ThreadId,
};

/// Entries are read this many at a time: enough to pay for the trip, and few enough to stay in the cache.
const PAGE: usize = 100;
/// A load decodes one page while the next ones are read, and overlaps more with small ones.
const LOAD_PAGE: usize = 50;
const PAGES_AHEAD: usize = 4;

/// A checkpoint, ready to be read or carried on from.
pub(crate) struct Loaded {
    pub id: CheckpointId,
    pub parent: Option<u64>,
    pub header: Header,
    pub rebuilt: Rebuilt,
    /// Stands in for `rebuilt`, which is then empty.
    pub kept: Option<Box<Kept>>,
    /// Empty unless it was loaded as the newest checkpoint.
    pub progress: Progress,
}

impl Loaded {
    pub(crate) fn info(&self) -> CheckpointInfo {
        CheckpointInfo::new(self.id.clone(), self.parent, &self.header)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    store: &'a dyn Checkpointer,
    thread: &'a ThreadId,
    schema: Option<&'a Schema>,
    texts: Option<&'a OnceLock<KnownTexts>>,
    wants_values: bool,
    skipped: &'a [Text],
}

impl<'a> Reader<'a> {
    pub(crate) fn new(store: &'a dyn Checkpointer, thread: &'a ThreadId) -> Self {
        Self { store, thread, schema: None, texts: None, wants_values: true, skipped: &[] }
    }

    /// For the thread's writer, which can then store a new text as an edit of one that it has read.
    pub(super) fn noting_texts_in(self, texts: &'a OnceLock<KnownTexts>) -> Self {
        Self { texts: Some(texts), ..self }
    }

    /// Leaves the values of what it loads empty, and so reads no earlier checkpoint.
    pub(crate) fn without_values(self) -> Self {
        Self { wants_values: false, ..self }
    }

    /// Leaves these channels out of what it loads.
    pub(crate) fn skipping(self, skipped: &'a [Text]) -> Self {
        Self { skipped, ..self }
    }

    /// Loads more quickly for a graph with these channels, but only that graph can use what it loads.
    pub(crate) fn for_schema(self, schema: &'a Schema) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// The newest checkpoint with the progress of its step, and the first unused entry number.
    pub(crate) async fn head(self, namespace: &Namespace) -> Result<Option<(Loaded, u64)>> {
        despite_pruning(|| self.read_head(namespace)).await
    }

    async fn read_head(self, namespace: &Namespace) -> Result<Option<(Loaded, u64)>> {
        let Some(last) = self.scan(Scan::new(namespace).limit(1)).await?.pop() else { return Ok(None) };
        let end = last.seq;
        if last.kind != EntryKind::Note {
            return Ok(Some((self.load(namespace, last).await?, end + 1)));
        }
        let mut loaded = self.opening(namespace, end).await?;
        // The step may have ended since, and its checkpoint have taken the place of these notes.
        let mut later = self.scan(Scan::new(namespace).range(loaded.id.seq + 1..=u64::MAX)).await?;
        let end = later.first().map_or(end, |newest| newest.seq);
        if let Some(place) = later.iter().position(|entry| entry.kind != EntryKind::Note) {
            loaded = self.load(namespace, later.split_off(place).swap_remove(0)).await?;
        }
        later.iter().rev().try_for_each(|note| loaded.progress.add(&loaded.id, note))?;
        Ok(Some((loaded, end + 1)))
    }

    pub(crate) async fn require_head(self, namespace: &Namespace) -> Result<(Loaded, u64)> {
        self.head(namespace).await?.ok_or_else(|| self.nothing_in(namespace))
    }

    /// The first unused entry number.
    pub(crate) async fn end(self, namespace: &Namespace) -> Result<u64> {
        // Not verified, so that a branch can start from before a damaged entry.
        let last = self.store.entries(self.thread, Scan::new(namespace).limit(1)).await?;
        Ok(last.first().map_or(0, |entry| entry.seq + 1))
    }

    pub(crate) async fn at(self, id: &CheckpointId) -> Result<Loaded> {
        despite_pruning(|| async move { self.load(&id.namespace, self.checkpoint(id).await?).await }).await
    }

    pub(super) async fn header(self, id: &CheckpointId) -> Result<Header> {
        parse(id, &self.checkpoint(id).await?)
    }

    /// The checkpoint before a step, given the entry that opened the step.
    pub(crate) async fn opening(self, namespace: &Namespace, round: u64) -> Result<Loaded> {
        let found = self.scan(Scan::new(namespace).range(0..=round).checkpoints().limit(1)).await?.pop();
        let missing = || damaged(&CheckpointId::new(namespace, round), "its checkpoint is missing");
        self.load(namespace, found.ok_or_else(missing)?).await
    }

    pub(super) async fn progress(self, namespace: &Namespace, round: u64) -> Result<Progress> {
        Ok(self.step(namespace, round).await?.0)
    }

    /// The progress of a step that may lie far back, and its changes if it finished. Its notes end at the next
    /// checkpoint or restart.
    pub(crate) async fn step(
        self,
        namespace: &Namespace,
        round: u64,
    ) -> Result<(Progress, Option<Vec<Change>>)> {
        let (id, mut progress) = (CheckpointId::new(namespace, round), Progress::new(round));
        // Most steps end with the very next entry.
        let (mut first, mut size, end) = (round + 1, 2, self.end(namespace).await?);
        while first < end {
            for entry in self.scan(Scan::new(namespace).range(first..=first + size - 1)).await?.iter().rev() {
                if entry.kind != EntryKind::Note {
                    if parent_of(entry).is_none_or(|parent| parent > round) {
                        return Ok((progress, None));
                    }
                    let StepRecord { changes, journal } = StepRecord::read(&id, entry)?;
                    progress.add_folded(&id, journal)?;
                    let finished = parse::<Header>(&id, entry)?.source == CheckpointSource::Loop;
                    return Ok((progress, finished.then_some(changes)));
                }
                let note: super::Note = parse(&id, entry)?;
                if matches!(note.event, super::NoteEvent::Restart) {
                    return Ok((progress, None));
                }
                progress.add(&id, entry)?;
            }
            (first, size) = (first + size, (size * 4).min(PAGE as u64));
        }
        Ok((progress, None))
    }

    /// The changes that lead from a checkpoint of the root graph to a later one, with their long texts left empty. `None`
    /// if it is no ancestor of that, or if a snapshot lies between them, which may hold more than its changes.
    pub(crate) async fn changes_between(self, first: u64, last: u64) -> Result<Option<Vec<Change>>> {
        let (root, mut wanted, mut changes) = (Namespace::root(), last, Vec::new());
        if first == last {
            return Ok(Some(changes));
        }
        let scan = Scan::new(&root).range(first + 1..=last).checkpoints().without_texts();
        for mut entry in self.store.entries(self.thread, scan).await? {
            if entry.seq != wanted {
                continue;
            }
            verify(&root, &entry)?;
            if entry.lacks_texts() {
                entry = self.with_texts(&root, &entry, Vec::new()).await?;
            }
            let delta: Delta = parse(&CheckpointId::new(&root, entry.seq), &entry)?;
            let Some(parent) = parent_of(&entry).filter(|_| delta.values.is_none()) else { break };
            changes.extend(delta.changes);
            wanted = parent;
        }
        Ok((wanted == first).then_some(changes))
    }

    /// The newest checkpoint, without its values.
    pub(crate) async fn newest(self, namespace: &Namespace) -> Result<Option<CheckpointInfo>> {
        let Some(entry) = self.scan(Scan::new(namespace).checkpoints().limit(1)).await?.pop() else {
            return Ok(None);
        };
        let id = CheckpointId::new(namespace, entry.seq);
        Ok(Some(CheckpointInfo::new(id.clone(), parent_of(&entry), &parse(&id, &entry)?)))
    }

    pub(super) async fn namespaces(self) -> Result<Vec<Namespace>> {
        self.store.namespaces(self.thread).await
    }

    /// Up to `limit` checkpoints numbered below `before`, newest first.
    pub(crate) async fn history(
        self,
        namespace: &Namespace,
        before: u64,
        limit: usize,
    ) -> Result<Vec<CheckpointInfo>> {
        let (mut found, mut before) = (Vec::new(), before);
        while found.len() < limit && before > 0 {
            let size = PAGE.min(limit - found.len());
            let page =
                self.scan(Scan::new(namespace).range(0..=before - 1).checkpoints().limit(size)).await?;
            before = page.last().filter(|_| page.len() == size).map_or(0, |oldest| oldest.seq);
            for entry in &page {
                let id = CheckpointId::new(namespace, entry.seq);
                let header = parse(&id, entry)?;
                found.push(CheckpointInfo::new(id, parent_of(entry), &header));
            }
        }
        if found.is_empty() && self.end(namespace).await? == 0 {
            return Err(self.nothing_in(namespace));
        }
        Ok(found)
    }

    pub(crate) async fn checkpoint(self, id: &CheckpointId) -> Result<Entry> {
        match self.scan(Scan::new(&id.namespace).range(id.seq..=id.seq).checkpoints()).await?.pop() {
            Some(entry) => Ok(entry),
            None if self.end(&Namespace::root()).await? == 0 => Err(self.nothing_in(&Namespace::root())),
            None => Err(Error::new(
                ErrorKind::UnknownCheckpoint,
                format!("thread `{}` has no checkpoint `{id}`; take an id from its history", self.thread),
            )),
        }
    }

    /// Boxed, because a nested graph's values can lead to its parent's.
    fn load<'b>(self, namespace: &'b Namespace, entry: Entry) -> BoxFuture<'b, Result<Loaded>>
    where
        Self: 'b,
    {
        Box::pin(async move {
            let id = CheckpointId::new(namespace, entry.seq);
            let (parent, header): (_, Header) = (parent_of(&entry), parse(&id, &entry)?);
            let progress = Progress::new(id.seq);
            if !self.wants_values {
                return Ok(Loaded { progress, id, parent, header, rebuilt: Rebuilt::default(), kept: None });
            }
            // Items of another state version must stay JSON until they are migrated.
            let schema = self.schema.filter(|schema| schema.migrations.version() == header.version);
            let this = Self { schema, ..self };
            let lineage = this.back_to_snapshot(&id, entry, header.depth).await?;
            let refers_out = !lineage.inherits.is_empty() || lineage.recalls.is_some();
            let enclosing = match namespace.split().filter(|_| refers_out) {
                Some((outer, level)) => Some(this.enclosing(&outer, level.round).await?.rebuilt),
                None => None,
            };
            let rebuilt = lineage.rebuild(enclosing)?;
            Ok(Loaded { progress, id, parent, header, rebuilt, kept: None })
        })
    }

    /// As [`opening`](Self::opening), but never an earlier checkpoint in the place of one that is gone.
    async fn enclosing(self, namespace: &Namespace, round: u64) -> Result<Loaded> {
        let loaded = self.opening(namespace, round).await?;
        if loaded.id.seq != round && self.scan(Scan::new(namespace).range(round..=round)).await?.is_empty() {
            return Err(damaged(&CheckpointId::new(namespace, round), "it is missing"));
        }
        Ok(loaded)
    }

    /// Follows at most `depth` parents, taking each page apart while the next ones are read. A prune can have made
    /// a nearer one a snapshot.
    async fn back_to_snapshot<'b>(
        self,
        id: &'b CheckpointId,
        newest: Entry,
        mut depth: usize,
    ) -> Result<Lineage<'b>>
    where
        'a: 'b,
    {
        let broken = || damaged(id, "a checkpoint before it is missing");
        let (mut lineage, mut wanted) = (Lineage::new(id, self.schema, self.skipped), parent_of(&newest));
        lineage.add_older(&newest)?;
        while !lineage.is_whole {
            // In a straight line they have the numbers just below. Notes and other branches in between make for
            // further rounds.
            let (highest, depth_before) = (wanted.filter(|_| depth > 0).ok_or_else(broken)?, depth);
            let lowest = highest.saturating_sub(depth as u64 - 1);
            let read = |top: u64| {
                let numbers = top.saturating_sub(LOAD_PAGE as u64 - 1).max(lowest)..=top;
                let scan = Scan::new(&id.namespace).range(numbers).checkpoints().without_texts();
                self.store.entries(self.thread, scan)
            };
            let mut tops = (lowest..=highest).rev().step_by(LOAD_PAGE);
            let (mut reading, mut ready) = (FuturesOrdered::new(), VecDeque::<Result<Vec<Entry>>>::new());
            loop {
                for top in tops.by_ref().take(PAGES_AHEAD - reading.len() - ready.len()) {
                    reading.push_back(read(top));
                }
                let page = if ready.is_empty() { reading.next().await } else { ready.pop_front() };
                let Some(page) = page.transpose()? else { break };
                if page.iter().any(Entry::lacks_texts) {
                    // A read that is left waiting could hold the connection that the texts need.
                    while let Some(next) = reading.next().await {
                        ready.push_back(next);
                    }
                }
                let depth_before = depth;
                for mut entry in page {
                    if Some(entry.seq) == wanted && !lineage.is_whole {
                        verify(&id.namespace, &entry)?;
                        if entry.lacks_texts() {
                            let needed = lineage.needed_texts(&entry);
                            entry = Box::pin(self.with_texts(&id.namespace, &entry, needed)).await?;
                        }
                        lineage.add_older(&entry)?;
                        (wanted, depth) = (parent_of(&entry), depth.saturating_sub(1));
                    }
                }
                if depth == depth_before || lineage.is_whole {
                    break;
                }
            }
            if depth == depth_before {
                return Err(broken());
            }
        }
        Ok(lineage)
    }

    /// The entry with these of its long texts, and the others left empty.
    async fn with_texts(self, namespace: &Namespace, entry: &Entry, needed: Vec<Reference>) -> Result<Entry> {
        let names: HashSet<_> = needed.iter().map(|(_, name)| name.clone()).collect();
        let mut found = read_versions(self.store, self.thread, names.clone()).await?;
        if found.len() < names.len() {
            // Between two reads, housekeeping may have stored an edit anew and removed the text that it rested on.
            found = read_versions(self.store, self.thread, names).await?;
        }
        if let Some(known) = self.texts {
            known.get_or_init(KnownTexts::default).learn(found.values());
        }
        let needed: HashSet<_> = needed.into_iter().collect();
        let joined = texts::join(entry, |reference| match needed.contains(reference) {
            true => Some(found.get(&reference.1)?.text.as_str()),
            false => Some(""),
        });
        joined.ok_or_else(|| damaged(&CheckpointId::new(namespace, entry.seq), "its checksum does not match"))
    }

    async fn scan(self, scan: Scan) -> Result<Vec<Entry>> {
        let namespace = scan.namespace.clone();
        let entries = whole_entries(self.store, self.thread, scan.without_texts(), self.texts).await?;
        entries.iter().try_for_each(|entry| verify(&namespace, entry))?;
        Ok(entries)
    }

    pub(crate) fn nothing_in(self, namespace: &Namespace) -> Error {
        let thread = self.thread;
        if namespace.is_root() {
            let why = format!(
                "there is no thread `{thread}`, or it is empty; check the id, or start it with a run"
            );
            return Error::new(ErrorKind::UnknownThread, why);
        }
        let why =
            format!("thread `{thread}` has no nested graph `{namespace}`; take one from its namespaces");
        Error::new(ErrorKind::UnknownCheckpoint, why)
    }
}

/// A load that overlaps a prune finds a parent missing. The next finds a snapshot in its place, or that the
/// checkpoint itself is gone, while real damage stays.
async fn despite_pruning<T, F: Future<Output = Result<T>>>(load: impl Fn() -> F) -> Result<T> {
    let mut retries = 2;
    loop {
        match load().await {
            Err(error) if error.kind() == ErrorKind::Damaged && retries > 0 => retries -= 1,
            loaded => return loaded,
        }
    }
}

/// Verifies an entry, and parses the part of its body that `T` names.
pub(crate) fn read<T: DeserializeOwned>(namespace: &Namespace, entry: &Entry) -> Result<T> {
    verify(namespace, entry)?;
    parse(&CheckpointId::new(namespace, entry.seq), entry)
}

/// One that is not older does not count, so that following parents always ends.
fn parent_of(entry: &Entry) -> Option<u64> {
    let EntryKind::Checkpoint { parent } = entry.kind else { return None };
    parent.filter(|&parent| parent < entry.seq)
}

pub(super) fn verify(namespace: &Namespace, entry: &Entry) -> Result<()> {
    if entry.is_intact() {
        return Ok(());
    }
    Err(damaged(&CheckpointId::new(namespace, entry.seq), "its checksum does not match"))
}
