//! What survives crashes, other processes, bad disks and changes of code.

mod crashes;
mod damage;
mod disks;
mod format;
mod limits;
mod migrations;
mod processes;
mod senseless;
pub(crate) mod support;
mod values;
