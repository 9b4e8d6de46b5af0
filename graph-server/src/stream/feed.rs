//! One run's stream, with any number of readers.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use serde_json::{Value, json};
use uuid::Uuid;

use super::mailbox::{Audience, Backlog, Closure, Mailbox, Post, Taken};
use super::options::Mode;
use crate::lock;
use crate::runs::Failure;

/// Keeps proxies from closing an idle stream, and shows when a client has gone.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Waiting events are written together, up to about this size.
const WRITE_BYTES: usize = 32 << 10;
/// About what a queued event weighs apart from its text.
const FRAME_OVERHEAD: usize = 64;

/// An event that has no id yet.
pub(crate) struct Line {
    /// `None` for one that every reader gets.
    pub mode: Option<Mode>,
    pub name: String,
    pub data: Value,
}

impl Line {
    pub(crate) fn new(mode: Mode, name: impl Into<String>, data: Value) -> Self {
        Self { mode: Some(mode), name: name.into(), data }
    }

    pub(crate) fn error(failure: &Failure) -> Self {
        Self { mode: None, name: "error".into(), data: json!(failure) }
    }

    /// Compact JSON has no line break, and the narrator allows none in a name.
    fn encode(&self, id: Option<String>) -> String {
        let id = id.map(|id| format!("id: {id}\n")).unwrap_or_default();
        format!("event: {}\ndata: {}\n{id}\n", self.name, self.data)
    }
}

#[derive(Clone)]
struct Frame {
    number: u64,
    mode: Option<Mode>,
    /// The root graph's state, whose last form is the run's result.
    is_state: bool,
    /// The questions or the error that the run ended with.
    is_ending: bool,
    text: Bytes,
}

impl Post for Frame {
    fn weight(&self) -> usize {
        FRAME_OVERHEAD + self.text.len()
    }

    fn is_vital(&self) -> bool {
        self.is_state
    }
}

pub(crate) struct Feed {
    /// Starts each id, and tells it from the ids that the same run had before a restart.
    epoch: Option<String>,
    buffer_bytes: usize,
    state: Mutex<Posted>,
}

struct Posted {
    count: u64,
    /// Empty unless the feed is resumable.
    history: Backlog<Frame>,
    readers: Audience<Frame>,
    closure: Option<Closure>,
    failure: Option<Frame>,
}

impl Feed {
    pub(crate) fn new(is_resumable: bool, buffer_bytes: usize) -> Self {
        let epoch = is_resumable.then(|| format!("{:08x}", Uuid::now_v7().as_u128() as u32));
        let (history, readers) = (Backlog::new(buffer_bytes, 1), Audience::default());
        let state = Mutex::new(Posted { count: 0, history, readers, closure: None, failure: None });
        Self { epoch, buffer_bytes, state }
    }

    pub(crate) fn is_resumable(&self) -> bool {
        self.epoch.is_some()
    }

    pub(crate) fn weight(&self) -> usize {
        lock(&self.state).history.weight()
    }

    /// Whether an event would reach anyone.
    pub(super) fn is_heard(&self) -> bool {
        self.is_resumable() || lock(&self.state).readers.is_present()
    }

    pub(super) fn send(&self, line: &Line) {
        let mut state = lock(&self.state);
        let frame = self.frame(&mut state, line);
        state.readers.send(&frame);
        if self.is_resumable() {
            state.history.push(frame);
        }
    }

    /// Ends the stream with events that no reader loses.
    pub(crate) fn close(&self, last: Vec<Line>) {
        let mut state = lock(&self.state);
        let is_ending = |line: &Line| matches!(line.mode, None | Some(Mode::Updates));
        let frames: Vec<_> = last
            .iter()
            .map(|line| Frame { is_ending: is_ending(line), ..self.frame(&mut state, line) })
            .collect();
        state.readers.close(&frames, Closure::Complete);
        state.closure = Some(Closure::Complete);
        state.failure = frames.last().filter(|frame| frame.mode.is_none()).cloned();
        if self.is_resumable() {
            frames.into_iter().for_each(|frame| state.history.append(frame));
        }
    }

    /// Breaks the readers' connections, which tells them to come back.
    pub(crate) fn break_off(&self) {
        let mut state = lock(&self.state);
        state.readers.close(&[], Closure::BrokenOff);
        state.closure = Some(Closure::BrokenOff);
    }

    /// Reads what follows the event with the id `after`, or without one what is still to come. Any id that is not
    /// of this feed, such as `-1`, stands for its start.
    pub(crate) fn join(&self, after: Option<&str>) -> Reader {
        let mut state = lock(&self.state);
        let backlog = match self.epoch.as_deref().zip(after) {
            Some((epoch, id)) => {
                let seen = id.strip_prefix(epoch).and_then(|rest| rest.strip_prefix('-')?.parse().ok());
                let seen = seen.unwrap_or(0);
                state.history.replay(state.count.saturating_sub(seen), |frame| frame.number > seen)
            }
            None => {
                let mut backlog = Backlog::new(self.buffer_bytes, 1);
                state.failure.iter().for_each(|failure| backlog.append(failure.clone()));
                backlog
            }
        };
        let mailbox = match state.closure {
            None => state.readers.admit(backlog),
            closure => Mailbox::new(backlog, closure),
        };
        Reader { mailbox, modes: Vec::new(), owed: None }
    }

    fn frame(&self, state: &mut Posted, line: &Line) -> Frame {
        state.count += 1;
        let text = line.encode(self.epoch.as_ref().map(|epoch| format!("{epoch}-{}", state.count)));
        // Without spare capacity, which its weight would not count.
        let text = text.into_bytes().into_boxed_slice().into();
        Frame {
            number: state.count,
            mode: line.mode,
            is_state: line.name == "values",
            is_ending: false,
            text,
        }
    }
}

/// One client's view of a feed.
pub(crate) struct Reader {
    mailbox: Arc<Mailbox<Frame>>,
    /// Empty for all.
    modes: Vec<Mode>,
    owed: Option<BoxFuture<'static, Vec<Line>>>,
}

impl Reader {
    /// A stream of just these events.
    pub(crate) fn of(lines: Vec<Line>) -> Self {
        let feed = Feed::new(false, 0);
        let reader = feed.join(None);
        feed.close(lines);
        reader
    }

    pub(crate) fn only(self, modes: Vec<Mode>) -> Self {
        Self { modes, ..self }
    }

    /// Ends with these events if the feed closes before this reader has had a state or an ending from it.
    pub(crate) fn or_ending(self, ending: impl Future<Output = Vec<Line>> + Send + 'static) -> Self {
        Self { owed: Some(ending.boxed()), ..self }
    }

    pub(crate) fn into_body(self) -> impl Stream<Item = io::Result<Bytes>> + Send {
        futures::stream::try_unfold(self, |mut reader| async move {
            Ok(reader.next_write().await?.map(|bytes| (bytes, reader)))
        })
    }

    async fn next_write(&mut self) -> io::Result<Option<Bytes>> {
        let mut text = Vec::new();
        while text.len() < WRITE_BYTES {
            let taken = match self.mailbox.try_take() {
                Some(taken) => taken,
                None if !text.is_empty() => break,
                None => match tokio::time::timeout(HEARTBEAT, self.mailbox.take()).await {
                    Ok(taken) => taken,
                    Err(_) => return Ok(Some(Bytes::from_static(b": heartbeat\n\n"))),
                },
            };
            if matches!(&taken, Taken::Post(frame) if frame.is_state || frame.is_ending) {
                self.owed = None;
            }
            match taken {
                Taken::Post(frame) if self.wants(&frame) => text.extend_from_slice(&frame.text),
                Taken::Post(_) => {}
                Taken::Missed(missed) => {
                    let notice =
                        Line { mode: None, name: "lagged".into(), data: json!({ "missed": missed }) };
                    text.extend_from_slice(notice.encode(None).as_bytes());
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
        self.modes.is_empty() || frame.mode.is_none_or(|mode| self.modes.contains(&mode))
    }
}
