use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

/// A list that clones in constant time and shares its items with its clones.
///
/// Changing a shared list copies a few dozen items at most, so items should be cheap to clone.
///
/// ```
/// let first = graph_core::List::from([1, 2]);
/// let mut second = first.clone();
/// second.push(3);
/// assert_eq!((first.len(), second[2]), (2, 3));
/// ```
#[derive(Clone)]
pub struct List<T: Clone> {
    items: imbl::Vector<T>,
    /// There once an edit by id has needed it.
    index: Option<Index>,
}

/// A list of up to this many items is searched without a table of its ids, which would be larger than the list.
const SHORT: usize = 16;

#[derive(Clone)]
struct Index {
    /// How many ids have each hash, to tell a new id from a known one without reading the list. A short list
    /// has none.
    ids: Option<imbl::HashMap<u64, u32>>,
    line: Arc<Line>,
}

/// How many of the lines that it has branched from a line remembers.
const BRANCHES: usize = 8;

/// What lists share if each of them is a start of the longest.
#[derive(Debug)]
struct Line {
    longest: AtomicUsize,
    /// Newest first, each with the number of items that it has in common with this line.
    branched_from: Vec<(Weak<Line>, usize)>,
}

impl Line {
    fn new(len: usize, branched_from: Vec<(Weak<Self>, usize)>) -> Arc<Self> {
        Arc::new(Self { longest: len.into(), branched_from })
    }
}

/// A list as it once was, without its items. See [`List::added_since`].
#[derive(Clone, Debug, Default)]
pub struct ListMark {
    line: Option<Arc<Line>>,
    len: usize,
}

impl<T: Clone> List<T> {
    /// An empty list.
    pub fn new() -> Self {
        Self { items: imbl::Vector::new(), index: None }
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
    pub fn iter(&self) -> ListIter<'_, T> {
        ListIter(self.items.iter())
    }

    /// Adds an item at the end.
    pub fn push(&mut self, item: T) {
        self.index = None;
        self.items.push_back(item);
    }

    /// A copy of the items.
    pub fn to_vec(&self) -> Vec<T> {
        self.iter().cloned().collect()
    }

    /// Remembers the list as it is now.
    pub fn mark(&self) -> ListMark {
        ListMark { line: self.index.as_ref().map(|index| index.line.clone()), len: self.len() }
    }

    /// The items that were appended since `mark`, so that a total over a growing list can be kept up cheaply.
    ///
    /// `None` if the list has changed in another way, or cannot tell: only the `by_id` reducer keeps track.
    pub fn added_since(&self, mark: &ListMark) -> Option<impl Iterator<Item = &T>> {
        let (own, marked) = (&self.index.as_ref()?.line, mark.line.as_ref()?);
        let is_shared =
            |(line, len): &(Weak<Line>, usize)| line.as_ptr() == Arc::as_ptr(marked) && mark.len <= *len;
        let same_line = Arc::ptr_eq(own, marked) || own.branched_from.iter().any(is_shared);
        (same_line && mark.len <= self.len())
            .then(|| (mark.len..self.len()).filter_map(|place| self.get(place)))
    }

    /// Where the item with `id` stands. `id_of` must be the same on every call.
    pub(crate) fn position_of(&mut self, id: &str, id_of: fn(&T) -> Option<&str>) -> Option<usize> {
        let items = &self.items;
        let index =
            self.index.get_or_insert_with(|| Index { ids: None, line: Line::new(items.len(), Vec::new()) });
        if index.ids.is_none() && items.len() > SHORT {
            index.ids = Some(items.iter().filter_map(id_of).fold(imbl::HashMap::new(), |mut ids, id| {
                *ids.entry(hash(id)).or_default() += 1;
                ids
            }));
        }
        let may_be_there = index.ids.as_ref().is_none_or(|ids| ids.contains_key(&hash(id)));
        // From the back, since edits mostly concern recent items.
        may_be_there.then(|| items.iter().rposition(|item| id_of(item) == Some(id))).flatten()
    }

    /// Adds an item, or puts it in the place of the one with its id. Returns that place if there was one.
    pub(crate) fn put(&mut self, item: T, id_of: fn(&T) -> Option<&str>) -> Option<usize> {
        if let Some(place) = id_of(&item).and_then(|id| self.position_of(id, id_of)) {
            self.items.set(place, item);
            self.start_line();
            return Some(place);
        }
        let (len, id) = (self.len(), id_of(&item).map(hash));
        self.items.push_back(item);
        let index = self.index.as_mut()?;
        if let Some((ids, id)) = index.ids.as_mut().zip(id) {
            *ids.entry(id).or_default() += 1;
        }
        // Only one list can carry a line on; a clone that appends something else starts its own.
        if index.line.longest.compare_exchange(len, len + 1, Relaxed, Relaxed).is_err() {
            let earlier = index.line.branched_from.iter().cloned();
            let from =
                [(Arc::downgrade(&index.line), len)].into_iter().chain(earlier).take(BRANCHES).collect();
            index.line = Line::new(len + 1, from);
        }
        None
    }

    /// Removes the item at a place that `position_of` gave.
    pub(crate) fn remove(&mut self, place: usize, id_of: fn(&T) -> Option<&str>) {
        let removed = self.items.remove(place);
        if let Some((Index { ids: Some(ids), .. }, id)) = self.index.as_mut().zip(id_of(&removed).map(hash))
            && let Some(count @ 2..) = ids.remove(&id)
        {
            ids.insert(id, count - 1);
        }
        self.start_line();
    }

    /// Replaces the items from `first` on with copies that have their ids. Marks still hold.
    pub(crate) fn renew_from<E>(&mut self, first: usize, copy: fn(&T) -> Result<T, E>) -> Result<(), E> {
        for place in first..self.len() {
            let item = copy(&self.items[place])?;
            self.items.set(place, item);
        }
        Ok(())
    }

    /// A copy that shares its items, and lacks the last `count`.
    pub(crate) fn without_last(&self, count: usize) -> Self {
        Self { items: self.items.take(self.len().saturating_sub(count)), index: None }
    }

    fn start_line(&mut self) {
        if let Some(index) = &mut self.index {
            index.line = Line::new(self.items.len(), Vec::new());
        }
    }
}

fn hash(id: &str) -> u64 {
    xxh3_64(id.as_bytes())
}

/// The items of a [`List`], by reference.
pub struct ListIter<'a, T: Clone>(imbl::vector::Iter<'a, T, imbl::shared_ptr::DefaultSharedPtr>);

impl<'a, T: Clone> Iterator for ListIter<'a, T> {
    type Item = &'a T;

    fn next(&mut self) -> Option<&'a T> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T: Clone> DoubleEndedIterator for ListIter<'_, T> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back()
    }
}

impl<T: Clone> ExactSizeIterator for ListIter<'_, T> {}

impl<'a, T: Clone> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = ListIter<'a, T>;

    fn into_iter(self) -> ListIter<'a, T> {
        self.iter()
    }
}

impl<T: Clone> std::ops::Index<usize> for List<T> {
    type Output = T;

    /// Panics if there is no such item, as a slice does.
    fn index(&self, index: usize) -> &T {
        &self.items[index]
    }
}

impl<T: Clone> IntoIterator for List<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.to_vec().into_iter()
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
        Self { items: items.into_iter().collect(), index: None }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn put(list: &mut List<&'static str>, item: &'static str) {
        list.put(item, |item| item.get(..1));
    }

    fn added(list: &List<&'static str>, mark: &ListMark) -> Option<Vec<&'static str>> {
        Some(list.added_since(mark)?.copied().collect())
    }

    #[test]
    fn ids_are_found_as_a_list_grows_and_shrinks() {
        let (mut list, mut plain, mut random) = (List::new(), Vec::new(), fastrand::Rng::with_seed(1));
        for _ in 0..2000 {
            let id = random.usize(..2 * SHORT).to_string();
            let place = plain.iter().position(|known| *known == id);
            assert_eq!(list.put(id.clone(), |item| Some(item)), place);
            match place {
                Some(place) => {
                    list.remove(place, |item| Some(item));
                    plain.remove(place);
                }
                None => plain.push(id),
            }
        }
        assert_eq!(list.to_vec(), plain);
    }

    #[test]
    fn a_mark_holds_only_while_the_list_grows_from_it() {
        let mut list = List::new();
        put(&mut list, "a");
        let (mut sibling, start) = (list.clone(), list.mark());
        put(&mut list, "b");
        assert_eq!(added(&list, &start), Some(vec!["b"]));
        assert_eq!(added(&sibling, &list.mark()), None, "the mark is from a longer list");

        put(&mut sibling, "c");
        assert_eq!(added(&sibling, &list.mark()), None, "equally long, but different");
        assert_eq!(added(&sibling, &start), Some(vec!["c"]), "the mark is from before they parted");
        let changes: [fn(&mut List<&'static str>); 3] =
            [|list| put(list, "a2"), |list| list.remove(1, |item| item.get(..1)), |list| list.push("z")];
        for change in changes {
            let mut changed = list.clone();
            change(&mut changed);
            assert_eq!(added(&changed, &start), None);
        }
    }
}
