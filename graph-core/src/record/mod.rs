//! The stored record of a thread: its format, and how it is written and read back.
//!
//! Nothing here needs the user's types, so any thread can be read, and forked, without its graph's code.

mod fold;
mod format;
mod progress;
mod reader;
mod recorder;
mod transplant;

pub(crate) use self::fold::StoredValue;
pub(crate) use self::format::{
    Change, Checkpoint, Delta, Header, JournalEntry, Note, NoteEvent, Op, StoredTask, StoredWrite, Tally,
};
pub use self::format::{CheckpointSource, WaitingJoin};
pub(crate) use self::progress::Progress;
pub(crate) use self::reader::{Loaded, Reader};
pub use self::recorder::OnBusy;
pub(crate) use self::recorder::{ClaimGuard, Recorder};
pub(crate) use self::transplant::{Destination, transplant};
