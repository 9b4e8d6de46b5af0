//! What an agent reports while it works: events, usage and spans.

mod agent_event;
mod ask;
mod model_event;
pub(crate) mod spans;
mod tokens;
mod whole;

use std::time::Duration;

pub use self::agent_event::{Activity, AgentEvent, OutputEvent};
pub use self::model_event::ModelEvent;
pub(crate) use self::whole::{ask_until_whole, unfinished};

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
