//! A database's full-text index of messages.

use async_trait::async_trait;

use crate::{CheckpointId, Result, ThreadId};

/// The full-text index that a [`MessageSearch`](crate::housekeeping::MessageSearch) fills and asks. No step touches it.
///
/// The engine splits texts into words and folds them, so an index only compares bytes. For each thread it keeps
/// passages, and a *mark*: a text in which the engine notes how far it has read. A batch that
/// [erases](super::Batch::erase) a thread must remove both.
#[async_trait]
pub trait WordIndex: Send + Sync {
    /// Whether [`add`](Self::add) and [`forget`](Self::forget) can be called.
    fn is_writable(&self) -> bool;

    /// Every thread that has a mark, with that mark.
    async fn marks(&self) -> Result<Vec<(ThreadId, String)>>;

    /// Saves all of it or nothing, and says which. It saves nothing if the thread does not exist, or its mark is not
    /// the expected one.
    async fn add(&self, thread: &ThreadId, words: NewWords) -> Result<bool>;

    /// Removes the thread's passages and its mark.
    async fn forget(&self, thread: &ThreadId) -> Result<()>;

    /// Each thread that has a passage with all the terms, and the checkpoint of the first such passage that was added.
    /// There is at least one term.
    async fn find(&self, terms: &[Term]) -> Result<Vec<(ThreadId, CheckpointId)>>;
}

/// An addition to a [`WordIndex`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewWords {
    /// The mark that the thread must have.
    pub expected: Option<String>,
    /// The mark that it then has.
    pub mark: String,
    /// Whether its earlier passages are removed.
    pub replaces: bool,
    /// In the order of the thread.
    pub passages: Vec<Passage>,
}

/// The words of a message, or of a part of a long one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Passage {
    /// Where the message was saved.
    pub checkpoint: CheckpointId,
    /// Up to about 100 KB of words, each between two spaces. A word's only ASCII is lower-case letters and digits.
    pub words: String,
}

/// A word to look for, in the form that passages have.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Term {
    /// The word.
    pub word: String,
    /// Whether any word that starts with it will do.
    pub is_prefix: bool,
}
