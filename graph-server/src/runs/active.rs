//! A run between its acceptance and its end.

use std::sync::{Arc, Mutex};

use graph_core::event::Values;
use graph_core::{Interrupt, Result};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::lane::Lane;
use super::record::{Job, RunId, RunInfo, Stop};
use crate::lock;
use crate::stream::Feed;

pub(crate) struct Active {
    pub id: RunId,
    pub feed: Arc<Feed>,
    pub(super) place: u64,
    pub(super) lane: Arc<Lane>,
    /// Its job as the ledger has it.
    pub(super) saved: Arc<str>,
    pub(super) info: Mutex<RunInfo>,
    /// Told when the runs ahead of it have ended.
    pub(super) turn: Notify,
    pub(super) stopped: CancellationToken,
    stop: Mutex<Option<Stop>>,
    end: watch::Sender<Option<End>>,
}

/// How a run left this process.
#[derive(Clone)]
pub(crate) enum End {
    Ended(Arc<Ending>),
    /// The server is stopping. The next one carries the run on.
    Suspended,
}

/// How a run ended.
pub(crate) struct Ending {
    pub run: RunInfo,
    pub is_rolled_back: bool,
    /// It stopped at a question or a breakpoint.
    pub is_paused: bool,
    pub interrupts: Vec<Interrupt>,
    pub(super) output: Option<Output>,
}

/// A graph's output, which is made into JSON only if somebody asks.
pub(super) enum Output {
    Live(Values),
    Loaded(Value),
}

impl Ending {
    /// The output of a run that succeeded.
    pub(crate) fn values(&self) -> Option<Value> {
        self.try_values().and_then(Result::ok)
    }

    /// Whether an earlier process did all of the run.
    pub(crate) fn is_loaded(&self) -> bool {
        matches!(self.output, Some(Output::Loaded(_)))
    }

    pub(crate) fn try_values(&self) -> Option<Result<Value>> {
        self.output.as_ref().map(|output| match output {
            Output::Live(values) => values.to_json(),
            Output::Loaded(values) => Ok(values.clone()),
        })
    }
}

impl Active {
    pub(super) fn new(job: &Job, saved: Arc<str>, lane: Arc<Lane>, buffer_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            id: job.info.run_id,
            feed: Arc::new(Feed::new(job.info.kwargs.stream_resumable, buffer_bytes)),
            place: job.place,
            lane,
            saved,
            info: Mutex::new(job.info.clone()),
            turn: Notify::new(),
            stopped: CancellationToken::new(),
            stop: Mutex::default(),
            end: watch::Sender::new(None),
        })
    }

    pub(crate) fn info(&self) -> RunInfo {
        lock(&self.info).clone()
    }

    pub(crate) async fn ended(&self) -> End {
        let mut end = self.end.subscribe();
        let end = end.wait_for(Option::is_some).await;
        end.ok().and_then(|end| end.clone()).unwrap_or(End::Suspended)
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(*self.end.borrow(), Some(End::Ended(_)))
    }

    pub(super) fn end(&self, end: End) {
        self.end.send_replace(Some(end));
    }

    pub(super) fn stop(&self) -> Option<Stop> {
        *lock(&self.stop)
    }

    pub(super) fn request_stop(&self, stop: Stop) {
        let mut current = lock(&self.stop);
        *current = (*current).max(Some(stop));
        self.stopped.cancel();
    }
}
