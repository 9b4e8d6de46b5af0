//! How the protocol names a checkpoint.

use graph_core::{CheckpointId, Namespace, ThreadId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reply::Reply;

/// A checkpoint of a thread.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Checkpoint {
    thread_id: String,
    /// Empty for the thread's own graph.
    checkpoint_ns: String,
    /// Null for the newest.
    checkpoint_id: Option<String>,
}

impl Checkpoint {
    pub(crate) fn of(thread: &ThreadId, id: &CheckpointId) -> Self {
        Self { checkpoint_id: Some(id.to_string()), ..Self::newest(thread, id.namespace().to_string()) }
    }

    pub(super) fn newest(thread: &ThreadId, graph: String) -> Self {
        Self { thread_id: thread.to_string(), checkpoint_ns: graph, checkpoint_id: None }
    }
}

/// A checkpoint as a client names it.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a checkpoint, its id, or a config that holds one")]
pub(crate) enum CheckpointRef {
    Id(String),
    Config { configurable: Box<CheckpointRef> },
    Parts { checkpoint_id: Option<String>, checkpoint_ns: Option<String> },
}

impl CheckpointRef {
    /// `None` stands for the newest.
    pub(crate) fn id(&self) -> Reply<Option<CheckpointId>> {
        match self {
            Self::Config { configurable } => configurable.id(),
            Self::Id(id) | Self::Parts { checkpoint_id: Some(id), .. } if !id.is_empty() => {
                Ok(Some(id.parse()?))
            }
            _ => Ok(None),
        }
    }

    pub(crate) fn graph(&self) -> Reply<Namespace> {
        match (self, self.id()?) {
            (_, Some(id)) => Ok(id.namespace().clone()),
            (Self::Config { configurable }, _) => configurable.graph(),
            (Self::Parts { checkpoint_ns: Some(graph), .. }, _) => Ok(graph.as_str().into()),
            _ => Ok(Namespace::root()),
        }
    }

    /// The id that the first of these gives.
    pub(crate) fn first_id<'a>(
        given: impl IntoIterator<Item = &'a Option<Self>>,
    ) -> Reply<Option<CheckpointId>> {
        given.into_iter().flatten().find_map(|reference| reference.id().transpose()).transpose()
    }
}
