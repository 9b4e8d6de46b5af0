//! States and writes as JSON objects of channels.

use std::any::Any;

use serde_json::{Map, Value, json};

use super::AnyState;
use crate::reducer::marked;
use crate::state::{ChannelSpec, Schema, Write, Writes};
use crate::{Error, ErrorKind, Result};

const OVERWRITE: &str = "__overwrite__";
const SEVERAL: &str = "__writes__";

impl ChannelSpec {
    pub(crate) fn is_private(&self) -> bool {
        !self.options.input && !self.options.output
    }

    pub(crate) fn show(&self, given: &dyn Any, whole: bool) -> Result<Value> {
        self.wire.show(given, whole).map_err(|error| self.blame(error))
    }

    fn read(&self, index: usize, mut json: Value) -> Result<Write> {
        let whole = marked(&mut json, OVERWRITE).map(Value::take);
        let overwrite = whole.is_some();
        let given = self.wire.read(whole.unwrap_or(json), overwrite).map_err(|error| self.blame(error))?;
        Ok(Write::to(index, self, given, overwrite))
    }
}

impl Schema {
    pub(crate) fn state_to_json(
        &self,
        state: &dyn AnyState,
        wanted: impl Fn(&ChannelSpec) -> bool,
    ) -> Result<Value> {
        let channels = self.channels.iter().enumerate().filter(|(_, spec)| wanted(spec));
        channels
            .map(|(index, spec)| Ok((spec.name.as_ref(), spec.show(state.channel(index)?, true)?)))
            .collect()
    }

    /// Only those to output channels.
    pub(crate) fn writes_to_json(&self, writes: &Writes) -> Result<Value> {
        self.chosen_writes_to_json(writes, |spec| spec.options.output)
    }

    pub(crate) fn chosen_writes_to_json(
        &self,
        writes: &Writes,
        wanted: fn(&ChannelSpec) -> bool,
    ) -> Result<Value> {
        let mut shown = Vec::new();
        for write in &writes.0 {
            let (_, spec) = self.require(&write.name)?;
            if wanted(spec) {
                shown.push((
                    &*write.name,
                    spec.show(write.given.as_any(), write.overwrite)?,
                    write.overwrite,
                ));
            }
        }
        Ok(by_channel(shown))
    }

    /// From an object of channel and write, a list of such pairs, or null.
    pub(crate) fn writes_from_json(&self, json: Value) -> Result<Writes> {
        let pairs: Option<Vec<(String, Value)>> = match json {
            Value::Null => Some(Vec::new()),
            Value::Object(object) => Some(object.into_iter().collect()),
            pairs => serde_json::from_value(pairs).ok(),
        };
        let pairs = pairs.ok_or_else(|| {
            Error::new(ErrorKind::InvalidUpdate, r#"give an object of the form {"channel": value}"#)
        })?;
        let mut writes = Writes::default();
        for (name, mut json) in pairs {
            let (index, spec) = self.require(&name)?;
            if spec.is_private() {
                return Err(spec.blame(Error::new(ErrorKind::InvalidUpdate, "it is private to the graph")));
            }
            let several = marked(&mut json, SEVERAL).and_then(Value::as_array_mut).map(std::mem::take);
            for json in several.unwrap_or_else(|| vec![json]) {
                writes.push(spec.read(index, json)?);
            }
        }
        Ok(writes)
    }
}

/// Gathers writes, each with its channel and whether it is an overwrite.
pub(crate) fn by_channel<'a>(writes: impl IntoIterator<Item = (&'a str, Value, bool)>) -> Value {
    let mut channels: Vec<(&str, Vec<Value>)> = Vec::new();
    for (name, json, overwrite) in writes {
        let json = if overwrite { json!({ OVERWRITE: json }) } else { json };
        match channels.iter_mut().find(|(known, _)| *known == name) {
            Some((_, earlier)) => earlier.push(json),
            None => channels.push((name, vec![json])),
        }
    }
    let joined = channels.into_iter().map(|(name, all)| match <[Value; 1]>::try_from(all) {
        Ok([only]) => (name.to_owned(), only),
        Err(several) => (name.to_owned(), json!({ SEVERAL: several })),
    });
    joined.collect::<Map<_, _>>().into()
}
