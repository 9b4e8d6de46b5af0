//! A run's events as server-sent events, in bounded memory.

mod feed;
mod mailbox;
mod messages;
mod narrator;
mod options;
mod steps;

pub(crate) use self::feed::{Feed, Line, Reader};
pub(crate) use self::mailbox::{Audience, Backlog, Mailbox, Post, Taken};
pub(crate) use self::narrator::Narrator;
pub(crate) use self::options::{Mode, StreamOptions};
