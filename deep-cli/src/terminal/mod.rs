//! All output. Nothing else writes to stdout or stderr, so nothing gets past the cleaning or panics on a
//! closed pipe.

mod progress;
mod table;
mod text;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use serde::Serialize;

pub(crate) use self::progress::Progress;
pub(crate) use self::table::Table;
pub(crate) use self::text::{brief, exact_json, indented, joined, time};
use crate::exit::{Failure, Result};

/// Prints lines for people on stdout.
pub(crate) fn print(text: impl Display) -> Result<()> {
    write_out(&(text::clean(&text.to_string()) + "\n"))
}

/// Prints the agent's answer: cleaned for a terminal, and exact for a file or another program.
pub(crate) fn print_answer(answer: &str) -> Result<()> {
    if io::stdout().is_terminal() { print(answer) } else { write_out(&format!("{answer}\n")) }
}

/// Prints one line of JSON on stdout.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(value).map_err(Failure::failed)?;
    write_out(&(text::escape_in_json(&json) + "\n"))
}

/// Prints lines for people on stderr.
pub(crate) fn note(text: impl Display) {
    // There is nowhere left to report this failure.
    let _ = io::stderr().write_all((text::clean(&text.to_string()) + "\n").as_bytes());
}

fn write_out(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        // A reader such as `head` has all that it wanted.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.map_err(|error| Failure::failed(format!("cannot write the output: {error}"))),
    }
}
