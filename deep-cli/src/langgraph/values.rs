//! The channels of one checkpoint, in their stored form.
//!
//! LangGraph stores a list whole each time that it changes, so consecutive checkpoints share their items here, and
//! only a new item is converted.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use deep_models::{Message, Role};
use graph_core::housekeeping::foreign::{self, Edit};
use graph_core::{Result, Text};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use xxhash_rust::xxh3::xxh3_128;

use super::report::damaged;

/// A whole value, an item of a list, or a map's value.
pub(super) struct Part {
    pub json: Box<RawValue>,
    digest: u128,
    /// The digest of what it was converted from, if the same will always convert to this.
    pub source: Option<u128>,
    /// A message's id, and whether it is a reply of the model.
    message: Option<(Box<str>, bool)>,
}

impl Part {
    pub(super) fn new(value: &impl Serialize, source: Option<u128>) -> Result<Arc<Self>> {
        Self::plain(value, source).map(Arc::new)
    }

    pub(super) fn of_message(message: &Message, source: Option<u128>) -> Result<Arc<Self>> {
        let about = (message.id().unwrap_or_default().into(), message.role() == Role::Assistant);
        Ok(Arc::new(Self { message: Some(about), ..Self::plain(message, source)? }))
    }

    pub(super) fn id(&self) -> Option<&str> {
        self.message.as_ref().map(|(id, _)| &**id)
    }

    fn plain(value: &impl Serialize, source: Option<u128>) -> Result<Self> {
        let json = raw(value)?;
        Ok(Self { digest: xxh3_128(json.get().as_bytes()), json, source, message: None })
    }
}

pub(super) fn raw(value: &impl Serialize) -> Result<Box<RawValue>> {
    to_raw_value(value).map_err(damaged)
}

/// What a channel holds, as far as that changes how it is converted and shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Plain,
    Messages,
    Files,
    Todos,
}

#[derive(Clone)]
pub(super) enum Content {
    Whole(Arc<Part>),
    List(Vec<Arc<Part>>),
    Map(BTreeMap<String, Arc<Part>>),
}

#[derive(Clone)]
pub(super) struct Held {
    /// The channel's name here.
    pub name: Text,
    pub form: Form,
    pub content: Content,
}

/// By the channels' names in LangGraph.
#[derive(Clone, Default)]
pub(super) struct Values {
    pub held: BTreeMap<String, Arc<Held>>,
    /// The channels for which LangGraph stores the writes, and only now and then the value.
    pub deltas: BTreeSet<String>,
}

impl Content {
    pub(super) fn to_json(&self) -> Result<Box<RawValue>> {
        match self {
            Self::Whole(part) => Ok(part.json.clone()),
            Self::List(parts) => raw(&parts.iter().map(|part| &*part.json).collect::<Vec<_>>()),
            Self::Map(parts) => {
                raw(&parts.iter().map(|(key, part)| (key, &*part.json)).collect::<BTreeMap<_, _>>())
            }
        }
    }

    /// Its parts, by what they were converted from.
    pub(super) fn by_source(&self) -> HashMap<u128, Arc<Part>> {
        self.parts().filter_map(|part| Some((part.source?, part.clone()))).collect()
    }

    fn parts(&self) -> Box<dyn Iterator<Item = &Arc<Part>> + '_> {
        match self {
            Self::Whole(part) => Box::new(std::iter::once(part)),
            Self::List(parts) => Box::new(parts.iter()),
            Self::Map(parts) => Box::new(parts.values()),
        }
    }

    fn edits_since(&self, before: Option<&Self>) -> Result<Vec<Edit>> {
        let edits = match (before, self) {
            (Some(Self::Whole(old)), Self::Whole(new)) if old.digest == new.digest => Some(Vec::new()),
            (Some(Self::List(old)), Self::List(new)) => list_edits(old, new),
            (Some(Self::Map(old)), Self::Map(new)) => {
                let gone =
                    old.keys().filter(|key| !new.contains_key(*key)).map(|key| Edit::Remove(key.into()));
                let put = new
                    .iter()
                    .filter(|(key, part)| old.get(*key).is_none_or(|old| old.digest != part.digest));
                Some(gone.chain(put.map(|(key, part)| Edit::Put(key.into(), part.json.clone()))).collect())
            }
            _ => None,
        };
        edits.map_or_else(|| Ok(vec![Edit::Set(self.to_json()?)]), Ok)
    }
}

/// `None` if the lists have nothing in common.
fn list_edits(old: &[Arc<Part>], new: &[Arc<Part>]) -> Option<Vec<Edit>> {
    let same = old.iter().zip(new).take_while(|(old, new)| old.digest == new.digest).count();
    let (mut edits, mut place, mut kept) = (Vec::new(), same, same);
    if same < old.len() {
        let [in_old, in_new] =
            [old, new].map(|parts| parts[same..].iter().map(|part| part.digest).collect::<HashSet<_>>());
        for part in &old[same..] {
            match new.get(place) {
                Some(wanted) if wanted.digest == part.digest => (place, kept) = (place + 1, kept + 1),
                Some(wanted) if !in_old.contains(&wanted.digest) && !in_new.contains(&part.digest) => {
                    edits.push(Edit::Replace(place, wanted.json.clone()));
                    place += 1;
                }
                _ => edits.push(Edit::Delete(place)),
            }
        }
    }
    if place < new.len() {
        edits.push(Edit::Append(new[place..].iter().map(|part| part.json.clone()).collect()));
    }
    (kept > 0 || old.is_empty()).then_some(edits)
}

impl Values {
    /// The edits of each channel that has changed.
    pub(super) fn edits_since(&self, before: Option<&Self>) -> Result<Vec<(&str, &Held, Vec<Edit>)>> {
        let mut changed = Vec::new();
        for (name, held) in &self.held {
            let old = before.and_then(|before| before.held.get(name));
            if !old.is_some_and(|old| Arc::ptr_eq(old, held)) {
                changed.push((
                    name.as_str(),
                    &**held,
                    held.content.edits_since(old.map(|old| &old.content))?,
                ));
            }
        }
        changed.retain(|(.., edits)| !edits.is_empty());
        Ok(changed)
    }

    /// The model's newest message.
    pub(super) fn last_reply(&self) -> Option<Message> {
        self.last_turn()?.next()
    }

    /// The model's newest message, and those after it.
    pub(super) fn last_turn(&self) -> Option<impl Iterator<Item = Message>> {
        let Content::List(parts) = &self.held.get("messages")?.content else { return None };
        let place = parts.iter().rposition(|part| matches!(part.message, Some((_, true))))?;
        Some(parts[place..].iter().map_while(|part| serde_json::from_str(part.json.get()).ok()))
    }
}

impl foreign::Values for Values {
    fn channels(&self) -> Vec<(Text, Option<&'static str>)> {
        let kind = |form: Form| match form {
            Form::Plain => None,
            Form::Messages => Some("messages/1"),
            Form::Files => Some("files/1"),
            Form::Todos => Some("todos/1"),
        };
        let mut channels: Vec<_> =
            self.held.values().map(|held| (held.name.clone(), kind(held.form))).collect();
        channels.sort();
        channels
    }

    fn size(&self) -> usize {
        self.held.values().flat_map(|held| held.content.parts()).map(|part| part.json.get().len() + 1).sum()
    }

    fn to_json(&self) -> Result<BTreeMap<Text, Box<RawValue>>> {
        self.held.values().map(|held| Ok((held.name.clone(), held.content.to_json()?))).collect()
    }
}
