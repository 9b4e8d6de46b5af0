//! A thread's events, in LangGraph's newer protocol.
//!
//! A run with the mode `thread-events` puts its events in its own resumable stream, once for all clients. A
//! [`Subscriber`] picks from those of one run after another, and adds each run's start and ending from its record. So a
//! client gets those even if the run's events are gone, or were never built.

mod encoder;
mod messages;
mod outlet;
mod sequence;
mod subscriber;

pub(super) use self::encoder::ThreadEncoder;
pub(crate) use self::sequence::{before_run, end_of_run};
pub(crate) use self::subscriber::{Subscriber, Subscription};
