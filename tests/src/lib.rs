//! What the test programs and the cross-crate tests share.

pub mod conformance;
pub mod long_chat;
#[cfg(doctest)]
mod manual;
pub mod workloads;

/// The result of a test program's fallible step.
pub type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
