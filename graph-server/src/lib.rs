//! Serves compiled graphs over HTTP, to LangGraph's clients.

mod error;
mod extract;
mod guard;
mod inspector;
mod reply;
mod settings;

pub use error::{Error, ErrorKind, Result};
