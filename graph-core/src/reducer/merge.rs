use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::form::{from_json, marked, to_json};
use super::{OpLog, Reducer, TouchedParts, Traits};
use crate::codec::Op;
use crate::{Data, Map, NodeError, NodeResult, Text};

/// A write puts and removes keys of a map, and leaves the others alone.
pub struct Merge<V>(PhantomData<fn() -> V>);

/// One change to a [`Merge`] channel. These are the stored format's, so there will be no others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MapEdit<V> {
    /// Sets a key.
    Put(Text, V),
    /// Removes a key, if it is there.
    Remove(Text),
}

/// A write to a [`Merge`] channel: changes, taken in order. Pairs of key and value convert into it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MapEdits<V>(pub Vec<MapEdit<V>>);

impl<V> MapEdits<V> {
    /// No changes yet.
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Sets a key.
    #[must_use]
    pub fn put(mut self, key: impl Into<Text>, value: V) -> Self {
        self.0.push(MapEdit::Put(key.into(), value));
        self
    }

    /// Removes a key, if it is there.
    #[must_use]
    pub fn remove(mut self, key: impl Into<Text>) -> Self {
        self.0.push(MapEdit::Remove(key.into()));
        self
    }
}

impl<V> Default for MapEdits<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<Text>, V> FromIterator<(K, V)> for MapEdits<V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        entries.into_iter().fold(Self::new(), |edits, (key, value)| edits.put(key, value))
    }
}

impl<V: Data> Reducer for Merge<V> {
    type Value = Map<V>;
    type Write = MapEdits<V>;

    const TRAITS: Traits = Traits::named("merge");

    fn reduce(map: &mut Map<V>, edits: MapEdits<V>) -> NodeResult<()> {
        Self::reduce_logged(map, edits, &mut OpLog::new(None))
    }

    fn combine(earlier: &mut MapEdits<V>, later: MapEdits<V>) -> Option<MapEdits<V>> {
        earlier.0.extend(later.0);
        None
    }

    fn write_to_json(edits: &MapEdits<V>) -> NodeResult<Value> {
        let removal = || if accepts_null::<V>() { json!({ "__remove__": true }) } else { Value::Null };
        let keys = edits.0.iter().map(|edit| match edit {
            MapEdit::Put(key, value) => Ok((key.as_str(), to_json(value)?)),
            MapEdit::Remove(key) => Ok((key.as_str(), removal())),
        });
        keys.collect()
    }

    fn write_from_json(json: Value) -> NodeResult<MapEdits<V>> {
        let Value::Object(keys) = json else { return Err(NodeError::msg("give an object of keys to set")) };
        keys.into_iter().try_fold(MapEdits::new(), |edits, (key, mut json)| {
            let is_marked = marked(&mut json, "__remove__").is_some_and(|mark| *mark == true);
            if is_marked || (json.is_null() && !accepts_null::<V>()) {
                return Ok(edits.remove(key));
            }
            let value = from_json(&json).map_err(|why| NodeError::msg(format!("key `{key}`: {why}")))?;
            Ok(edits.put(key, value))
        })
    }

    fn json_schema() -> Option<Value> {
        Some(json!({ "type": "object" }))
    }

    fn reload(map: &mut Map<V>, touched: &TouchedParts) -> NodeResult<()> {
        Ok(touched.reload_map(map)?)
    }

    fn reduce_logged(map: &mut Map<V>, edits: MapEdits<V>, log: &mut OpLog) -> NodeResult<()> {
        let encode = log.encoder::<V>();
        for edit in edits.0 {
            match edit {
                MapEdit::Put(key, value) => {
                    log.push(|| Ok(Op::Put(key.clone(), encode(&value)?)))?;
                    map.insert(key, value);
                }
                MapEdit::Remove(key) => {
                    if map.remove(&key).is_some() {
                        log.push(|| Ok(Op::Remove(key)))?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn accepts_null<V: Data>() -> bool {
    V::deserialize(Value::Null).is_ok()
}
