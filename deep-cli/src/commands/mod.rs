//! One module a command, with its flags.

mod args;
pub(crate) mod bookmark;
pub(crate) mod check;
pub(crate) mod completions;
pub(crate) mod diff;
pub(crate) mod encrypt;
pub(crate) mod fork;
pub(crate) mod history;
pub(crate) mod init;
pub(crate) mod inspect;
pub(crate) mod langgraph;
pub(crate) mod mcp;
pub(crate) mod remove;
pub(crate) mod replay;
pub(crate) mod rewind;
pub(crate) mod run;
pub(crate) mod serve;
pub(crate) mod show;
pub(crate) mod steer;
pub(crate) mod threads;
pub(crate) mod tools;
pub(crate) mod transfer;
pub(crate) mod trust;
pub(crate) mod waking;
pub(crate) mod worker;

pub(crate) use self::args::{Args, Command, with_tip};
