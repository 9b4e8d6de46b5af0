//! Storing each long text once in a thread, whichever entries have it.
//!
//! The engine reaches every checkpointer through a [`TextStore`], so the rest of it sees only whole entries.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;

use super::text_versions::{KnownTexts, NewTexts, Stored, read_stored, read_versions};
use super::texts;
use crate::storage::{
    Batch, Claim, Damage, Entry, Listed, Metadata, Scan, Shape, WaitStore, WordIndex, async_trait,
};
use crate::{Checkpointer, Namespace, Result, RunRecord, Store, ThreadId, ThreadRecord};

const PAGE: usize = 200;

/// A checkpointer that takes the long texts out of the entries that it saves, and puts them back as it reads.
#[derive(Clone)]
pub(crate) struct TextStore(Arc<dyn Checkpointer>);

impl TextStore {
    pub(crate) fn around(checkpointer: impl Checkpointer) -> Arc<dyn Checkpointer> {
        Arc::new(Self(Arc::new(checkpointer)))
    }

    /// Has `batch` remove the texts that no entry needs once it is saved. A text that stays and is an edit of one of
    /// those is stored anew, so that nothing of them is left. If it cannot be read, all stay.
    async fn free_texts(&self, thread: &ThreadId, batch: &mut Batch, new: &mut NewTexts) -> Result<()> {
        let (all, graphs): (Vec<_>, Vec<_>) =
            self.0.namespaces(thread).await?.into_iter().partition(texts::is_text_namespace);
        let unused = self.unused_after(thread, batch, all.iter().cloned().collect(), graphs).await?;
        for name in all {
            if unused.is_empty() || unused.contains(&name) || new.names.contains(&name) {
                continue;
            }
            let Some(stored) = read_stored(&*self.0, thread, &name).await? else { return Ok(()) };
            if matches!(stored, Stored::Edit(edit) if unused.contains(&edit.of)) {
                let read = read_versions(&*self.0, thread, HashSet::from([name.clone()])).await?;
                let Some(version) = read.get(&name) else { return Ok(()) };
                new.add(&name, &version.text)?;
            }
        }
        batch.removed.extend(unused.into_iter().map(|name| (name, 0..=0)));
        Ok(())
    }

    /// The texts that no entry needs once `batch` is saved. A damaged entry might need any.
    async fn unused_after(
        &self,
        thread: &ThreadId,
        batch: &Batch,
        mut unused: HashSet<Namespace>,
        graphs: Vec<Namespace>,
    ) -> Result<HashSet<Namespace>> {
        for needed in batch.entries.iter().flat_map(|(_, entry)| texts::needed_by(entry)) {
            unused.remove(&needed);
        }
        for graph in graphs {
            let mut top = Some(u64::MAX);
            while let Some(highest) = top.filter(|_| !unused.is_empty()) {
                let page = self.0.entries(thread, Scan::new(&graph).range(0..=highest).limit(PAGE)).await?;
                top = page
                    .last()
                    .filter(|_| page.len() == PAGE)
                    .and_then(|last| last.seq.min(highest).checked_sub(1));
                let stays = |entry: &&Entry| {
                    !batch.removed.iter().any(|(of, cut)| *of == graph && cut.contains(&entry.seq))
                };
                for entry in
                    page.iter().filter(|entry| entry.lacks_texts() || !entry.is_intact()).filter(stays)
                {
                    if !entry.is_intact() {
                        unused.clear();
                    }
                    for needed in texts::needed_by(entry) {
                        unused.remove(&needed);
                    }
                }
            }
        }
        Ok(unused)
    }
}

struct TextClaim {
    claim: Box<dyn Claim>,
    store: TextStore,
    thread: ThreadId,
    known: OnceLock<KnownTexts>,
}

impl TextClaim {
    async fn commit_with_texts(&self, mut batch: Batch) -> Result<()> {
        // Asking what the thread has would let a later commit overtake this one. So a text replaces itself.
        let given = batch.known_texts.take();
        let known = self.known.get_or_init(|| given.and_then(KnownTexts::from_any).unwrap_or_default());
        // A text that is known may be one that this batch frees, so nothing may rest on it.
        let mut new =
            if batch.frees_texts { KnownTexts::default().begin_batch() } else { known.begin_batch() };
        for (_, entry) in &mut batch.entries {
            let mut failure = None;
            let stored =
                texts::split(entry, |name, text| failure = failure.take().or(new.add(name, text).err()));
            failure.map_or(Ok(()), Err)?;
            if let Some(stored) = stored {
                *entry = stored;
            }
        }
        if batch.frees_texts {
            self.store.free_texts(&self.thread, &mut batch, &mut new).await?;
        }
        batch.removed.extend(new.entries.iter().map(|(name, _)| (name.clone(), 0..=0)));
        batch.entries.append(&mut new.entries);
        self.claim.commit(batch).await?;
        new.landed();
        Ok(())
    }
}

/// Reads entries, and puts their texts back. One whose texts cannot be read fails its checksum.
///
/// `known` learns of those texts, so give it only while holding the thread's claim.
pub(super) async fn whole_entries(
    store: &dyn Checkpointer,
    thread: &ThreadId,
    scan: Scan,
    known: Option<&OnceLock<KnownTexts>>,
) -> Result<Vec<Entry>> {
    let mut entries = store.entries(thread, scan.clone()).await?;
    if entries.iter().any(Entry::lacks_texts) && !Box::pin(join(store, thread, &mut entries, known)).await? {
        // Housekeeping may have removed an entry, with its text, between the two reads.
        entries = store.entries(thread, scan).await?;
        Box::pin(join(store, thread, &mut entries, known)).await?;
    }
    Ok(entries)
}

/// Makes the entries whole, and says whether it could.
async fn join(
    store: &dyn Checkpointer,
    thread: &ThreadId,
    entries: &mut [Entry],
    known: Option<&OnceLock<KnownTexts>>,
) -> Result<bool> {
    let needed: HashSet<_> = entries.iter().flat_map(texts::needed_by).collect();
    let found = read_versions(store, thread, needed).await?;
    if let Some(known) = known {
        known.get_or_init(KnownTexts::default).learn(found.values());
    }
    let mut are_whole = true;
    for entry in entries.iter_mut().filter(|entry| entry.lacks_texts()) {
        let whole = texts::join(entry, |(_, name)| Some(found.get(name)?.text.as_str()));
        match whole {
            Some(whole) => *entry = whole,
            None => (entry.checksum, are_whole) = (entry.checksum ^ u32::from(entry.is_intact()), false),
        }
    }
    Ok(are_whole)
}

impl Claim for TextClaim {
    // Without `async_trait`, so that the usual step gets the checkpointer's own future.
    fn commit<'a: 'f, 'f>(&'a self, batch: Batch) -> BoxFuture<'f, Result<()>>
    where
        Self: 'f,
    {
        if batch.frees_texts || batch.entries.iter().any(|(_, entry)| texts::may_split(entry)) {
            return Box::pin(self.commit_with_texts(batch));
        }
        self.claim.commit(batch)
    }
}

#[async_trait]
impl Checkpointer for TextStore {
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>> {
        let claim = self.0.claim(thread, take_over).await?;
        Ok(Box::new(TextClaim { claim, store: self.clone(), thread: thread.clone(), known: OnceLock::new() }))
    }

    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>> {
        let mut namespaces = self.0.namespaces(thread).await?;
        namespaces.retain(|namespace| !texts::is_text_namespace(namespace));
        Ok(namespaces)
    }

    async fn entries(&self, thread: &ThreadId, mut scan: Scan) -> Result<Vec<Entry>> {
        if std::mem::take(&mut scan.without_texts) {
            return self.0.entries(thread, scan).await;
        }
        whole_entries(&*self.0, thread, scan, None).await
    }

    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        self.0.is_claimed(thread).await
    }

    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>> {
        self.0.thread(thread).await
    }

    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        self.0.threads(after, limit).await
    }

    async fn sound_threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Listed> {
        self.0.sound_threads(after, limit).await
    }

    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>> {
        self.0.runs(thread).await
    }

    async fn runs_from(&self, thread: &ThreadId, first: u64) -> Result<Vec<RunRecord>> {
        self.0.runs_from(thread, first).await
    }

    async fn shape(&self, digest: &str) -> Result<Option<Shape>> {
        self.0.shape(digest).await
    }

    async fn merge_metadata(&self, thread: &ThreadId, metadata: Metadata) -> Result<Option<ThreadRecord>> {
        self.0.merge_metadata(thread, metadata).await
    }

    async fn create(&self, record: &ThreadRecord) -> Result<bool> {
        self.0.create(record).await
    }

    async fn compact(&self) -> Result<u64> {
        self.0.compact().await
    }

    async fn verify(&self) -> Result<Vec<Damage>> {
        self.0.verify().await
    }

    fn as_store(&self) -> Option<&dyn Store> {
        self.0.as_store()
    }

    fn as_wait_store(&self) -> Option<&dyn WaitStore> {
        self.0.as_wait_store()
    }

    fn as_word_index(&self) -> Option<&dyn WordIndex> {
        self.0.as_word_index()
    }
}
