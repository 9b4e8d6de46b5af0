//! How one channel looks as JSON outside the program.

use std::any::Any;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::erased::{Erased, cast};
use crate::error::contain_panic;
use crate::{Error, ErrorKind, ListMark, NodeError, NodeResult, Reducer, Result};

/// A channel's JSON for clients, where that differs from its reducer's. It has no bearing on what is stored.
///
/// Give it to [`Channel::wire`](crate::Channel::wire), or write `#[channel(wire = Type)]`. What goes out should
/// come back in as the same value, since clients edit a state by sending parts of it back.
pub trait WireForm<R: Reducer>: 'static {
    /// The channel's value, for a client.
    fn value_to_json(value: &R::Value) -> NodeResult<Value> {
        R::value_to_json(value)
    }

    /// The value that a client overwrites the channel with.
    fn value_from_json(json: Value) -> NodeResult<R::Value> {
        R::value_from_json(json)
    }

    /// A task's write, for a client.
    fn write_to_json(write: &R::Write) -> NodeResult<Value> {
        R::write_to_json(write)
    }

    /// A client's write.
    fn write_from_json(json: Value) -> NodeResult<R::Write> {
        R::write_from_json(json)
    }

    /// The JSON schema of the value in this form.
    fn json_schema() -> Option<Value> {
        None
    }

    #[doc(hidden)]
    fn items_to_json(
        _: &R::Value,
        _: Option<&ListMark>,
        _: &mut dyn FnMut(Value),
    ) -> NodeResult<Option<ListMark>> {
        Ok(None)
    }
}

/// The form of a channel that declares none.
pub(crate) enum ReducerForm {}

impl<R: Reducer> WireForm<R> for ReducerForm {
    fn json_schema() -> Option<Value> {
        R::json_schema()
    }

    fn items_to_json(
        value: &R::Value,
        since: Option<&ListMark>,
        each: &mut dyn FnMut(Value),
    ) -> NodeResult<Option<ListMark>> {
        R::items_to_json(value, since, each)
    }
}

/// A wire form with its types erased. With `whole`, a method is about a value, and else about a write.
pub(crate) trait WireOps: Send + Sync {
    fn show(&self, given: &dyn Any, whole: bool) -> Result<Value>;
    fn show_items(
        &self,
        value: &dyn Any,
        since: Option<&ListMark>,
        each: &mut dyn FnMut(Value),
    ) -> NodeResult<Option<ListMark>>;
    fn read(&self, json: Value, whole: bool) -> Result<Erased>;
    fn schema(&self) -> Option<Value>;
}

pub(crate) const fn ops<R: Reducer, W: WireForm<R>>() -> &'static dyn WireOps {
    &Ops::<R, W>(PhantomData)
}

struct Ops<R, W>(PhantomData<fn(W) -> R>);

impl<R: Reducer, W: WireForm<R>> WireOps for Ops<R, W> {
    fn show(&self, given: &dyn Any, whole: bool) -> Result<Value> {
        contain_panic(|| {
            let json = if whole { W::value_to_json(cast(given)?) } else { W::write_to_json(cast(given)?) };
            json.map_err(|error| Error::from(error).with_kind(ErrorKind::Encode))
        })
    }

    fn show_items(
        &self,
        value: &dyn Any,
        since: Option<&ListMark>,
        each: &mut dyn FnMut(Value),
    ) -> NodeResult<Option<ListMark>> {
        value.downcast_ref::<R::Value>().map_or(Ok(None), |value| W::items_to_json(value, since, each))
    }

    fn read(&self, json: Value, whole: bool) -> Result<Erased> {
        contain_panic(|| {
            let given = if whole {
                W::value_from_json(json).map(Erased::new)
            } else {
                W::write_from_json(json).map(Erased::new)
            };
            given.map_err(|error| Error::from(error).with_kind(ErrorKind::InvalidUpdate))
        })
    }

    fn schema(&self) -> Option<Value> {
        W::json_schema()
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> NodeResult<Value> {
    Ok(serde_json::to_value(value)?)
}

/// An error names the field.
pub(crate) fn from_json<T: DeserializeOwned>(json: &Value) -> NodeResult<T> {
    serde_path_to_error::deserialize(json).map_err(|error| match error.path().iter().next() {
        Some(_) => NodeError::msg(format!("`{}`: {}", error.path(), error.inner())),
        None => NodeError::msg(error.inner()),
    })
}

/// Reads a list of items, or one item.
pub(crate) fn each_item<T, C: FromIterator<T>>(
    json: Value,
    read: impl Fn(Value) -> NodeResult<T>,
) -> NodeResult<C> {
    let Value::Array(items) = json else { return std::iter::once(read(json)).collect() };
    let numbered = |(index, item)| read(item).map_err(|why| NodeError::msg(format!("item {index}: {why}")));
    items.into_iter().enumerate().map(numbered).collect()
}

/// What is under `key` in an object that has no other.
pub(crate) fn marked<'a>(json: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    json.as_object_mut().filter(|object| object.len() == 1)?.get_mut(key)
}
