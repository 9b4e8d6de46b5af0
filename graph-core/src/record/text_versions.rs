//! Storing a long text as an edit of an earlier one. `docs/storage.md` describes it; a change to [`Edit`] is a change
//! of format.
//!
//! Edits are joined as the digits of a binary counter carry, so the `n`th version of a text is at most `log n` edits
//! away from a whole one.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::format::unwritable;
use super::text_edit::{Pieces, shared_ends};
use super::texts::{self, EDIT};
use crate::storage::{Entry, EntryKind, Scan};
use crate::{Checkpointer, ErrorKind, Namespace, Result, ThreadId};

const READS_AT_ONCE: usize = 4;
/// A writer holds this many bytes of texts to compare new ones with, and always its newest.
const RECENT_BYTES: usize = 8 << 20;
/// With how many of them a new text is compared in full.
const TRIES: usize = 2;

#[derive(Serialize, Deserialize)]
pub(super) struct Edit {
    pub of: Namespace,
    /// How many single edits were joined in it.
    span: u64,
    pieces: Pieces,
}

/// What a text's own entry has.
pub(super) enum Stored {
    Whole(Arc<String>),
    Edit(Arc<Edit>),
}

impl Stored {
    fn of(entry: Entry) -> Option<Self> {
        match entry.body.strip_prefix(EDIT.0) {
            Some(rest) => serde_json::from_str(rest.strip_suffix(EDIT.1)?).ok().map(Arc::new).map(Self::Edit),
            None => texts::into_text(entry).map(Arc::new).map(Self::Whole),
        }
    }
}

/// A text, and how it is stored.
pub(super) struct Version {
    name: Namespace,
    pub text: Arc<String>,
    /// The size of the whole text that it rests on, and the edits that lead from there to it.
    whole_bytes: usize,
    edits: Vec<Arc<Edit>>,
    /// The text that it was compared with.
    before: Option<Namespace>,
}

/// The texts that a thread is known to have, because its writer has read or saved them.
#[derive(Clone, Default)]
pub(crate) struct KnownTexts(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    names: HashSet<Namespace>,
    /// Those of batches that are not known to have landed.
    sent: HashSet<Namespace>,
    /// Oldest first.
    recent: VecDeque<Arc<Version>>,
}

/// The texts that one batch adds. They become known only once it has landed, since it may fail.
pub(super) struct NewTexts {
    known: KnownTexts,
    pub names: HashSet<Namespace>,
    recent: VecDeque<Arc<Version>>,
    pub entries: Vec<(Namespace, Entry)>,
}

impl KnownTexts {
    /// Takes in texts that were read under the thread's claim. A load meets the newest first.
    pub(super) fn learn<'a>(&self, read: impl Iterator<Item = &'a Arc<Version>>) {
        let known = &mut *self.0.lock();
        for version in read {
            known.names.extend(version.edits.iter().map(|edit| edit.of.clone()));
            known.names.insert(version.name.clone());
            if known.recent.iter().all(|other| other.name != version.name) {
                known.recent.push_front(version.clone());
                trim(&mut known.recent);
            }
        }
    }

    /// For a [`Batch`](crate::storage::Batch), whose module cannot name this type.
    pub(super) fn to_any(&self) -> Arc<dyn Any + Send + Sync> {
        self.0.clone()
    }

    pub(super) fn from_any(any: Arc<dyn Any + Send + Sync>) -> Option<Self> {
        any.downcast().ok().map(Self)
    }

    pub(super) fn begin_batch(&self) -> NewTexts {
        let recent = self.0.lock().recent.clone();
        NewTexts { known: self.clone(), names: HashSet::new(), recent, entries: Vec::new() }
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        let known = self.0.lock();
        known.names.len() * 128 + bytes(&known.recent)
    }
}

impl NewTexts {
    /// An edit rests only on texts that were read or sent before it. A text that is sent again replaces itself when
    /// others may rest on it already, so it is then whole. Thus no text can come to rest on itself.
    pub(super) fn add(&mut self, name: &Namespace, text: &str) -> Result<()> {
        let is_first = {
            let known = &mut *self.known.0.lock();
            if known.names.contains(name) || !self.names.insert(name.clone()) {
                return Ok(());
            }
            known.sent.insert(name.clone())
        };
        let mut likely: Vec<_> = self.recent.iter().rev().filter(|_| is_first).collect();
        likely.sort_by_cached_key(|old| {
            (Reverse(shared_ends(&old.text, text)), old.text.len().abs_diff(text.len()))
        });
        let found = likely.into_iter().take(TRIES).find_map(|old| Some((old.edits_to(text)?, old.clone())));
        let (name, text) = (name.clone(), Arc::new(text.to_owned()));
        let version = match found {
            Some((edits, old)) => {
                // Two versions of each text stay, so that two texts with one origin each keep their own.
                self.recent.retain(|other| Some(&other.name) != old.before.as_ref());
                Version { name, text, whole_bytes: old.whole_bytes, edits, before: Some(old.name.clone()) }
            }
            None => Version { name, whole_bytes: text.len(), text, edits: Vec::new(), before: None },
        };
        self.entries.push((version.name.clone(), version.to_entry()?));
        self.recent.push_back(Arc::new(version));
        trim(&mut self.recent);
        Ok(())
    }

    pub(super) fn landed(self) {
        let known = &mut *self.known.0.lock();
        if !self.names.is_empty() {
            known.sent.retain(|name| !self.names.contains(name));
            known.names.extend(self.names);
            known.recent = self.recent;
        }
    }
}

impl Version {
    /// The edits that lead to `text`, if the last saves half its size, and a read of all is at most twice its size.
    fn edits_to(&self, text: &str) -> Option<Vec<Arc<Edit>>> {
        let mut edit = Edit { of: self.name.clone(), span: 1, pieces: Pieces::between(&self.text, text) };
        let mut edits = self.edits.clone();
        while let Some(last) = edits.pop_if(|last| last.span <= edit.span) {
            let (span, pieces) = (last.span.saturating_add(edit.span), last.pieces.then(&edit.pieces)?);
            edit = Edit { of: last.of.clone(), span, pieces };
        }
        let own = edit.pieces.size();
        let read = self.whole_bytes + own + edits.iter().map(|edit| edit.pieces.size()).sum::<usize>();
        edits.push(Arc::new(edit));
        (own <= text.len() / 2 && read <= 2 * text.len()).then_some(edits)
    }

    fn to_entry(&self) -> Result<Entry> {
        let Some(edit) = self.edits.last() else { return Ok(texts::text_entry(&self.text)) };
        let json = serde_json::to_string(&**edit).map_err(unwritable)?;
        Ok(Entry::new(0, EntryKind::Note, [EDIT.0, &json, EDIT.1].concat()))
    }

    /// `None` if a text that it rests on is missing, or an edit does not fit.
    fn of(name: &Namespace, stored: &HashMap<Namespace, Stored>) -> Option<Self> {
        let (mut edits, mut next) = (Vec::new(), name);
        let whole = loop {
            match stored.get(next).filter(|_| edits.len() < stored.len())? {
                Stored::Whole(text) => break text,
                Stored::Edit(edit) => {
                    edits.push(edit.clone());
                    next = &edit.of;
                }
            }
        };
        edits.reverse();
        let text =
            edits.iter().try_fold(whole.clone(), |text, edit| edit.pieces.apply(&text).map(Arc::new))?;
        Some(Self { name: name.clone(), text, whole_bytes: whole.len(), edits, before: None })
    }
}

/// A text's own entry. `None` if it is missing or damaged.
pub(super) async fn read_stored(
    store: &dyn Checkpointer,
    thread: &ThreadId,
    name: &Namespace,
) -> Result<Option<Stored>> {
    let entry = match store.entries(thread, Scan::new(name)).await {
        Err(error) if error.kind() == ErrorKind::Damaged => return Ok(None),
        found => found?.pop().filter(Entry::is_intact),
    };
    Ok(entry.and_then(Stored::of))
}

/// Those of these texts that can be read.
pub(super) async fn read_versions(
    store: &dyn Checkpointer,
    thread: &ThreadId,
    names: HashSet<Namespace>,
) -> Result<HashMap<Namespace, Arc<Version>>> {
    let (mut stored, mut asked) = (HashMap::new(), names.clone());
    let mut unread: Vec<_> = names.iter().cloned().collect();
    while !unread.is_empty() {
        let read = |name: Namespace| async move { (read_stored(store, thread, &name).await, name) };
        let mut reads = stream::iter(std::mem::take(&mut unread)).map(read).buffer_unordered(READS_AT_ONCE);
        while let Some((found, name)) = reads.next().await {
            let Some(found) = found? else { continue };
            if let Stored::Edit(edit) = &found
                && asked.insert(edit.of.clone())
            {
                unread.push(edit.of.clone());
            }
            stored.insert(name, found);
        }
    }
    Ok(names.iter().filter_map(|name| Some((name.clone(), Arc::new(Version::of(name, &stored)?)))).collect())
}

fn bytes(versions: &VecDeque<Arc<Version>>) -> usize {
    versions.iter().map(|version| version.text.len()).sum()
}

fn trim(recent: &mut VecDeque<Arc<Version>>) {
    while recent.len() > 1 && bytes(recent) > RECENT_BYTES {
        recent.pop_front();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commits_that_overlap_lose_no_text() {
        let known = KnownTexts::default();
        let texts = ["x", "y"].map(|end| {
            let (text, mut name) = ("a".repeat(texts::LONG) + end, None);
            texts::split(&texts::text_entry(&text), |found, _| name = Some(found.clone()));
            (name.unwrap(), text)
        });
        let send = |places: &[usize]| {
            let mut batch = known.begin_batch();
            places.iter().for_each(|&place| batch.add(&texts[place].0, &texts[place].1).unwrap());
            batch
        };
        let mut stored = HashMap::new();
        let mut land = |mut batch: NewTexts| {
            stored.extend(batch.entries.drain(..).map(|(name, entry)| (name, Stored::of(entry).unwrap())));
            batch.landed();
        };
        let (first, second) = (send(&[0]), send(&[1, 0]));
        land(first);
        let third = send(&[1]);
        land(second);
        land(third);
        for (name, text) in &texts {
            assert!(Version::of(name, &stored).is_some_and(|version| *version.text == *text));
        }
    }
}
