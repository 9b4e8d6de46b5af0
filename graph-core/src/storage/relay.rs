use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Fence;
use crate::Result;

/// Passes short-lived messages between the processes that share a database. A pool of servers and workers needs one.
///
/// Any text is a topic, and a topic needs no creating. A crash of the database may lose messages, so what must
/// last belongs in a [`Store`](crate::Store). No method may block the async runtime.
#[async_trait]
pub trait Relay: Send + Sync + 'static {
    /// Adds all of `bodies` to the topic, in order and with no other message between them, or adds none.
    ///
    /// They can be read for at least as long as `keep`, and are removed some time after.
    async fn publish(&self, topic: &str, bodies: Vec<String>, keep: Duration) -> Result<()>;

    /// The number of the topic's newest message, or 0 if it has none.
    async fn newest(&self, topic: &str) -> Result<u64>;

    /// Up to `limit` messages whose number is greater than `after`, oldest first.
    ///
    /// If there is none, this waits up to `wait` for one, and may give up early. Thousands of readers can wait at
    /// once, and any of them can be dropped.
    async fn read(&self, topic: &str, after: u64, limit: usize, wait: Duration) -> Result<Vec<Message>>;

    /// The guarded writes of the same database. With none, a pool tests and then writes, so a worker that freezes
    /// between the two can still write to the store, or unseat its successor, when it wakes.
    fn fence(&self) -> Option<&dyn Fence> {
        None
    }
}

/// What a [`Relay`] passes on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Greater than 0, and than the number of any message that its topic has shown before, even one that is gone.
    /// Numbers can have gaps.
    pub number: u64,
    /// As it was published.
    pub body: String,
}

impl Message {
    /// A message with this number.
    pub fn new(number: u64, body: impl Into<String>) -> Self {
        Self { number, body: body.into() }
    }
}

#[async_trait]
impl<R: Relay + ?Sized> Relay for Arc<R> {
    async fn publish(&self, topic: &str, bodies: Vec<String>, keep: Duration) -> Result<()> {
        (**self).publish(topic, bodies, keep).await
    }

    async fn newest(&self, topic: &str) -> Result<u64> {
        (**self).newest(topic).await
    }

    async fn read(&self, topic: &str, after: u64, limit: usize, wait: Duration) -> Result<Vec<Message>> {
        (**self).read(topic, after, limit, wait).await
    }

    fn fence(&self) -> Option<&dyn Fence> {
        (**self).fence()
    }
}
