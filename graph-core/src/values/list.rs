use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

/// A list that clones in constant time and shares its items with its clones.
///
/// Changing a shared list copies a few dozen items at most, so items should be cheap to clone.
#[derive(Clone)]
pub struct List<T: Clone> {
    items: imbl::Vector<T>,
    /// Hashes of the ids of the items, once an edit by id has needed them: it tells a new id from a known
    /// one without reading the list. It may hold stale hashes but never lacks one.
    ids: Option<imbl::HashSet<u64>>,
}

impl<T: Clone> List<T> {
    /// An empty list.
    pub fn new() -> Self {
        Self { items: imbl::Vector::new(), ids: None }
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The item at `index`.
    pub fn get(&self, index: usize) -> Option<&T> {
        self.items.get(index)
    }

    /// The first item.
    pub fn first(&self) -> Option<&T> {
        self.items.front()
    }

    /// The last item.
    pub fn last(&self) -> Option<&T> {
        self.items.back()
    }

    /// The items in order.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self.items.iter())
    }

    /// Adds an item at the end.
    pub fn push(&mut self, item: T) {
        self.ids = None;
        self.items.push_back(item);
    }

    /// A copy of the items.
    pub fn to_vec(&self) -> Vec<T> {
        self.iter().cloned().collect()
    }

    /// Where the item with `id` stands. `id_of` must be the same on every call.
    pub(crate) fn position_of(&mut self, id: &str, id_of: fn(&T) -> Option<&str>) -> Option<usize> {
        let items = &self.items;
        let known = self.ids.get_or_insert_with(|| items.iter().filter_map(id_of).map(hash).collect());
        // From the back, since edits mostly concern recent items.
        known.contains(&hash(id)).then(|| items.iter().rposition(|item| id_of(item) == Some(id))).flatten()
    }

    /// Adds an item, or puts it in the place of the one with its id. Returns that place if there was one.
    pub(crate) fn put(&mut self, item: T, id_of: fn(&T) -> Option<&str>) -> Option<usize> {
        if let Some(id) = id_of(&item) {
            if let Some(index) = self.position_of(id, id_of) {
                self.items.set(index, item);
                return Some(index);
            }
            self.ids.as_mut().map(|known| known.insert(hash(id)));
        }
        self.items.push_back(item);
        None
    }

    /// Removes the item at a place that `position_of` gave.
    pub(crate) fn remove(&mut self, index: usize) {
        self.items.remove(index);
    }
}

fn hash(id: &str) -> u64 {
    xxh3_64(id.as_bytes())
}

/// The items of a [`List`], by reference.
pub struct Iter<'a, T: Clone>(imbl::vector::Iter<'a, T, imbl::shared_ptr::DefaultSharedPtr>);

impl<'a, T: Clone> Iterator for Iter<'a, T> {
    type Item = &'a T;

    fn next(&mut self) -> Option<&'a T> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T: Clone> DoubleEndedIterator for Iter<'_, T> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back()
    }
}

impl<T: Clone> ExactSizeIterator for Iter<'_, T> {}

impl<'a, T: Clone> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T: Clone> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Clone> Extend<T> for List<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

impl<T: Clone> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self { items: items.into_iter().collect(), ids: None }
    }
}

impl<T: Clone> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Clone, const N: usize> From<[T; N]> for List<T> {
    fn from(items: [T; N]) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Clone + PartialEq> PartialEq for List<T> {
    fn eq(&self, other: &Self) -> bool {
        self.items == other.items
    }
}

impl<T: Clone + Eq> Eq for List<T> {}

impl<T: Clone + PartialEq<U>, U, const N: usize> PartialEq<[U; N]> for List<T> {
    fn eq(&self, other: &[U; N]) -> bool {
        self.iter().eq(other)
    }
}

impl<T: Clone + fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

impl<T: Clone + Serialize> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

impl<'de, T: Clone + Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}
