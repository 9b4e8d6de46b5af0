//! One run's stream, with any number of readers.

use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use super::frame::{Frame, SseEvent};
use super::mailbox::{Audience, Backlog, Closure, Mailbox};
use super::reader::Reader;
use crate::unread::Holder;

pub(crate) struct Feed {
    /// Starts each id, and tells it from the ids that the same run had before a restart.
    epoch: Option<String>,
    is_resumable: bool,
    /// Its events are copied for other processes, so each weighs its whole text.
    is_tapped: bool,
    buffer_bytes: usize,
    state: Mutex<Posted>,
}

struct Posted {
    count: u64,
    /// Empty unless the feed is resumable.
    history: Backlog<Frame>,
    readers: Audience<Frame>,
    /// The tap has no client behind it.
    is_muted: bool,
    closure: Option<Closure>,
    failure: Option<Frame>,
}

impl Feed {
    pub(crate) fn new(is_resumable: bool, buffer_bytes: usize) -> Self {
        let epoch = is_resumable.then(|| format!("{:08x}", Uuid::now_v7().as_u128() as u32));
        Self::with(epoch, is_resumable, buffer_bytes)
    }

    /// A worker's feed, whose events go to the mailbox and are not kept. It starts unheard.
    pub(crate) fn tapped(epoch: Option<String>, buffer_bytes: usize) -> (Self, Arc<Mailbox<Frame>>) {
        let feed = Self { is_tapped: true, ..Self::with(epoch, false, buffer_bytes) };
        let tap = feed.state.lock().readers.admit(Backlog::new(buffer_bytes, 1));
        feed.set_heard(false);
        (feed, tap)
    }

    fn with(epoch: Option<String>, is_resumable: bool, buffer_bytes: usize) -> Self {
        let (history, readers) = (Backlog::new(buffer_bytes, 1), Audience::default());
        let state = Posted { count: 0, history, readers, is_muted: false, closure: None, failure: None };
        Self { epoch, is_resumable, is_tapped: false, buffer_bytes, state: Mutex::new(state) }
    }

    pub(crate) fn is_resumable(&self) -> bool {
        self.is_resumable
    }

    pub(crate) fn set_heard(&self, is_heard: bool) {
        self.state.lock().is_muted = !is_heard;
    }

    pub(crate) fn weight(&self) -> usize {
        self.state.lock().history.weight()
    }

    /// Whether an event would reach anyone.
    pub(crate) fn is_heard(&self) -> bool {
        self.is_resumable() || {
            let mut state = self.state.lock();
            !state.is_muted && state.readers.is_present()
        }
    }

    pub(super) fn send(&self, line: &SseEvent) {
        self.send_with(|number| Frame::new(line, self.epoch.as_deref(), number));
    }

    /// Sends the frame that `make` gives for the next number.
    pub(super) fn send_with(&self, make: impl FnOnce(u64) -> Frame) {
        let mut state = self.state.lock();
        state.count += 1;
        let mut frame = make(state.count);
        if self.is_tapped {
            frame.text.shared = 0;
        }
        state.readers.send(&frame);
        if self.is_resumable() {
            state.history.push(frame);
        }
    }

    /// Numbers the events that end the stream, and does not send them.
    pub(crate) fn seal(&self, last: &[SseEvent]) -> Vec<Frame> {
        self.number_closing(&mut self.state.lock(), last)
    }

    fn number_closing(&self, state: &mut Posted, last: &[SseEvent]) -> Vec<Frame> {
        let frame = |line| {
            state.count += 1;
            Frame::closing(line, self.epoch.as_deref(), state.count)
        };
        last.iter().map(frame).collect()
    }

    /// Ends the stream with events that no reader loses.
    pub(crate) fn close(&self, last: Vec<SseEvent>) {
        let mut state = self.state.lock();
        let frames = self.number_closing(&mut state, &last);
        state.readers.close(&frames, Closure::Complete);
        state.closure = Some(Closure::Complete);
        state.failure = frames.last().filter(|frame| frame.mode.is_none()).cloned();
        if self.is_resumable() {
            frames.into_iter().for_each(|frame| state.history.append(frame));
        }
    }

    /// Breaks the readers' connections, which tells them to come back.
    pub(crate) fn break_off(&self) {
        let mut state = self.state.lock();
        state.readers.close(&[], Closure::BrokenOff);
        state.closure = Some(Closure::BrokenOff);
    }

    /// Reads what follows the event with the id `after`, or without one what is still to come. Any id that is not
    /// of this feed, such as `-1`, stands for its start.
    pub(crate) fn join(&self, after: Option<&str>) -> Reader {
        let mut state = self.state.lock();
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
        Reader::new(mailbox)
    }
}

/// A resumable stream's past. Once the run has ended, that counts among the recent runs instead.
impl Holder for Feed {
    fn held(&self) -> (usize, u64) {
        let state = self.state.lock();
        (if state.closure.is_none() { state.history.spare_weight() } else { 0 }, 0)
    }

    fn shed(&self) {
        self.state.lock().history.shrink_to(0);
    }
}
