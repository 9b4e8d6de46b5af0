//! Rebuilding values from a snapshot and the changes after it, without decoding any.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::format::{Change, Delta, Op, StoredWrite, damaged, parse};
use super::reader::Lineage;
use crate::codec::{self, Json};
use crate::{Error, ErrorKind, Result, Text};

/// A channel's value, as slices of the entries that hold its parts.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum StoredValue<'a> {
    Whole(&'a RawValue),
    List(Vec<&'a RawValue>),
    Map(BTreeMap<Text, &'a RawValue>),
}

impl<'a> StoredValue<'a> {
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        match self {
            Self::Whole(json) => return codec::decode(json),
            Self::List(items) => T::deserialize(SeqDeserializer::new(items.iter().copied())),
            Self::Map(map) => {
                T::deserialize(MapDeserializer::new(map.iter().map(|(key, json)| (&**key, *json))))
            }
        }
        .map_err(codec::misfit::<T>)
    }

    pub(crate) fn to_json(&self) -> Result<Json> {
        serde_json::value::to_raw_value(self)
            .map_err(|error| Error::new(ErrorKind::Encode, error.to_string()))
    }

    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Whole(json) => json.get().len(),
            Self::List(items) => items.iter().map(|item| item.get().len()).sum(),
            Self::Map(map) => map.iter().map(|(key, json)| key.len() + json.get().len()).sum(),
        }
    }

    /// `None` if the op does not fit the value.
    fn apply(&mut self, op: Op<&'a RawValue>) -> Option<()> {
        match op {
            Op::Set(json) => *self = Self::Whole(json),
            Op::Append(items) => self.list()?.extend(items),
            Op::Replace(index, item) => *self.list()?.get_mut(index)? = item,
            Op::Delete(index) => drop(self.list().filter(|items| index < items.len())?.remove(index)),
            Op::Put(key, json) => drop(self.map()?.insert(key, json)),
            Op::Remove(key) => drop(self.map()?.remove(&key)),
        }
        Some(())
    }

    fn list(&mut self) -> Option<&mut Vec<&'a RawValue>> {
        if let Self::Whole(json) = *self {
            *self = Self::List(Deserialize::deserialize(json).ok()?);
        }
        if let Self::List(items) = self { Some(items) } else { None }
    }

    fn map(&mut self) -> Option<&mut BTreeMap<Text, &'a RawValue>> {
        if let Self::Whole(json) = *self {
            *self = Self::Map(Deserialize::deserialize(json).ok()?);
        }
        if let Self::Map(map) = self { Some(map) } else { None }
    }
}

/// Everything that a checkpoint's lineage adds up to.
#[derive(Default)]
pub(crate) struct Rebuilt<'a> {
    pub values: BTreeMap<Text, StoredValue<'a>>,
    pub outbox: Vec<StoredWrite<Json>>,
    pub shape: Option<Text>,
}

impl Rebuilt<'_> {
    /// The same values as a snapshot that depends on nothing.
    pub(crate) fn into_snapshot(self) -> Result<Delta<Json>> {
        let values = self.values.iter().map(|(name, value)| Ok((name.clone(), value.to_json()?)));
        let values = Some(values.collect::<Result<_>>()?);
        Ok(Delta { values, shape: self.shape, outbox: self.outbox, ..Delta::default() })
    }
}

impl Lineage {
    pub(crate) fn rebuild(&self) -> Result<Rebuilt<'_>> {
        let mut rebuilt = Rebuilt::default();
        for entry in self.entries.iter().rev() {
            let delta: Delta<&RawValue> = parse(&self.id, entry)?;
            rebuilt.shape = delta.shape.or(rebuilt.shape);
            rebuilt.outbox.extend(delta.outbox);
            if let Some(values) = delta.values {
                if let Some(enclosing) = &self.enclosing {
                    rebuilt.values = enclosing.rebuild()?.values;
                    rebuilt.values.retain(|name, _| delta.inherits.contains(name));
                }
                rebuilt
                    .values
                    .extend(values.into_iter().map(|(name, json)| (name, StoredValue::Whole(json))));
                continue;
            }
            for Change { channel, op, .. } in delta.changes {
                let misfit = || damaged(&self.id, format_args!("a change does not fit channel `{channel}`"));
                rebuilt.values.get_mut(&channel).and_then(|value| value.apply(op)).ok_or_else(misfit)?;
            }
        }
        Ok(rebuilt)
    }
}
