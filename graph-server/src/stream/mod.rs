//! A run's events as server-sent events, in bounded memory.

mod activity;
mod calls;
mod encoder;
mod feed;
mod frame;
mod mailbox;
mod messages;
mod names;
mod parts;
mod reader;
mod recap;
pub(crate) mod socket_message;
mod steps;
mod thread_events;

pub(crate) use self::activity::{Activity, OVERHEAD};
pub(crate) use self::encoder::EventEncoder;
pub(crate) use self::feed::Feed;
pub(crate) use self::frame::{Frame, SseEvent};
pub(crate) use self::mailbox::{Audience, Backlog, Closure, Mailbox, Post, Taken};
pub(crate) use self::messages::KIND as CONVERSATION;
pub(crate) use self::reader::Reader;
pub(crate) use self::recap::Recap;
pub(crate) use self::socket_message::{Interest, SocketEvent, Topic};
pub(crate) use self::thread_events::{Subscriber, Subscription, before_run, end_of_run};
