//! Deep agents, as middleware on the Deepgraph engine.

mod messages;

pub use messages::{MESSAGES, MessageId, Messages, conversation};
