//! A case's channels as typed keys, and their values and writes as the case spells them.

use std::collections::BTreeMap;

use graph_core::event::Written;
use graph_core::reducer::{
    Append, ById, Ephemeral, Identified, KeepLast, Last, ListEdit, ListEdits, MapEdit, MapEdits, Merge, Sum,
};
use graph_core::{Channel, ChannelSpec, Channels, NodeResult, Reducer, Update};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, from_value, json};

use super::case::Kind;

/// A value that may be unset, which the cases tell apart from null.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) enum Slot {
    #[default]
    Unset,
    Set(Value),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Message {
    id: String,
    text: Value,
}

impl Identified for Message {
    fn id(&self) -> Option<&str> {
        Some(&self.id)
    }

    fn set_id(&mut self, id: String) {
        self.id = id;
    }
}

/// How a reducer's value or write is spelt in a case.
trait Spelt: Sized {
    fn read(json: Value) -> NodeResult<Self>;
    fn spell(&self) -> Option<Value>;
}

macro_rules! spelt_as_serde_does {
    ($($plain:ty),*) => {
        $(impl Spelt for $plain {
            fn read(json: Value) -> NodeResult<Self> {
                Ok(from_value(json)?)
            }

            fn spell(&self) -> Option<Value> {
                Some(json!(self))
            }
        })*
    };
}

spelt_as_serde_does!(
    i64,
    Vec<Value>,
    graph_core::List<Value>,
    graph_core::Map<Value>,
    graph_core::List<Message>
);

impl Spelt for Slot {
    fn read(json: Value) -> NodeResult<Self> {
        Ok(Self::Set(json))
    }

    fn spell(&self) -> Option<Value> {
        if let Self::Set(value) = self { Some(value.clone()) } else { None }
    }
}

impl Spelt for MapEdits<Value> {
    fn read(json: Value) -> NodeResult<Self> {
        Ok(from_value::<Map<_, _>>(json)?.into_iter().collect())
    }

    fn spell(&self) -> Option<Value> {
        let puts = self.0.iter().filter_map(|edit| match edit {
            MapEdit::Put(key, value) => Some((key.as_str(), value.clone())),
            MapEdit::Remove(_) => None,
        });
        Some(puts.collect())
    }
}

impl Spelt for ListEdits<Message> {
    fn read(json: Value) -> NodeResult<Self> {
        from_value::<Vec<Value>>(json)?.into_iter().try_fold(Self::new(), |edits, item| {
            Ok(match item["remove"].as_str() {
                Some("*") => edits.clear(),
                Some(id) => edits.remove(id),
                None => edits.put(from_value(item)?),
            })
        })
    }

    fn spell(&self) -> Option<Value> {
        let edits = self.0.iter().map(|edit| match edit {
            ListEdit::Put(message) => json!(message),
            ListEdit::Remove(id) => json!({ "remove": id }),
            ListEdit::Clear => json!({ "remove": "*" }),
        });
        Some(edits.collect())
    }
}

trait Key: Send + Sync {
    fn spec(&self) -> ChannelSpec;
    fn write(&self, update: Update<Channels>, json: Value, overwrite: bool) -> NodeResult<Update<Channels>>;
    fn value(&self, state: &Channels) -> Option<Value>;
    fn written(&self, written: &Written) -> Option<Value>;
}

impl<R: Reducer<Value: Spelt + Default, Write: Spelt>> Key for Channel<R> {
    fn spec(&self) -> ChannelSpec {
        self.into()
    }

    fn write(&self, update: Update<Channels>, json: Value, overwrite: bool) -> NodeResult<Update<Channels>> {
        Ok(if overwrite {
            update.overwrite(self, R::Value::read(json)?)
        } else {
            update.write(self, R::Write::read(json)?)
        })
    }

    fn value(&self, state: &Channels) -> Option<Value> {
        state.get(self).ok()?.spell()
    }

    fn written(&self, written: &Written) -> Option<Value> {
        written.get(self)?.spell()
    }
}

pub(super) struct Keys(BTreeMap<String, Box<dyn Key>>);

impl Keys {
    pub(super) fn new(channels: &BTreeMap<String, Kind>) -> Self {
        let key = |name: &str, kind| -> Box<dyn Key> {
            match kind {
                Kind::Last => Box::new(Channel::<Last<Slot>>::named(name)),
                Kind::Ephemeral => Box::new(Channel::<Ephemeral<Slot>>::named(name)),
                Kind::KeepLast => Box::new(Channel::<KeepLast<Slot>>::named(name)),
                Kind::Append => Box::new(Channel::<Append<Value>>::named(name)),
                Kind::Sum => Box::new(Channel::<Sum<i64>>::named(name)),
                Kind::Merge => Box::new(Channel::<Merge<Value>>::named(name)),
                Kind::Messages => Box::new(Channel::<ById<Message>>::named(name)),
            }
        };
        Self(channels.iter().map(|(name, kind)| (name.clone(), key(name, *kind))).collect())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(super) fn specs(&self) -> impl Iterator<Item = ChannelSpec> {
        self.0.values().map(|key| key.spec())
    }

    /// An unknown channel is written all the same, for the engine to refuse.
    pub(super) fn write(
        &self,
        update: Update<Channels>,
        name: &str,
        json: Value,
        overwrite: bool,
    ) -> NodeResult<Update<Channels>> {
        match self.0.get(name) {
            Some(key) => key.write(update, json, overwrite),
            None => Ok(update.write(&Channel::<Last<Slot>>::named(name), Slot::Set(json))),
        }
    }

    pub(super) fn update(&self, values: &Map<String, Value>) -> graph_core::Result<Update<Channels>> {
        values
            .iter()
            .try_fold(Update::new(), |update, (name, json)| self.write(update, name, json.clone(), false))
            .map_err(Into::into)
    }

    pub(super) fn values(&self, state: &Channels) -> Map<String, Value> {
        self.0.iter().filter_map(|(name, key)| Some((name.clone(), key.value(state)?))).collect()
    }

    pub(super) fn written(&self, written: &Written) -> Map<String, Value> {
        self.0.iter().filter_map(|(name, key)| Some((name.clone(), key.written(written)?))).collect()
    }
}
