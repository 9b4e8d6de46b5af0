use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Text;

/// A map from text to `V`, sorted by key, that clones in constant time and shares its values with its clones.
///
/// ```
/// let mut stock = graph_core::Map::from([("tea", 2)]);
/// stock.extend([("coffee", 1)]);
/// assert_eq!(stock["tea"], 2);
/// assert_eq!((&stock).into_iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>(), ["coffee", "tea"]);
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Map<V: Clone>(imbl::OrdMap<Text, V>);

impl<V: Clone> Map<V> {
    /// An empty map.
    pub fn new() -> Self {
        Self(imbl::OrdMap::new())
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value at `key`.
    pub fn get(&self, key: &str) -> Option<&V> {
        self.0.get(key)
    }

    /// Whether `key` has a value.
    pub fn contains_key(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The entries, by key.
    pub fn iter(&self) -> MapIter<'_, V> {
        MapIter(self.0.iter())
    }

    /// The entries whose key starts with `prefix`, without reading the others.
    pub fn with_prefix<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a Text, &'a V)> {
        self.0.range::<_, Text>(Text::from(prefix)..).take_while(move |(key, _)| key.starts_with(prefix))
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Text> {
        self.0.keys()
    }

    /// The values, by key.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> {
        self.0.values()
    }

    /// Sets a value, and returns the one that it replaces.
    pub fn insert(&mut self, key: impl Into<Text>, value: V) -> Option<V> {
        self.0.insert(key.into(), value)
    }

    /// Removes a value and returns it.
    pub fn remove(&mut self, key: &str) -> Option<V> {
        self.0.remove(key)
    }
}

/// The entries of a [`Map`], by reference and in order of key.
pub struct MapIter<'a, V>(imbl::ordmap::Iter<'a, Text, V, imbl::shared_ptr::DefaultSharedPtr>);

impl<'a, V> Iterator for MapIter<'a, V> {
    type Item = (&'a Text, &'a V);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<V> DoubleEndedIterator for MapIter<'_, V> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back()
    }
}

impl<'a, V: Clone> IntoIterator for &'a Map<V> {
    type Item = (&'a Text, &'a V);
    type IntoIter = MapIter<'a, V>;

    fn into_iter(self) -> MapIter<'a, V> {
        self.iter()
    }
}

impl<V: Clone> std::ops::Index<&str> for Map<V> {
    type Output = V;

    /// Panics if there is no such key, as the standard maps do.
    fn index(&self, key: &str) -> &V {
        &self.0[key]
    }
}

impl<K: Into<Text>, V: Clone> Extend<(K, V)> for Map<V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| drop(self.insert(key, value)));
    }
}

impl<V: Clone> Default for Map<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<Text>, V: Clone> FromIterator<(K, V)> for Map<V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

impl<K: Into<Text>, V: Clone, const N: usize> From<[(K, V); N]> for Map<V> {
    fn from(entries: [(K, V); N]) -> Self {
        entries.into_iter().collect()
    }
}

impl<V: Clone + fmt::Debug> fmt::Debug for Map<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<V: Clone + Serialize> Serialize for Map<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, V: Clone + Deserialize<'de>> Deserialize<'de> for Map<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<Text, V>::deserialize(deserializer).map(Self::from_iter)
    }
}
