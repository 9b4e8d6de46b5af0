//! Finding threads by the words of their messages.
//!
//! A step writes no index. A search first reads the checkpoints that are new since the last one, whoever wrote them.

mod excerpt;
mod mark;
mod messages;
mod query;
mod split;
mod unsaved;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use tokio::sync::Mutex;

pub use self::excerpt::Excerpt;
use self::query::{Group, Query};
use self::unsaved::Unsaved;
use crate::clock::now_ms;
use crate::storage::WordIndex;
use crate::{Archive, CheckpointId, ErrorKind, Result, ThreadId, ThreadRecord};

/// The words of further threads are not kept, but read again for each search.
const MOST_KEPT_BYTES: usize = 128 << 20;
/// Words that no search has needed for this long are dropped. Their thread may be gone.
const KEPT_MS: u64 = 10 * 60 * 1000;

/// Finds threads by the words of their messages, on all branches and in nested graphs. Private channels are left out.
///
/// It keeps the checkpointer's [`WordIndex`] up to date. What it cannot save there it keeps in memory, so use one
/// `MessageSearch` for many searches.
///
/// ```
/// # use graph_core::{Archive, Result, housekeeping::MessageSearch};
/// async fn print_matches(archive: &Archive) -> Result<()> {
///     let search = MessageSearch::new(archive);
///     for found in search.find("zürich budget", archive.search().await?).await? {
///         println!("{}: {:?}", found.record.id, search.excerpt(&found).await?);
///     }
///     Ok(())
/// }
/// ```
pub struct MessageSearch {
    archive: Archive,
    /// Each with when it was last needed. Searches take turns, so that no two read the same thread.
    kept: Mutex<HashMap<ThreadId, (Unsaved, u64)>>,
}

/// A thread that a [`MessageSearch`] found.
pub struct Found {
    /// Its record, as it was given to the search.
    pub record: ThreadRecord,
    checkpoint: Option<CheckpointId>,
    query: Arc<Query>,
}

struct Candidate {
    record: ThreadRecord,
    /// For each group of the query, whether the thread has it; `None` if the query names the thread.
    has: Option<Vec<bool>>,
    /// The best place so far, and its rank.
    best: Option<(usize, CheckpointId)>,
    is_in_index: bool,
}

impl Candidate {
    /// Rank 0 is all the groups in one message, and the groups follow.
    fn add(&mut self, rank: usize, checkpoint: &CheckpointId) {
        if let Some(has) =
            self.has.as_mut().zip(rank.checked_sub(1)).and_then(|(has, group)| has.get_mut(group))
        {
            *has = true;
        }
        if self.best.as_ref().is_none_or(|(best, _)| rank <= *best) {
            self.best = Some((rank, checkpoint.clone()));
        }
    }
}

impl MessageSearch {
    /// It reads nothing yet.
    pub fn new(archive: &Archive) -> Self {
        Self { archive: archive.clone(), kept: Mutex::default() }
    }

    /// Those of `threads` that have every word of `text` in a message, their graph's name or their metadata, or whose
    /// id is `text` or has it as a long part. They keep their order.
    ///
    /// Letter case, accents and punctuation do not count. A word matches the start of a word, and a number only the
    /// whole number. More than 50 words or 1,000 characters fail with [`Refused`](ErrorKind::Refused).
    pub async fn find(&self, text: &str, threads: Vec<ThreadRecord>) -> Result<Vec<Found>> {
        let query = Arc::new(Query::parse(text)?);
        let together = query.together();
        let ranked: Vec<(usize, &Group)> = (0..).zip(&together).chain((1..).zip(&query.groups)).collect();
        let mut candidates = Vec::with_capacity(threads.len());
        let visit = |record: ThreadRecord, unsaved: &Unsaved| {
            let (has, is_in_index) = (query.in_record(&record), !unsaved.replaces);
            let mut candidate = Candidate { record, has, best: None, is_in_index };
            for (rank, group) in &ranked {
                if let Some(passage) = unsaved.passages.iter().find(|passage| group.is_in(&passage.words)) {
                    candidate.add(*rank, &passage.checkpoint);
                }
            }
            candidates.push(candidate);
        };
        self.catch_up(threads, false, visit).await?;

        if let Some(index) = self.archive.0.as_word_index()
            && candidates.iter().any(|candidate| candidate.is_in_index)
        {
            for (rank, group) in &ranked {
                let found: HashMap<ThreadId, CheckpointId> =
                    index.find(&group.terms).await?.into_iter().collect();
                for candidate in &mut candidates {
                    if let Some(checkpoint) =
                        found.get(&candidate.record.id).filter(|_| candidate.is_in_index)
                    {
                        candidate.add(*rank, checkpoint);
                    }
                }
            }
        }
        candidates.retain(|it| it.has.as_ref().is_none_or(|has| !has.is_empty() && !has.contains(&false)));
        let found = |Candidate { record, best, .. }: Candidate| Found {
            record,
            checkpoint: best.map(|(_, checkpoint)| checkpoint),
            query: query.clone(),
        };
        Ok(candidates.into_iter().map(found).collect())
    }

    /// The message that matched best; `None` if only the thread's record matched, or the message is gone.
    pub async fn excerpt(&self, found: &Found) -> Result<Option<Excerpt>> {
        let Some(id) = &found.checkpoint else { return Ok(None) };
        match self.messages_at(&found.record.id, id).await {
            Ok(messages) => Ok(Excerpt::of(id, messages, &found.query)),
            Err(error) => match error.kind() {
                ErrorKind::UnknownThread | ErrorKind::UnknownCheckpoint | ErrorKind::Damaged => Ok(None),
                _ => Err(error),
            },
        }
    }

    async fn messages_at(&self, thread: &ThreadId, id: &CheckpointId) -> Result<Vec<messages::Said>> {
        let entry = self.archive.reader(thread).checkpoint(id).await?;
        let (mut said, _) = messages::in_checkpoint(&id.namespace, &entry)?;
        // A lone channel is the one that matched, and so is not private.
        if said.windows(2).any(|pair| pair[0].channel != pair[1].channel) {
            let private = self.archive.state_window(thread, id, 0..0).await?.state.private;
            said.retain(|said| !private.contains(&said.channel));
        }
        Ok(said)
    }

    /// Brings the index up to date for these threads, as a search does. That spares the work to the searches of
    /// processes that may only read. It does nothing if the checkpointer has no index to write.
    pub async fn update_index(&self, threads: Vec<ThreadRecord>) -> Result<()> {
        if !self.archive.0.as_word_index().is_some_and(WordIndex::is_writable) {
            return Ok(());
        }
        self.catch_up(threads, true, |_, _| ()).await
    }

    async fn catch_up(
        &self,
        threads: Vec<ThreadRecord>,
        must_save: bool,
        mut visit: impl FnMut(ThreadRecord, &Unsaved) + Send,
    ) -> Result<()> {
        let (store, mut kept) = (&*self.archive.0, self.kept.lock().await);
        let mut marks: HashMap<ThreadId, String> = match store.as_word_index() {
            Some(index) => index.marks().await?.into_iter().collect(),
            None => HashMap::new(),
        };
        let mut writable = store.as_word_index().filter(|index| index.is_writable());
        let (now, mut bytes) = (now_ms(), kept.values().map(|(unsaved, _)| unsaved.bytes()).sum::<usize>());
        for record in threads {
            let (saved, known) = (marks.remove(&record.id), kept.remove(&record.id).map(|(known, _)| known));
            bytes -= known.as_ref().map_or(0, Unsaved::bytes);
            let mut unsaved = match known {
                Some(known) if known.saved == saved => known,
                _ => Unsaved::after(saved, &record),
            };
            match unsaved.catch_up(store, &record).await {
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    tracing::warn!(thread = %record.id, %error, "a damaged thread's messages are left out of a search");
                }
                outcome => outcome?,
            }
            if let Some(index) = writable.filter(|_| !unsaved.is_empty())
                && let Err(error) = unsaved.save(store, index, &record).await
            {
                if must_save {
                    return Err(error);
                }
                tracing::warn!(%error, "the index of words cannot be written, so the search goes on in memory");
                writable = None;
            }
            let id = record.id.clone();
            visit(record, &unsaved);
            if !unsaved.is_empty() && bytes + unsaved.bytes() <= MOST_KEPT_BYTES {
                bytes += unsaved.bytes();
                kept.insert(id, (unsaved, now));
            }
        }
        kept.retain(|_, (_, needed)| now.saturating_sub(*needed) < KEPT_MS);
        Ok(())
    }
}

impl fmt::Debug for MessageSearch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MessageSearch").finish_non_exhaustive()
    }
}

impl fmt::Debug for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Found").field("record", &self.record).finish_non_exhaustive()
    }
}
