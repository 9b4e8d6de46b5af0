//! A state that goes out as JSON text. A long one's tree would take several times the memory of its text.

use graph_core::wire::{JsonSnapshot, LazyChannel, LazyState};
use graph_core::{ListMark, Result};
use serde::Serialize;
use serde_json::{Map, Value};

use super::TextBuffer;
use crate::weight;

#[derive(Clone)]
pub(crate) enum StateJson {
    Lazy(LazyState),
    Built(Value),
}

impl StateJson {
    /// Takes a snapshot's values, and leaves null.
    pub(crate) fn take(snapshot: &mut JsonSnapshot) -> Self {
        snapshot.lazy.take().map_or_else(|| Self::Built(snapshot.values.take()), Self::Lazy)
    }

    pub(crate) fn to_json(&self) -> Result<Value> {
        match self {
            Self::Lazy(state) => state.to_json(),
            Self::Built(values) => Ok(values.clone()),
        }
    }

    /// Adds an object of the channels that are `wanted`, and of `more` fields, which take the place of any channels
    /// of their names.
    pub(crate) fn write(
        &self,
        out: &mut TextBuffer,
        wanted: &dyn Fn(&str) -> bool,
        more: &Map<String, Value>,
    ) -> Result<()> {
        let wanted = |name: &str| wanted(name) && !more.contains_key(name);
        out.add(b"{");
        match self {
            Self::Lazy(state) => {
                for channel in state.channels().filter(|channel| wanted(channel.name())) {
                    write_name(out, channel.name());
                    write_channel(out, &channel)?;
                }
            }
            Self::Built(values) => {
                write_fields(out, values.as_object().into_iter().flatten().filter(|(name, _)| wanted(name)));
            }
        }
        write_fields(out, more);
        out.add(b"}");
        Ok(())
    }

    /// What it would [weigh](crate::weight) as a tree. What cannot be shown counts as nothing.
    pub(crate) fn weight(&self) -> usize {
        let of_channel = |channel: LazyChannel<'_>| {
            let mut items = 0;
            match channel.for_each_item(None, &mut |item| items += weight::of_item(&item)) {
                Ok(None) => channel.to_json().map_or(0, |value| weight::of_item(&value)),
                _ => items,
            }
        };
        match self {
            Self::Lazy(state) => state.channels().map(of_channel).sum(),
            Self::Built(values) => weight::of_value(values),
        }
    }
}

/// Adds a channel's value, and gives its mark if it is a list that was written an item at a time.
pub(crate) fn write_channel(out: &mut TextBuffer, channel: &LazyChannel<'_>) -> Result<Option<ListMark>> {
    out.add(b"[");
    let mark = channel.for_each_item(None, &mut |item| {
        if out.last() != Some(&b'[') {
            out.add(b",");
        }
        write_json(out, &item);
    })?;
    if mark.is_some() {
        out.add(b"]");
    } else {
        out.remove_last();
        write_json(out, &channel.to_json()?);
    }
    Ok(mark)
}

/// Starts a field of the object that `out` has begun.
pub(crate) fn write_name(out: &mut TextBuffer, name: &str) {
    if out.last() != Some(&b'{') {
        out.add(b",");
    }
    write_json(out, name);
    out.add(b":");
}

pub(crate) fn write_fields<'a>(
    out: &mut TextBuffer,
    fields: impl IntoIterator<Item = (&'a String, &'a Value)>,
) {
    for (name, value) in fields {
        write_name(out, name);
        write_json(out, value);
    }
}

/// For a text or a `Value`, neither of which can fail.
pub(crate) fn write_json(out: &mut TextBuffer, value: &(impl Serialize + ?Sized)) {
    let _ = serde_json::to_writer(out, value);
}
