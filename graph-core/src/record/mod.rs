//! The stored record of a thread: its format, and how it is written and read back.
//!
//! Nothing here needs the user's types, so any thread can be read, and forked, without its graph's code.

mod books;
mod carry;
mod cursor;
mod fold;
mod format;
mod journal;
mod open_step;
mod pack;
mod path;
mod progress;
mod questions;
mod reader;
mod recorder;
mod shapes;
mod transplant;
mod value;

pub(crate) use self::carry::carry_over;
pub(crate) use self::format::{
    Change, Checkpoint, Delta, Header, Note, NoteEvent, Op, StoredTask, StoredWrite, damaged,
};
pub use self::format::{CheckpointSource, WaitingJoin};
pub(crate) use self::journal::{Attempt, Ending, JournalEntry, StepRecord, Tally, TaskRecord};
pub(crate) use self::open_step::OpenStep;
pub(crate) use self::path::Link;
pub(crate) use self::progress::{Progress, TaskProgress};
pub(crate) use self::questions::{Question, Questions};
pub(crate) use self::reader::{Loaded, Reader, read};
pub use self::recorder::OnBusy;
pub(crate) use self::recorder::{ClaimGuard, Recorder};
pub(crate) use self::shapes::{journal_of, shapes_of};
pub(crate) use self::transplant::{Destination, transplant};
pub(crate) use self::value::{ListCodec, StoredValue};
