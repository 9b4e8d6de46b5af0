//! What an agent reports while it works: events, usage and spans.

mod agent_event;
mod ask;
mod model_event;
pub(super) mod spans;
mod tokens;
mod under_way;
mod whole;

pub use self::agent_event::{Activity, AgentEvent, OutputEvent};
pub use self::model_event::ModelEvent;
pub(super) use self::whole::{ask_until_whole, unfinished};
