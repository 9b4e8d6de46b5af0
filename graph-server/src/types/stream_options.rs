//! Which events a run streams.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A kind of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "StreamMode")]
pub(crate) enum Mode {
    Values,
    Updates,
    Messages,
    MessagesTuple,
    Custom,
    Tasks,
    Checkpoints,
    Debug,
    Tools,
    /// All that `/threads/{thread_id}/stream/events` has. These events are not in the run's own stream.
    ThreadEvents,
}

/// Fixed when the run is created.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct StreamOptions {
    pub stream_mode: Vec<Mode>,
    pub stream_subgraphs: bool,
    pub stream_resumable: bool,
}

impl StreamOptions {
    pub(crate) fn has(&self, mode: Mode) -> bool {
        self.stream_mode.contains(&mode)
    }
}
