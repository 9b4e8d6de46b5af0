//! The lines of an export. `docs/housekeeping.md` describes them; a change here is a change of format.

use std::fmt::Write as _;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::walk::Part;
use crate::storage::{Entry, EntryKind, Signal};
use crate::{Error, ErrorKind, Namespace, Result, RunRecord, Text, ThreadRecord};

pub(super) const FORMAT: u64 = 4;

/// The first line. Later formats may add to it.
#[derive(Serialize, Deserialize)]
pub(super) struct Heading {
    pub deepgraph_export: u64,
}

/// Any other line. Bodies are strings, since their checksums cover their exact text.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    Thread(ThreadRecord),
    Run(RunRecord),
    Signal(Signal),
    Checkpoint { namespace: Namespace, number: u64, parent: Option<u64>, checksum: u32, body: String },
    Note { namespace: Namespace, number: u64, checksum: u32, body: String },
    Shape { digest: Text, body: Text },
    End(Seal),
}

impl From<Part> for Line {
    fn from(part: Part) -> Self {
        match part {
            Part::Thread(record) => Self::Thread(record),
            Part::Run(run) => Self::Run(run),
            Part::Signal(signal) => Self::Signal(signal),
            Part::Entry(namespace, Entry { seq: number, kind, body, checksum }) => match kind {
                EntryKind::Checkpoint { parent } => {
                    Self::Checkpoint { namespace, number, parent, checksum, body }
                }
                EntryKind::Note => Self::Note { namespace, number, checksum, body },
            },
            Part::Shape(shape) => Self::Shape { digest: shape.digest, body: shape.body },
        }
    }
}

/// Covers all lines before the last, without their line ends.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Seal {
    lines: u64,
    checksum: u32,
}

impl Seal {
    pub(super) fn add(&mut self, line: &[u8]) {
        self.lines += 1;
        self.checksum = xxh3_64_with_seed(line, self.checksum.into()) as u32;
    }
}

/// JSON in printable ASCII alone, which comes unharmed through any code page and does nothing to a terminal.
pub(super) fn encode(line: &impl Serialize) -> Result<String> {
    let json =
        serde_json::to_string(line).map_err(|error| Error::new(ErrorKind::Encode, error.to_string()))?;
    if json.bytes().all(|byte| byte <= b'~') {
        return Ok(json);
    }
    let mut ascii = String::with_capacity(json.len());
    for character in json.chars() {
        if character <= '~' {
            ascii.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            let _ = write!(ascii, "\\u{unit:04x}");
        }
    }
    Ok(ascii)
}
