//! What an agent reports while it works: events, usage and spans.

mod agent_event;
mod ask;
mod model_event;
pub(crate) mod spans;
mod tokens;

use std::time::Duration;

pub use self::agent_event::{Activity, AgentEvent, OutputEvent};
pub(crate) use self::ask::ask;
pub use self::model_event::ModelEvent;

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
