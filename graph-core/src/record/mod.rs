//! The stored record of a thread: its format, and how it is written and read back.
//!
//! Nothing here needs the user's types, so any thread can be read, and forked, without its graph's code.

mod carry;
mod describe;
mod fold;
mod format;
mod gate;
mod info;
mod interrupt;
mod journal;
mod kept;
mod open_step;
mod pack;
mod path;
mod pending;
mod progress;
mod questions;
mod reader;
mod recorder;
mod shapes;
mod text_edit;
mod text_store;
mod text_versions;
mod texts;
mod transplant;
mod wait;

pub(crate) use self::carry::carry_over;
pub(crate) use self::describe::excerpt;
pub use self::describe::{Describe, Description, Mismatch};
pub(crate) use self::fold::weight_of;
pub(crate) use self::format::{Checkpoint, Delta, Header, Note, NoteEvent, Recalled, StoredTask, damaged};
pub use self::format::{CheckpointSource, ParentCall, WaitingJoin};
pub(crate) use self::gate::claim_gate;
pub use self::info::CheckpointInfo;
pub use self::interrupt::Interrupt;
pub(crate) use self::interrupt::StoredWait;
pub(crate) use self::journal::{Attempt, Ending, JournalEntry, StepRecord, Tally, TaskRecord, versions_in};
pub(crate) use self::kept::{Kept, KeptStates, StateSize};
pub(crate) use self::open_step::OpenStep;
pub(crate) use self::path::Link;
pub(crate) use self::progress::{Progress, TaskProgress};
pub(crate) use self::questions::{Question, Questions};
pub(crate) use self::reader::{Loaded, Reader, read};
pub use self::recorder::OnBusy;
pub(crate) use self::recorder::{ClaimGuard, Recorder};
pub(crate) use self::shapes::journal_of;
pub(crate) use self::text_store::TextStore;
pub(crate) use self::transplant::{Destination, transplant};
pub use self::wait::Wait;
pub(crate) use self::wait::{waits_in, wake_for};
