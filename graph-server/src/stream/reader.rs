//! One client's stream.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::feed::Feed;
use super::frame::{Frame, SseEvent};
use super::mailbox::{Closure, Mailbox, Taken};
use crate::types::Mode;

/// Keeps proxies from closing an idle stream, and shows when a client has gone.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Waiting events are written together, up to about this size.
const WRITE_BYTES: usize = 32 << 10;

/// One client's view of a feed.
pub(crate) struct Reader {
    mailbox: Arc<Mailbox<Frame>>,
    /// Empty for all.
    modes: Vec<Mode>,
    owed: Option<BoxFuture<'static, Vec<SseEvent>>>,
    /// The parts of a large event that are to go next. They are not copied, since many readers can share them.
    large: VecDeque<Bytes>,
}

impl Reader {
    pub(crate) fn new(mailbox: Arc<Mailbox<Frame>>) -> Self {
        Self { mailbox, modes: Vec::new(), owed: None, large: VecDeque::new() }
    }

    /// A stream of just these events.
    pub(crate) fn of(lines: Vec<SseEvent>) -> Self {
        let feed = Feed::new(false, 0);
        let reader = feed.join(None);
        feed.close(lines);
        reader
    }

    pub(crate) fn mailbox(&self) -> &Arc<Mailbox<Frame>> {
        &self.mailbox
    }

    pub(crate) fn only(self, modes: Vec<Mode>) -> Self {
        Self { modes, ..self }
    }

    /// Ends with these events if the feed closes before this reader has had a state or an ending from it.
    pub(crate) fn or_ending(self, ending: impl Future<Output = Vec<SseEvent>> + Send + 'static) -> Self {
        Self { owed: Some(ending.boxed()), ..self }
    }

    pub(crate) fn into_body(self) -> impl Stream<Item = io::Result<Bytes>> + Send {
        futures::stream::try_unfold(self, |mut reader| async move {
            Ok(reader.next_write().await?.map(|bytes| (bytes, reader)))
        })
    }

    async fn next_write(&mut self) -> io::Result<Option<Bytes>> {
        if let Some(part) = self.large.pop_front() {
            return Ok(Some(part));
        }
        let (mut text, deadline) = (Vec::new(), Instant::now() + HEARTBEAT);
        while text.len() < WRITE_BYTES {
            let taken = match self.mailbox.try_take() {
                Some(taken) => taken,
                None if !text.is_empty() => break,
                None => match timeout_at(deadline, self.mailbox.take()).await {
                    Ok(taken) => taken,
                    Err(_) => return Ok(Some(Bytes::from_static(b": heartbeat\n\n"))),
                },
            };
            if matches!(&taken, Taken::Post(frame) if frame.is_state || frame.is_ending) {
                self.owed = None;
            }
            match taken {
                Taken::Post(frame) if self.wants(&frame) && frame.text.len() > WRITE_BYTES => {
                    self.large.extend(frame.text.iter().cloned());
                    if text.is_empty() {
                        return Ok(self.large.pop_front());
                    }
                    break;
                }
                Taken::Post(frame) if self.wants(&frame) => {
                    frame.text.iter().for_each(|part| text.extend_from_slice(part));
                }
                Taken::Post(_) => {}
                Taken::Missed(count) => {
                    let notice = SseEvent::notice("missed", &json!({ "count": count }));
                    text.append(&mut notice.encode(None).to_vec());
                }
                Taken::Closed(_) if !text.is_empty() => break,
                Taken::Closed(Closure::Complete) => match self.owed.take() {
                    Some(ending) => self.mailbox = Self::of(ending.await).mailbox,
                    None => return Ok(None),
                },
                Taken::Closed(Closure::BrokenOff) => return Err(crate::protocol::break_connection().await),
            }
        }
        Ok(Some(text.into()))
    }

    fn wants(&self, frame: &Frame) -> bool {
        frame.address.is_none()
            && (self.modes.is_empty() || frame.mode.is_none_or(|mode| self.modes.contains(&mode)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn events_that_a_client_does_not_get_hold_up_no_heartbeat() {
        let feed = Feed::new(false, 1024);
        let mut reader = feed.join(None).only(vec![Mode::Values]);
        let chatter = async {
            for _ in 0..10 {
                feed.send(&SseEvent::new(Mode::Custom, "custom", json!(0)));
                tokio::time::sleep(HEARTBEAT / 2).await;
            }
        };
        let written = tokio::select! {
            written = reader.next_write() => written.unwrap(),
            () = chatter => None,
        };
        assert_eq!(written.as_deref(), Some(&b": heartbeat\n\n"[..]));
    }
}
