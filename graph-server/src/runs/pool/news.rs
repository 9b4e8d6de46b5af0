//! What goes through the relay: a bell for each thread, and the events of each run.
//!
//! Processes of two releases exchange these during an upgrade, so a new field needs a default.

use std::sync::Arc;
use std::time::Duration;

use graph_core::storage::{Message, Relay};
use graph_core::{Result, ThreadId};
use serde::{Deserialize, Serialize};

use super::{Pool, STORAGE_RETRY};
use crate::runs::record::{RunId, RunInfo};
use crate::socket::Told;
use crate::stream::Frame;

/// How long it takes to notice a change whose ring was lost.
pub(super) const POLL: Duration = Duration::from_secs(3);
const KEEP_RINGS: Duration = Duration::from_secs(30);
/// A ring is not worth more of a wait.
const RINGING: Duration = Duration::from_secs(2);
const RINGS_A_READ: usize = 1024;
const BULLETINS_A_READ: usize = 16;

/// Word that a thread's line has changed.
#[derive(Default, Serialize, Deserialize)]
struct Ring {
    /// A new run, which may be gone again before a follower reads the line.
    queued: Option<RunInfo>,
}

/// Some of a run's events.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Bulletin {
    pub attempt: u32,
    /// The run builds its frames from here on.
    pub is_heard: bool,
    /// Numbered from 1 in each attempt, as the events are, so that a gap shows a loss.
    pub frames: Vec<Frame>,
    pub events: Vec<(u64, Arc<Told>)>,
    pub closing: Option<Closing>,
}

/// The end of a run's stream.
#[derive(Serialize, Deserialize)]
pub(super) struct Closing {
    pub frames: Vec<Frame>,
    /// The number of the last frame before these that had the state.
    pub last_state: u64,
}

pub(super) fn run_topic(id: RunId) -> String {
    format!("run/{id}")
}

fn thread_topic(thread: &ThreadId) -> String {
    format!("thread/{thread}")
}

impl Pool {
    pub(super) async fn ring(&self, thread: &ThreadId, queued: Option<RunInfo>) {
        self.announce(&thread_topic(thread), &Ring { queued }, KEEP_RINGS).await;
    }

    pub(super) async fn announce(&self, topic: &str, news: &(impl Serialize + Sync), keep: Duration) {
        let body = serde_json::to_string(news).unwrap_or_default();
        if let Ok(Err(error)) =
            tokio::time::timeout(RINGING, self.relay.publish(topic, vec![body], keep)).await
        {
            tracing::warn!(%error, topic, "a change could not be announced");
        }
    }

    pub(super) fn cursor(&self, topic: String) -> Cursor {
        Cursor { relay: self.relay.clone(), topic, after: 0 }
    }

    /// From the oldest ring that is kept.
    pub(super) fn bell(&self, thread: &ThreadId) -> Bell {
        Bell(self.cursor(thread_topic(thread)))
    }

    /// From the oldest bulletin that is kept.
    pub(super) fn tail(&self, id: RunId) -> Tail {
        Tail { cursor: self.cursor(run_topic(id)), attempt: 0, is_closed: false }
    }
}

#[derive(Clone)]
pub(super) struct Cursor {
    relay: Arc<dyn Relay>,
    topic: String,
    after: u64,
}

impl Cursor {
    pub(super) async fn skip_past(&mut self) -> Result<()> {
        self.after = self.relay.newest(&self.topic).await?;
        Ok(())
    }

    /// A failure reads as silence. Nothing is lost if the future is dropped.
    pub(super) async fn read(&mut self, limit: usize, wait: Duration) -> Vec<Message> {
        match self.relay.read(&self.topic, self.after, limit, wait).await {
            Ok(messages) => {
                self.after = messages.last().map_or(self.after, |message| message.number);
                messages
            }
            Err(error) => {
                tracing::debug!(%error, "the relay cannot be read");
                tokio::time::sleep(wait.min(STORAGE_RETRY)).await;
                Vec::new()
            }
        }
    }
}

pub(super) struct Bell(Cursor);

impl Bell {
    pub(super) async fn skip_past(&mut self) -> Result<()> {
        self.0.skip_past().await
    }

    /// Returns when the line should be read again, with the runs that were queued; `None` if nothing rang.
    pub(super) async fn wait(&mut self, at_most: Duration) -> Option<Vec<RunInfo>> {
        let rings = self.0.read(RINGS_A_READ, at_most).await;
        let queued = |ring: &Message| serde_json::from_str::<Ring>(&ring.body).ok()?.queued;
        (!rings.is_empty()).then(|| rings.iter().filter_map(queued).collect())
    }
}

/// Reads a run's bulletins, except those of an attempt that another has overtaken.
#[derive(Clone)]
pub(super) struct Tail {
    cursor: Cursor,
    attempt: u32,
    is_closed: bool,
}

impl Tail {
    pub(super) async fn skip_past(&mut self) -> Result<()> {
        self.cursor.skip_past().await
    }

    /// Skips the attempts before this one too.
    pub(super) fn skip_to_attempt(&mut self, attempt: u32) {
        self.attempt = self.attempt.max(attempt);
    }

    /// Waits a while for more. Nothing is lost if the future is dropped.
    pub(super) async fn next(&mut self) -> Vec<Bulletin> {
        if self.is_closed {
            tokio::time::sleep(POLL).await;
        }
        self.read(POLL).await.unwrap_or_default()
    }

    /// `None` once all that is there has been read.
    pub(super) async fn next_ready(&mut self) -> Option<Vec<Bulletin>> {
        self.read(Duration::ZERO).await
    }

    async fn read(&mut self, wait: Duration) -> Option<Vec<Bulletin>> {
        if self.is_closed {
            return None;
        }
        let messages = self.cursor.read(BULLETINS_A_READ, wait).await;
        let mut bulletins = Vec::new();
        for bulletin in messages.iter().filter_map(|it| serde_json::from_str::<Bulletin>(&it.body).ok()) {
            if bulletin.attempt >= self.attempt && !self.is_closed {
                (self.attempt, self.is_closed) = (bulletin.attempt, bulletin.closing.is_some());
                bulletins.push(bulletin);
            }
        }
        (!messages.is_empty()).then_some(bulletins)
    }
}

/// How far a reader has got in something that each attempt numbers from 1.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) struct Position {
    pub attempt: u32,
    pub number: u64,
}

impl Position {
    /// Moves on to `next`, and says how many were lost in between; `None` if that has been passed already.
    pub(super) fn advance(&mut self, next: Self) -> Option<u64> {
        let seen = if next.attempt == self.attempt { self.number } else { 0 };
        (next > *self).then(|| {
            *self = next;
            next.number.saturating_sub(seen + 1)
        })
    }
}
