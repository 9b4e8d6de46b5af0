//! Bringing what older code saved up to the present state version, as it is loaded.

mod chain;

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

pub(crate) use self::chain::Migrations;
use crate::codec::{self, Bounds, Json};
use crate::error::contain_panic;
use crate::{Data, NodeResult, Result, Text};

/// How saved state changes from the version before to this one. Give it to
/// [`StateGraph::migration`](crate::StateGraph::migration).
///
/// A graph's state version is that of its last migration, or 0. What was saved under an older version goes through
/// each later migration whenever it is loaded; nothing stored is rewritten. The changes of one migration apply in
/// order, and one that names a channel which the thread lacks does nothing.
///
/// ```
/// use graph_core::Migration;
///
/// let first = Migration::to(1).rename("title", "heading").remove("scratch");
/// let second = Migration::to(2).retype("pages", |pages: String| Ok(pages.parse::<u32>()?));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Migration {
    version: u32,
    changes: Vec<(Text, Change)>,
    payloads: Vec<(Text, Convert)>,
}

#[derive(Clone)]
enum Change {
    Rename(Text),
    Remove,
    Retype { value: Convert, write: Convert },
    RetypeItems(Convert),
}

type Convert = Arc<dyn Fn(&RawValue) -> Result<Json> + Send + Sync>;

fn erase<Old: DeserializeOwned, New: Data>(
    convert: impl Fn(Old) -> NodeResult<New> + Send + Sync + 'static,
) -> Convert {
    Arc::new(move |json| {
        contain_panic(|| codec::encode_within(&convert(codec::decode(json)?)?, Bounds::CHANNEL))
    })
}

impl Migration {
    /// The step to `version`, which is at least 1. Without changes, it only keeps older code off new threads.
    pub fn to(version: u32) -> Self {
        Self { version, changes: Vec::new(), payloads: Vec::new() }
    }

    /// Gives a channel another name.
    pub fn rename(self, channel: impl Into<Text>, to: impl Into<Text>) -> Self {
        self.with(channel, Change::Rename(to.into()))
    }

    /// Drops a channel and the pending writes to it. If the graph still has it, it starts at its default.
    pub fn remove(self, channel: impl Into<Text>) -> Self {
        self.with(channel, Change::Remove)
    }

    /// Converts a channel's value, and each pending write to it in the same way. Either type can be a
    /// `serde_json::Value`.
    pub fn retype<Old: DeserializeOwned, New: Data>(
        self,
        channel: impl Into<Text>,
        convert: impl Fn(Old) -> NodeResult<New> + Send + Sync + 'static,
    ) -> Self {
        let value = erase(convert);
        self.with(channel, Change::Retype { write: value.clone(), value })
    }

    /// As [`retype`](Migration::retype), for a reducer whose writes are not like its value.
    pub fn retype_apart<Old: DeserializeOwned, New: Data, OldWrite: DeserializeOwned, NewWrite: Data>(
        self,
        channel: impl Into<Text>,
        value: impl Fn(Old) -> NodeResult<New> + Send + Sync + 'static,
        write: impl Fn(OldWrite) -> NodeResult<NewWrite> + Send + Sync + 'static,
    ) -> Self {
        self.with(channel, Change::Retype { value: erase(value), write: erase(write) })
    }

    /// Converts each item of a list or map channel, in its value and in the pending writes of the built-in
    /// reducers.
    pub fn retype_items<Old: DeserializeOwned, New: Data>(
        self,
        channel: impl Into<Text>,
        convert: impl Fn(Old) -> NodeResult<New> + Send + Sync + 'static,
    ) -> Self {
        self.with(channel, Change::RetypeItems(erase(convert)))
    }

    /// Converts the payloads that wait for a worker node.
    pub fn retype_payload<Old: DeserializeOwned, New: Data>(
        mut self,
        node: impl Into<Text>,
        convert: impl Fn(Old) -> NodeResult<New> + Send + Sync + 'static,
    ) -> Self {
        self.payloads.push((node.into(), erase(convert)));
        self
    }

    fn with(mut self, channel: impl Into<Text>, change: Change) -> Self {
        self.changes.push((channel.into(), change));
        self
    }
}

impl fmt::Debug for Migration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Migration").field("version", &self.version).finish_non_exhaustive()
    }
}
