use std::collections::BTreeSet;

use crate::codec::{Op, reloaded};
use crate::{Data, List, Map, Result, Text};

/// The parts of a channel's value that have been written since it was loaded. Only those can differ from what a load
/// gives, as by a field that serde skips.
#[derive(Debug, Default)]
pub struct TouchedParts {
    is_whole: bool,
    /// No more than this many of a list's last items are new.
    appended: usize,
    first_replaced: Option<usize>,
    keys: BTreeSet<Text>,
}

impl TouchedParts {
    pub(crate) fn note(&mut self, op: &Op) {
        match op {
            Op::Set(_) => self.is_whole = true,
            Op::Append(items) => self.appended += items.len(),
            Op::Replace(place, _) => {
                self.first_replaced = Some(self.first_replaced.map_or(*place, |first| first.min(*place)));
            }
            Op::Delete(place) => {
                self.first_replaced = self.first_replaced.map(|first| first - usize::from(*place < first));
            }
            Op::Put(key, _) => _ = self.keys.insert(key.clone()),
            Op::Remove(key) => _ = self.keys.remove(key),
        }
    }

    pub(super) fn reload_list<T: Data>(&self, list: &mut List<T>) -> Result<()> {
        let first_new = if self.is_whole { 0 } else { list.len().saturating_sub(self.appended) };
        list.renew_from(self.first_replaced.map_or(first_new, |first| first.min(first_new)), reloaded)
    }

    pub(super) fn reload_map<V: Data>(&self, map: &mut Map<V>) -> Result<()> {
        if self.is_whole {
            return reloaded(&*map).map(|loaded| *map = loaded);
        }
        for key in &self.keys {
            if let Some(loaded) = map.get(key).map(reloaded).transpose()? {
                map.insert(key, loaded);
            }
        }
        Ok(())
    }
}
