//! Runs the engine conformance cases through the public API alone.

mod build;
mod case;
mod channels;
mod script;
mod template;

pub use self::case::Case;
pub use self::script::{Storage, observe};
