//! The stored forms of a write and of what a reducer did with it. A change here is a change of format.

use serde::{Deserialize, Serialize};

use super::Json;
use crate::Text;

/// One thing that a reducer did.
#[derive(Serialize, Deserialize)]
pub(crate) struct Change {
    /// An index into the parent checkpoint's `next`; `None` where no task caused it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<u32>,
    pub channel: Text,
    pub op: Op,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Op<Item = Json> {
    Set(Json),
    Append(Vec<Item>),
    Replace(usize, Item),
    Delete(usize),
    Put(Text, Json),
    Remove(Text),
}

/// A write that has not met its reducer yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredWrite {
    pub channel: Text,
    pub value: Json,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overwrite: bool,
    /// The state version of the code that wrote it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub version: u32,
    /// The value is in the form that a client gives, as an import that does not know the reducer leaves it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wire: bool,
}

pub(crate) fn is_zero<N: Default + PartialEq>(number: &N) -> bool {
    *number == N::default()
}
