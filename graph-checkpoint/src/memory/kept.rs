//! The versions of items that threads have read.

use std::collections::{BTreeSet, HashMap, HashSet};

use graph_core::ThreadId;
use graph_core::store::Item;

use super::store::Place;

#[derive(Default)]
pub(super) struct Kept {
    /// By version, each with the number of threads that have read it.
    items: HashMap<u64, (Item, usize)>,
    by_place: BTreeSet<(Place, u64)>,
    by_thread: HashMap<ThreadId, HashSet<u64>>,
}

impl Kept {
    pub(super) fn add(&mut self, thread: &ThreadId, place: Place, item: &Item) {
        if self.by_thread.entry(thread.clone()).or_default().insert(item.version) {
            self.items.entry(item.version).or_insert_with(|| (item.clone(), 0)).1 += 1;
            self.by_place.insert((place, item.version));
        }
    }

    pub(super) fn get(&self, version: u64) -> Option<&Item> {
        self.items.get(&version).map(|(item, _)| item)
    }

    pub(super) fn remove_item(&mut self, place: &Place) {
        for (_, version) in self.by_place.extract_if((place.clone(), 0)..=(place.clone(), u64::MAX), |_| true)
        {
            self.items.remove(&version);
        }
    }

    pub(super) fn remove_thread(&mut self, thread: &ThreadId) {
        for version in self.by_thread.remove(thread).unwrap_or_default() {
            self.remove_reader(version);
        }
    }

    /// Takes back those of the thread's reads that `is_needed` turns down.
    pub(super) fn retain(&mut self, thread: &ThreadId, is_needed: impl Fn(&Item) -> bool) {
        let Some(mut versions) = self.by_thread.remove(thread) else { return };
        versions.retain(|version| {
            let stays = self.get(*version).is_some_and(&is_needed);
            if !stays {
                self.remove_reader(*version);
            }
            stays
        });
        self.by_thread.insert(thread.clone(), versions);
    }

    fn remove_reader(&mut self, version: u64) {
        match self.items.remove(&version) {
            Some((item, 1)) => _ = self.by_place.remove(&((item.namespace, item.key), version)),
            Some((item, readers)) => _ = self.items.insert(version, (item, readers - 1)),
            None => {}
        }
    }
}
