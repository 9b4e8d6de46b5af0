//! One module a command.

mod fork;
mod history;
mod run;
mod show;
mod threads;

pub(crate) use self::fork::fork;
pub(crate) use self::history::history;
pub(crate) use self::run::{resume, run};
pub(crate) use self::show::show;
pub(crate) use self::threads::threads;
