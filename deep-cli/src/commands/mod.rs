//! One module a command, with its flags.

pub(crate) mod completions;
pub(crate) mod fork;
pub(crate) mod history;
pub(crate) mod init;
pub(crate) mod run;
pub(crate) mod show;
pub(crate) mod threads;
