//! What the test programs and the cross-crate tests share.

pub mod conformance;
pub mod long_chat;
#[cfg(doctest)]
mod manual;
pub mod workloads;

pub use graph_bench::Fallible;
