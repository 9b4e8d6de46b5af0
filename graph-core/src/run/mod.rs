//! Running a graph.
//!
//! A [`Run`] opens a `Session`, which all graphs nested in it share. Each `GraphInstance` has a `Driver`, which
//! loops over steps, asks the `Schedule` what runs next, and saves through its `CheckpointWriter`. The driver's methods
//! are in `driver`, `step`, `parallel` and `task`. The other files have functions that take one.

mod answers;
mod breakpoints;
mod child;
mod drain;
mod driver;
mod keeping;
mod outcome;
mod parallel;
mod recall;
mod replay;
mod request;
mod restore;
mod resume_command;
mod root;
mod schedule;
mod stamping;
mod start;
mod step;
mod stream;
mod task;
mod waking;
mod writer;

pub(crate) use self::answers::{Answers, address};
pub(crate) use self::breakpoints::Breakpoints;
pub(crate) use self::child::{Child, ChildInput, Shared, run_child};
pub(crate) use self::driver::Driver;
pub use self::outcome::Outcome;
pub(crate) use self::recall::Recall;
pub(crate) use self::replay::{into_output, replay_root, try_resume};
pub use self::request::{Cancel, Run};
pub(crate) use self::restore::{
    apply_edit, apply_edits, apply_saved_results, read_state, replace_input, restore,
};
pub(crate) use self::resume_command::ResumeCommand;
pub(crate) use self::start::{Start, require_root};
pub use self::stream::RunStream;
pub(crate) use self::writer::add_checkpoint;
