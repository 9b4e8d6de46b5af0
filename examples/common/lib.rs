//! What the examples share: their command line, their folder and their output. None of it is needed to use
//! Deepgraph.

mod progress;
mod setup;
mod terminal;

use std::fmt;

pub use self::progress::{follow, show_tool};
pub use self::setup::{folder_with, prompt_or};
pub use self::terminal::{printable, say, say_more};

/// What an example's `main` returns.
pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Any error. It is shown with its causes, and as plain text, since it may quote a server or a model.
pub struct Failure(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&format!("{:#}", self.0)))
    }
}
