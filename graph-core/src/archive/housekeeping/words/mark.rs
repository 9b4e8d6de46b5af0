//! How far a thread's messages have been read, and reading on from there.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::super::pages::Pages;
use super::{messages, split};
use crate::archive::threads::stored_outline;
use crate::clock::now_ms;
use crate::storage::{Passage, Scan};
use crate::{CheckpointId, Checkpointer, Namespace, Result, Status, Text, ThreadRecord};

/// Raise this when texts are split or found in another way. Every thread is then read again.
const RULES: u64 = 2;
/// A thread can change twice in one tick of the clock, so a time this recent does not tell that it is unchanged.
const RECENT_MS: u64 = 2000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    /// While this stays the same, checkpoints are only added.
    edition: [u64; 4],
    /// If the thread was at rest: when it was last updated, and its number of runs.
    at_rest: Option<(u64, u64)>,
    /// The number and checksum of the root graph's last checkpoint that was read.
    last: Option<(u64, u32)>,
    /// The next entry number of each graph that is nested in the step after `last`. Earlier ones have ended.
    nested: BTreeMap<String, u64>,
    /// The channels that have been private in each graph that can still grow. Their messages are left out.
    private: BTreeMap<String, BTreeSet<Text>>,
}

fn edition(record: &ThreadRecord) -> [u64; 4] {
    [RULES, record.created_ms, record.salt, record.revision]
}

fn at_rest(record: &ThreadRecord) -> Option<(u64, u64)> {
    (!matches!(record.status, Status::Running | Status::Abandoned))
        .then_some((record.updated_ms, record.runs))
}

/// Without their long texts, of which a page of checkpoints can have gigabytes.
fn checkpoints(namespace: &Namespace) -> Scan {
    Scan::new(namespace).checkpoints().without_texts()
}

impl Mark {
    pub(super) fn start(record: &ThreadRecord) -> Self {
        Self {
            edition: edition(record),
            at_rest: None,
            last: None,
            nested: BTreeMap::new(),
            private: BTreeMap::new(),
        }
    }

    pub(super) fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(super) fn is_of(&self, record: &ThreadRecord) -> bool {
        self.edition == edition(record)
    }

    /// Whether the record alone shows that there is nothing new.
    pub(super) fn is_current(&self, record: &ThreadRecord) -> bool {
        self.is_of(record) && self.at_rest.is_some() && self.at_rest == at_rest(record)
    }

    /// Whether the thread still has all that was read. It may have been deleted, and an older export imported.
    pub(super) async fn holds(&self, store: &dyn Checkpointer, record: &ThreadRecord) -> Result<bool> {
        let Some((seq, checksum)) = self.last.filter(|_| self.is_of(record)) else {
            return Ok(self.is_of(record));
        };
        let found = store.entries(&record.id, checkpoints(&Namespace::root()).range(seq..=seq)).await?;
        Ok(found.first().is_some_and(|entry| entry.checksum == checksum))
    }

    /// The passages that come after this mark, and the mark after them.
    pub(super) async fn read_on(
        &self,
        store: &dyn Checkpointer,
        record: &ThreadRecord,
    ) -> Result<(Vec<Passage>, Self)> {
        let (thread, root) = (&record.id, Namespace::root());
        let mut after = Self::start(record);
        if record.updated_ms.saturating_add(RECENT_MS) < now_ms() && !store.is_claimed(thread).await? {
            after.at_rest = at_rest(record);
        }
        // Read before the nested graphs, so that those of earlier steps have ended by then.
        let Some(newest) = store.entries(thread, checkpoints(&root).limit(1)).await?.pop() else {
            return Ok((Vec::new(), after));
        };
        after.last = Some((newest.seq, newest.checksum));
        let last = self.last.map(|(seq, _)| seq);
        let mut logs = vec![(root, last.map_or(0, |seq| seq.saturating_add(1)), newest.seq, false)];
        for namespace in store.namespaces(thread).await? {
            let round = namespace.levels().next().map(|level| level.round);
            if round.is_some() && round >= last {
                let first = self.nested.get(namespace.as_str()).copied().unwrap_or(0);
                logs.push((namespace, first, u64::MAX, round >= Some(newest.seq)));
            }
        }

        // Snapshots repeat messages, and so do the graphs that share a conversation.
        let (mut passages, mut seen) = (Vec::new(), HashSet::new());
        for (namespace, mut next, end, may_grow) in logs {
            let mut private = self.private.get(namespace.as_str()).cloned().unwrap_or_default();
            let mut shapes = HashSet::new();
            let mut pages = Pages::new(checkpoints(&namespace).range(next..=end));
            while let Some(page) = pages.next(store, thread).await? {
                for mut entry in page {
                    if entry.lacks_texts() {
                        let whole = Scan::new(&namespace).range(entry.seq..=entry.seq);
                        entry = store.entries(thread, whole).await?.pop().unwrap_or(entry);
                    }
                    let (mut said, shape) =
                        messages::in_checkpoint(&namespace, &entry).unwrap_or_else(|error| {
                            tracing::warn!(%thread, %error, "a damaged checkpoint is left out of a search");
                            (Vec::new(), None)
                        });
                    if let Some(digest) = shape.filter(|digest| shapes.insert(digest.clone())) {
                        let channels = stored_outline(store, &digest).await?.channels.into_iter();
                        private.extend(
                            channels.filter(|channel| channel.is_private()).map(|channel| channel.name),
                        );
                    }
                    said.retain(|said| !private.contains(&said.channel));
                    let checkpoint = CheckpointId::new(&namespace, entry.seq);
                    let new = said.iter().filter(|said| seen.insert(xxh3_128(said.text.as_bytes())));
                    let parts = new.flat_map(|said| split::passages(&said.text));
                    passages.extend(parts.map(|words| Passage { checkpoint: checkpoint.clone(), words }));
                    next = entry.seq.saturating_add(1);
                }
                // A checkpointer in memory never yields by itself.
                tokio::task::yield_now().await;
            }
            if may_grow || namespace.is_root() {
                after.private.insert(namespace.as_str().to_owned(), private);
            }
            if may_grow {
                after.nested.insert(namespace.as_str().to_owned(), next);
            }
        }
        Ok((passages, after))
    }
}
