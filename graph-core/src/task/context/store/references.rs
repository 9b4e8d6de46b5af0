//! How a journal refers to the items that a read gave.
//!
//! The result is one string with a word for each item: its version, a dot, and a checksum of its place and times,
//! which tells it from another store's item of that version. A search by meaning adds a colon and the score. Any
//! other result is what the read gave, whole.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use xxhash_rust::xxh3::xxh3_64;

use crate::codec::{self, Json};
use crate::record::versions_in;
use crate::store::{Item, Match, seen_by};
use crate::{Context, Result};

/// What a read gives.
pub(super) trait Found: Debug + Serialize + DeserializeOwned + Send + Sync {
    fn items(&self) -> Cow<'_, [Item]>;
    /// `scores` is empty unless the items have them.
    fn from_items(items: Vec<Item>, scores: Vec<f32>) -> Self;

    fn score(&self, _place: usize) -> Option<f32> {
        None
    }
}

impl Found for Option<Item> {
    fn items(&self) -> Cow<'_, [Item]> {
        self.as_slice().into()
    }

    fn from_items(mut items: Vec<Item>, _: Vec<f32>) -> Self {
        items.pop()
    }
}

impl Found for Vec<Item> {
    fn items(&self) -> Cow<'_, [Item]> {
        self.into()
    }

    fn from_items(items: Vec<Item>, _: Vec<f32>) -> Self {
        items
    }
}

impl Found for Vec<Match> {
    fn items(&self) -> Cow<'_, [Item]> {
        self.iter().map(|found| found.item.clone()).collect()
    }

    fn from_items(items: Vec<Item>, scores: Vec<f32>) -> Self {
        items.into_iter().zip(scores).map(|(item, score)| Match::new(item, score)).collect()
    }

    fn score(&self, place: usize) -> Option<f32> {
        self.get(place).map(|found| found.score)
    }
}

/// Namespaces.
impl Found for Vec<Vec<String>> {
    fn items(&self) -> Cow<'_, [Item]> {
        Cow::default()
    }

    fn from_items(_: Vec<Item>, _: Vec<f32>) -> Self {
        Self::new()
    }
}

fn reference(Item { namespace, key, version, created_ms, updated_ms, .. }: &Item) -> String {
    let identity = [&namespace.join("\0")[..], key, &format!("{created_ms} {updated_ms}")].join("\0");
    format!("{version}.{:x}", xxh3_64(identity.as_bytes()) as u32)
}

/// Asks the store to keep the items for the running thread, and says whether it does.
async fn keep(context: &Context, items: &[Item]) -> Result<bool> {
    match &context.task.instance.session.recorder {
        Some(recorder) if !items.is_empty() => context.live_store()?.keep(&recorder.thread, items).await,
        _ => Ok(false),
    }
}

/// The journal's result for `found`. A copy that cannot be stored is left out, and is read anew when it is needed.
pub(super) async fn save(context: &Context, found: &impl Found) -> Result<Option<Json>> {
    let items = found.items();
    if !keep(context, &items).await? {
        return Ok(codec::encode(found).ok());
    }
    let word = |(place, item)| match found.score(place) {
        Some(score) => format!("{}:{score}", reference(item)),
        None => reference(item),
    };
    Ok(to_raw_value(&items.iter().enumerate().map(word).collect::<Vec<_>>().join(" ")).ok())
}

/// Undoes [`save`]. `None` if one of the items is gone.
pub(super) async fn load<T: Found>(context: &Context, saved: &RawValue) -> Result<Option<T>> {
    let Ok(references) = serde_json::from_str::<&str>(saved.get()) else {
        return codec::decode(saved).map(Some);
    };
    let versions = versions_in(saved);
    let words: Vec<_> =
        references.split(' ').map(|word| word.split_once(':').unwrap_or((word, ""))).collect();
    let instance = &context.task.instance;
    let beside_record =
        instance.session.settings.replayer.as_ref().and_then(|replayer| replayer.store.as_store());
    for store in [beside_record, instance.store.as_deref()] {
        let Some(store) = store else { continue };
        let mut kept = store.kept(&versions).await?;
        // The record's store is a whole one, and the references are to items as the thread's owner saw them.
        if let Some(owner) = &instance.session.owner {
            let seen: Vec<_> = kept.iter().filter_map(|item| seen_by(owner, item.clone())).collect();
            kept.extend(seen);
        }
        let mut kept: HashMap<_, _> = kept.into_iter().map(|item| (reference(&item), item)).collect();
        let items: Option<Vec<_>> = words.iter().map(|(word, _)| kept.remove(*word)).collect();
        if let Some(items) = items {
            // The read may have come with a fork, from a thread that can be deleted.
            keep(context, &items).await?;
            let scores = words.iter().filter_map(|(_, score)| score.parse().ok()).collect();
            return Ok(Some(T::from_items(items, scores)));
        }
    }
    Ok(None)
}
