//! A run's events as server-sent events, in bounded memory.

mod feed;
mod frame;
mod mailbox;
mod messages;
mod narrator;
mod options;
mod reader;
mod steps;

pub(crate) use self::feed::Feed;
pub(crate) use self::frame::{Frame, Line};
pub(crate) use self::mailbox::{Audience, Backlog, Closure, Mailbox, Post, Taken};
pub(crate) use self::narrator::Narrator;
pub(crate) use self::options::{Mode, StreamOptions};
pub(crate) use self::reader::Reader;
