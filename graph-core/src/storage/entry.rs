use std::ops::RangeInclusive;

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::{Namespace, Text};

/// What an entry is. Each checkpointer stores this, so there will be no other kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A checkpoint, with the number of the one that it follows in the same namespace.
    Checkpoint {
        /// `None` for the first.
        parent: Option<u64>,
    },
    /// Progress in the step after a checkpoint: a task's result, a journal entry, a question or an answer.
    Note,
}

/// One row of a namespace's log. A checkpointer stores the four fields and gives them back unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its number in the namespace, at most [`Entry::MAX_SEQ`].
    pub seq: u64,
    /// What it is.
    pub kind: EntryKind,
    /// Its content, a JSON object.
    pub body: String,
    /// Covers the other fields. The engine verifies it on each load.
    pub checksum: u32,
}

impl Entry {
    /// The highest number that an entry can have, so that it packs into one 64-bit key with its namespace.
    pub const MAX_SEQ: u64 = u32::MAX as u64;

    /// Starts a body that is stored without its long texts.
    pub(crate) const TEXTS: &str = r#"{"texts":"#;

    /// A new entry, with its checksum.
    pub fn new(seq: u64, kind: EntryKind, body: String) -> Self {
        Self { checksum: checksum(seq, kind, &body), seq, kind, body }
    }

    /// An entry as it was read from storage.
    pub fn stored(seq: u64, kind: EntryKind, body: String, checksum: u32) -> Self {
        Self { seq, kind, body, checksum }
    }

    /// Whether the checksum matches.
    pub fn is_intact(&self) -> bool {
        self.checksum == checksum(self.seq, self.kind, &self.body)
    }

    pub(crate) fn lacks_texts(&self) -> bool {
        self.body.starts_with(Self::TEXTS)
    }
}

fn checksum(seq: u64, kind: EntryKind, body: &str) -> u32 {
    let kind = match kind {
        EntryKind::Note => 0,
        EntryKind::Checkpoint { parent: None } => 1,
        EntryKind::Checkpoint { parent: Some(parent) } => parent.wrapping_add(2),
    };
    // So that a release of format 2 refuses such an entry, and does not read its texts as empty.
    let lacks_texts = u32::from(body.starts_with(Entry::TEXTS));
    xxh3_64_with_seed(body.as_bytes(), seq ^ kind.rotate_left(32)) as u32 ^ lacks_texts
}

/// A selection of one namespace's entries, highest number first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scan {
    /// Whose log to read.
    pub namespace: Namespace,
    /// The numbers to include. Its ends can lie beyond [`Entry::MAX_SEQ`].
    pub range: RangeInclusive<u64>,
    /// Leaves notes out.
    pub checkpoints_only: bool,
    /// How many to return at most.
    pub limit: usize,
    /// Has the engine leave the entries as they are stored, without their long texts.
    pub(crate) without_texts: bool,
}

impl Scan {
    /// Every entry of the namespace.
    pub fn new(namespace: &Namespace) -> Self {
        Self {
            namespace: namespace.clone(),
            range: 0..=u64::MAX,
            checkpoints_only: false,
            limit: usize::MAX,
            without_texts: false,
        }
    }

    /// Only entries with these numbers.
    #[must_use]
    pub fn range(self, range: RangeInclusive<u64>) -> Self {
        Self { range, ..self }
    }

    /// Only checkpoints.
    #[must_use]
    pub fn checkpoints(self) -> Self {
        Self { checkpoints_only: true, ..self }
    }

    /// Only the highest `limit` of them.
    #[must_use]
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    pub(crate) fn without_texts(self) -> Self {
        Self { without_texts: true, ..self }
    }
}

/// JSON that is stored once however many threads use it: a graph's channels, nodes and edges, or a document such
/// as a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// The key, derived from the body.
    pub digest: Text,
    /// The description.
    pub body: Text,
}

impl Shape {
    /// A shape with the digest of `body`.
    pub fn new(body: impl Into<Text>) -> Self {
        let body = body.into();
        Self { digest: format!("{:032x}", xxh3_128(body.as_bytes())).into(), body }
    }
}
