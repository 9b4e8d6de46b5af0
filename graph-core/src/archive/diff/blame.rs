//! Who brought in, and who took out, each item, key and line along one path.
//!
//! Parts are known by their content, since positions shift, and differ between branches.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use serde_json::Value;

use super::path::Link;
use super::{Author, Change, Part, compare};
use crate::codec::{Op, decode};
use crate::record::{Delta, Note, NoteEvent, read};
use crate::storage::{EntryKind, Scan};
use crate::{Archive, CheckpointSource, Result, TaskId, Text};

/// A value that has parts: its channel, and the name of each part on the way to it.
type Holder<'a> = (&'a Text, Vec<String>);

#[derive(Default)]
pub(super) struct Blame {
    hasher: RandomState,
    /// By the hash of a part and of whether it came or went, oldest first.
    marks: HashMap<u64, Vec<Arc<Author>>>,
    last_writers: HashMap<Text, Arc<Author>>,
    /// By the hash of a key or of an item's id: the newest step of each node that made it what it is, oldest first.
    contributors: HashMap<u64, Vec<Arc<Author>>>,
}

impl Blame {
    pub(super) async fn trace(archive: &Archive, path: &[Link]) -> Result<Self> {
        let (mut blame, mut values) = (Self::default(), BTreeMap::new());
        let mut is_stale = true;
        for (parent, link) in path.iter().zip(path.iter().skip(1)) {
            if is_stale {
                values = archive.state_at(&parent.thread, &parent.id).await?.state.values;
            }
            let delta: Delta = read(&link.id.namespace, &link.entry)?;
            // A snapshot can hold more than its changes tell: pruned steps, a new channel, a migration.
            is_stale = delta.values.is_some();
            let round = round(archive, parent, link).await?;
            for change in delta.changes {
                let task =
                    change.task.and_then(|index| Some((index, parent.header.next.get(index as usize)?)));
                let author = Author {
                    thread: link.thread.clone(),
                    checkpoint: link.id.clone(),
                    source: link.header.source,
                    task: task.map(|(index, _)| TaskId::new(&link.id.namespace, round, index)),
                    node: task.map(|(_, task)| task.node.clone()),
                    undone: false,
                };
                let value = values.entry(change.channel.clone()).or_default();
                blame.apply(&change.channel, value, change.op, &Arc::new(author))?;
            }
        }
        Ok(blame)
    }

    /// The newest author, not yet taken, who brought `after` in or else, if there is no `after`, took `before` out.
    pub(super) fn take(
        &mut self,
        channel: &Text,
        at: &Part,
        before: Option<&Value>,
        after: Option<&Value>,
    ) -> Option<Author> {
        let author = match at {
            Part::Whole => self.last_writers.get(channel).cloned(),
            _ => {
                let mark = self.mark(channel, at, after.or(before)?, after.is_some());
                self.marks.get_mut(&mark)?.pop()
            }
        };
        author.as_deref().cloned()
    }

    /// The author of a part inside another, unless several steps brought in or took out its like.
    fn only_author(
        &self,
        holder: &Holder<'_>,
        at: &Part,
        before: Option<&Value>,
        after: Option<&Value>,
    ) -> Option<Author> {
        let authors = self.marks.get(&self.mark(holder, at, after.or(before)?, after.is_some()))?;
        let newest = authors.last()?;
        let is_certain = matches!(at, Part::Key(_)) || authors.first() == Some(newest);
        is_certain.then(|| Author::clone(newest))
    }

    fn mark(&self, holder: &impl Hash, at: &Part, content: &Value, came: bool) -> u64 {
        let key = if let Part::Key(key) = at { Some(key) } else { None };
        // Whoever removes a key removes it whatever it held.
        self.hasher.hash_one((holder, key, came, (came || key.is_none()).then_some(content)))
    }

    fn note(
        &mut self,
        holder: &impl Hash,
        at: &Part,
        before: Option<&Value>,
        after: Option<&Value>,
        author: &Arc<Author>,
    ) {
        // A key that only changes its value has not gone.
        let gone = before.filter(|_| after.is_none() || !matches!(at, Part::Key(_)));
        for (content, came) in [(gone, false), (after, true)] {
            if let Some(content) = content {
                let mark = self.mark(holder, at, content, came);
                self.marks.entry(mark).or_default().push(author.clone());
            }
        }
    }

    /// Counts `author` among those who made a key or an item, and notes what it changed inside.
    fn note_contribution(
        &mut self,
        channel: &Text,
        at: &Part,
        before: Option<&Value>,
        after: Option<&Value>,
        author: &Arc<Author>,
    ) {
        let Some(name) = name_of(at, after.or(before)) else { return };
        let (holder, inside) = ((channel, vec![name]), compare::parts(before, after));
        let contributors = self.contributors.entry(self.hasher.hash_one(&holder)).or_default();
        // Nothing of theirs is left in a value that is replaced as a whole.
        contributors.retain(|earlier| inside.is_some() && earlier.node != author.node);
        contributors.push(author.clone());
        self.note_inside(&holder, &inside.unwrap_or_default(), author);
    }

    fn note_inside(&mut self, holder: &Holder<'_>, changes: &[Change], author: &Arc<Author>) {
        for change in changes {
            self.note(holder, &change.at, change.before.as_ref(), change.after.as_ref(), author);
            if !change.inside.is_empty() {
                self.note_inside(&within(holder, change), &change.inside, author);
            }
        }
    }

    fn contributors_of(&self, holder: &Holder<'_>) -> impl Iterator<Item = Author> {
        let authors = self.contributors.get(&self.hasher.hash_one(holder));
        authors.into_iter().flatten().map(|author| Author::clone(author))
    }

    fn apply(&mut self, channel: &Text, value: &mut Value, op: Op, author: &Arc<Author>) -> Result<()> {
        self.last_writers.insert(channel.clone(), author.clone());
        let mut note = |at: Part, before: Option<&Value>, after: Option<&Value>| {
            if before != after {
                self.note(channel, &at, before, after, author);
                self.note_contribution(channel, &at, before, after, author);
            }
        };
        match (op, value) {
            (Op::Set(json), value) => {
                let new = decode(&json)?;
                for change in compare::values(Some(value), Some(&new)) {
                    note(change.at, change.before.as_ref(), change.after.as_ref());
                }
                *value = new;
            }
            (Op::Append(added), Value::Array(items)) => {
                for json in added {
                    items.push(decode(&json)?);
                    note(Part::Item(items.len() - 1), None, items.last());
                }
            }
            (Op::Replace(index, json), Value::Array(items)) if index < items.len() => {
                let old = std::mem::replace(&mut items[index], decode(&json)?);
                note(Part::Item(index), Some(&old), items.get(index));
            }
            (Op::Delete(index), Value::Array(items)) if index < items.len() => {
                note(Part::Item(index), Some(&items.remove(index)), None);
            }
            (Op::Put(key, json), Value::Object(map)) => {
                let old = map.insert(key.to_string(), decode(&json)?);
                note(Part::Key(key.to_string()), old.as_ref(), map.get(&*key));
            }
            (Op::Remove(key), Value::Object(map)) => {
                note(Part::Key(key.to_string()), map.remove(&*key).as_ref(), None)
            }
            // The channel is new in this step, whose snapshot has its value.
            _ => {}
        }
        Ok(())
    }
}

/// Gives a change that several steps made its earlier authors, and each of its parts the step that made it.
pub(super) fn share_out(channel: &Text, change: &mut Change, done: &Blame, undone: &Blame) {
    let Some(name) = name_of(&change.at, change.after.as_ref()) else { return };
    let holder = (channel, vec![name]);
    // What the first checkpoint's branch did shows only in a part that both checkpoints have.
    let lacking = undone.contributors_of(&holder).filter(|_| !change.inside.is_empty()).map(Author::undone);
    let all = lacking.chain(done.contributors_of(&holder));
    let earlier = all.filter(|author| change.by.as_ref() != Some(author)).collect();
    change.earlier = earlier;
    credit(&holder, &mut change.inside, done, undone);
    if change.earlier.is_empty() && is_all_by(&change.inside, change.by.as_ref()) {
        forget_authors(&mut change.inside);
    }
}

fn credit(holder: &Holder<'_>, changes: &mut [Change], done: &Blame, undone: &Blame) {
    for change in changes {
        let (at, before, after) = (&change.at, change.before.as_ref(), change.after.as_ref());
        let lacking = || undone.only_author(holder, at, after, before).map(Author::undone);
        change.by = done.only_author(holder, at, before, after).or_else(lacking);
        if !change.inside.is_empty() {
            let inner = within(holder, change);
            credit(&inner, &mut change.inside, done, undone);
        }
    }
}

fn is_all_by(changes: &[Change], author: Option<&Author>) -> bool {
    changes.iter().all(|change| {
        (change.by.is_none() || change.by.as_ref() == author) && is_all_by(&change.inside, author)
    })
}

fn forget_authors(changes: &mut [Change]) {
    for change in changes {
        change.by = None;
        forget_authors(&mut change.inside);
    }
}

/// What a part is known by while its content changes: its key, or its id.
fn name_of(at: &Part, content: Option<&Value>) -> Option<String> {
    match at {
        Part::Key(key) => Some(key.clone()),
        Part::Item(_) => content?.get("id").map(Value::to_string),
        Part::Whole | Part::Line(_) => None,
    }
}

fn within<'a>((channel, names): &Holder<'a>, change: &Change) -> Holder<'a> {
    let name = name_of(&change.at, change.after.as_ref()).unwrap_or_default();
    (*channel, names.iter().cloned().chain([name]).collect())
}

/// The entry that opened the step between two checkpoints. A step can start over only after an edit.
async fn round(archive: &Archive, parent: &Link, link: &Link) -> Result<u64> {
    let (namespace, between) = (&link.id.namespace, parent.id.seq + 1..=link.id.seq.saturating_sub(1));
    let follows_edit = matches!(parent.header.source, CheckpointSource::Update | CheckpointSource::Fork);
    if follows_edit && link.header.source == CheckpointSource::Loop {
        for entry in archive.0.entries(&link.thread, Scan::new(namespace).range(between)).await? {
            if entry.kind == EntryKind::Note
                && matches!(read::<Note>(namespace, &entry)?.event, NoteEvent::Restart)
            {
                return Ok(entry.seq);
            }
        }
    }
    Ok(parent.id.seq)
}
