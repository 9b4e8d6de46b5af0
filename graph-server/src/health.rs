//! Whether the database can be written, which only a write can tell.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use graph_core::Store;
use graph_core::store::RESERVED;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::reply::{Refusal, Reply};

const PLACE: [&str; 2] = [RESERVED, "health"];
/// More than a page, so that it needs free space as a checkpoint does.
const PROBE_BYTES: usize = 32 << 10;
/// How long a result is given out. The route needs no key, so it must not cost a write each time.
const FRESH: Duration = Duration::from_secs(1);
/// How long a request waits for a new result before it takes the last.
const PATIENCE: Duration = Duration::from_millis(500);
/// A write that has not ended by then counts as failed.
const STUCK: Duration = Duration::from_secs(10);

pub(crate) struct Health {
    store: Arc<dyn Store>,
    state: watch::Sender<Findings>,
}

#[derive(Default)]
struct Findings {
    has_failed: bool,
    /// When the last probe ended, unless a request has failed since.
    ended: Option<Instant>,
    /// When the probe began that is under way.
    begun: Option<Instant>,
}

impl Health {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, state: watch::Sender::default() }
    }

    /// Has the next check write anew.
    pub(crate) fn doubt(&self) {
        self.state.send_modify(|state| state.ended = None);
    }

    pub(crate) async fn check(&self) -> Reply<()> {
        let is_due = self.state.send_if_modified(|state| {
            let is_due = state.begun.is_none() && state.ended.is_none_or(|ended| ended.elapsed() > FRESH);
            state.begun = state.begun.or(is_due.then(Instant::now));
            is_due
        });
        if is_due {
            tokio::spawn(probe(self.store.clone(), self.state.clone()));
        }
        let _ = timeout(PATIENCE, self.state.subscribe().wait_for(|state| state.begun.is_none())).await;
        let state = self.state.borrow();
        if state.has_failed || state.begun.is_some_and(|begun| begun.elapsed() > STUCK) {
            // The cause can name a file or a host, and this is said to anyone.
            let why = "the database cannot be written; see the server's log";
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why));
        }
        Ok(())
    }
}

async fn probe(store: Arc<dyn Store>, state: watch::Sender<Findings>) {
    let write = async {
        store.put(&PLACE, "probe", "x".repeat(PROBE_BYTES).into()).await?;
        store.delete(&PLACE, "probe").await
    };
    let mut write = std::pin::pin!(write);
    let written = match timeout(STUCK, &mut write).await {
        Ok(written) => written,
        Err(_) => {
            tracing::error!("the database has not answered a write for {STUCK:?}");
            write.await
        }
    };
    let has_failed =
        written.inspect_err(|error| tracing::error!(%error, "the database cannot be written")).is_err();
    state.send_replace(Findings { has_failed, ended: Some(Instant::now()), begun: None });
}
