//! The engine, through its public API.

mod admit;
mod archive;
mod cancellation;
mod channels;
mod compile;
mod drawings;
mod events;
mod fan_out;
mod faults;
mod forks;
mod hooks;
mod housekeeping;
mod interrupts;
mod journal;
mod panics;
mod policies;
mod properties;
mod replay;
mod routing;
mod spans;
mod storage;
mod store;
mod subgraphs;
pub(crate) mod support;
mod upgrades;
mod wire;
mod writers;
