//! Puts a run's thread events in its feed.

use std::sync::Arc;

use graph_core::storage::now_ms;
use serde_json::Value;

use super::sequence::{PER_MS, before_run};
use crate::stream::feed::Feed;
use crate::stream::frame::{Address, Frame};
use crate::stream::parts::Parts;
use crate::types::RunId;

/// The method of a run's last frame, which is on no channel. A reader without it may have lost the last state.
pub(super) const END: &str = "end";

pub(super) struct Outlet {
    feed: Arc<Feed>,
    seq: u64,
    /// Once the run has ended, its events must stay before its ending.
    pub is_clock_stopped: bool,
}

impl Outlet {
    pub(super) fn new(feed: Arc<Feed>, run: RunId) -> Self {
        // One number is left for the event that says that the run has started.
        Self { feed, seq: before_run(run) + 1, is_clock_stopped: false }
    }

    pub(super) fn send(&mut self, method: &str, namespace: &[String], data: &Value) {
        self.send_text(Address::new(method, namespace), data.to_string());
    }

    /// `data` is JSON without a line break.
    pub(super) fn send_text(&mut self, mut address: Address, data: impl Into<Parts>) {
        self.seq = (self.seq + 1).max(if self.is_clock_stopped { 0 } else { now_ms() * PER_MS });
        address.seq = self.seq;
        self.feed.send_with(|number| Frame::addressed(address, data.into(), number));
    }
}
