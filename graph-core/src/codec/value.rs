//! A channel's value while it is being rebuilt.

use std::any::Any;
use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde_json::value::{RawValue, to_raw_value};

use super::Json;
use super::change::Op;
use super::cursor::Cursor;
use crate::codec;
use crate::erased::{Erased, cast};
use crate::{Data, Error, ErrorKind, List, Result, Text};

pub(crate) enum StoredValue {
    Whole(Json),
    List(Vec<Item>),
    Map(BTreeMap<Text, Json>),
}

pub(crate) enum Item {
    Json(Json),
    /// With the size of its JSON. Only a reader that was given a schema makes these.
    Decoded(Erased, usize),
}

/// How a list channel's items are decoded one by one, and then put together.
#[derive(Clone, Copy)]
pub(crate) struct ListCodec {
    decode: fn(&mut Cursor<'_>) -> Option<Erased>,
    pub(crate) collect: fn(Vec<Item>) -> Result<Erased>,
    pub(crate) without_last: fn(&dyn Any, usize) -> Result<Erased>,
}

impl ListCodec {
    pub(crate) const fn of<T: Data>() -> Self {
        Self {
            decode: |cursor| {
                let mut after = *cursor;
                let item: T = after.value()?;
                codec::is_whole(cursor.0.get(..cursor.0.len() - after.0.len())?, &item).then(|| {
                    *cursor = after;
                    Erased::new(item)
                })
            },
            collect: |items| {
                let typed = items.into_iter().map(|item| match item {
                    Item::Json(json) => codec::load::<T>(&json),
                    Item::Decoded(item, _) => item.take(),
                });
                typed.collect::<Result<List<T>>>().map(Erased::new)
            },
            without_last: |list, count| Ok(Erased::new(cast::<List<T>>(list)?.without_last(count))),
        }
    }
}

impl Item {
    /// An item that does not decode is an error only if it is still in the list at the end.
    pub(crate) fn read(cursor: &mut Cursor<'_>, codec: Option<ListCodec>) -> Option<Self> {
        let before = cursor.0.len();
        match codec.and_then(|codec| (codec.decode)(cursor)) {
            Some(item) => Some(Self::Decoded(item, before - cursor.0.len())),
            None => cursor.value().map(Self::Json),
        }
    }

    fn json(&self) -> Result<&RawValue> {
        match self {
            Self::Json(json) => Ok(json),
            Self::Decoded(..) => Err(Error::wrong_type::<Json>()),
        }
    }
}

impl StoredValue {
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        match self {
            Self::Whole(json) => return codec::decode(json),
            Self::List(items) => T::deserialize(SeqDeserializer::new(all_json(items)?.into_iter())),
            Self::Map(map) => {
                T::deserialize(MapDeserializer::new(map.iter().map(|(key, json)| (&**key, &**json))))
            }
        }
        .map_err(codec::misfit::<T>)
    }

    pub(crate) fn to_json(&self) -> Result<Json> {
        match self {
            Self::Whole(json) => return Ok(json.clone()),
            Self::List(items) => to_raw_value(&all_json(items)?),
            Self::Map(map) => to_raw_value(map),
        }
        .map_err(|error| Error::new(ErrorKind::Encode, error.to_string()))
    }

    pub(crate) fn size(&self) -> usize {
        let item_size = |item: &Item| match item {
            Item::Json(json) => json.get().len(),
            Item::Decoded(_, size) => *size,
        };
        match self {
            Self::Whole(json) => json.get().len(),
            Self::List(items) => items.iter().map(item_size).sum(),
            Self::Map(map) => map.iter().map(|(key, json)| key.len() + json.get().len()).sum(),
        }
    }

    /// `None` if the op does not fit the value.
    pub(crate) fn apply(&mut self, op: Op<Item>) -> Option<()> {
        match op {
            Op::Set(json) => *self = Self::Whole(json),
            Op::Append(items) => match self.list()? {
                list if list.is_empty() => *list = items,
                list => list.extend(items),
            },
            Op::Replace(index, item) => *self.list()?.get_mut(index)? = item,
            Op::Delete(index) => drop(self.list().filter(|items| index < items.len())?.remove(index)),
            Op::Put(key, json) => drop(self.map()?.insert(key, json)),
            Op::Remove(key) => drop(self.map()?.remove(&key)),
        }
        Some(())
    }

    pub(crate) fn list(&mut self) -> Option<&mut Vec<Item>> {
        if let Self::Whole(json) = self {
            *self = Self::List(codec::decode::<Vec<Json>>(json).ok()?.into_iter().map(Item::Json).collect());
        }
        if let Self::List(items) = self { Some(items) } else { None }
    }

    pub(crate) fn map(&mut self) -> Option<&mut BTreeMap<Text, Json>> {
        if let Self::Whole(json) = self {
            *self = Self::Map(codec::decode(json).ok()?);
        }
        if let Self::Map(map) = self { Some(map) } else { None }
    }
}

fn all_json(items: &[Item]) -> Result<Vec<&RawValue>> {
    items.iter().map(Item::json).collect()
}
