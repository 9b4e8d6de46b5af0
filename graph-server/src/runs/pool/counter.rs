//! A pool's metrics of runs. Each replica hears of every ending and counts it. It also hears of webhooks to deliver.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Pool;
use super::news::Cursor;
use super::queue::Entry;
use crate::metrics::Metrics;
use crate::records::{Chore, Records};
use crate::types::{RunId, RunStatus};

const TOPIC: &str = "endings";
/// In place of a report. As a number, it is its own JSON.
const NEW_DELIVERY: u8 = 0;
const KEEP: Duration = Duration::from_secs(120);
const A_READ: usize = 1024;
const WAIT: Duration = Duration::from_secs(30);
/// Whoever finishes a run for a process that died reports it again, so this many are remembered.
const REMEMBERED: usize = 65_536;

/// Processes of two releases exchange it during an upgrade, so a new field needs a default.
#[derive(Serialize, Deserialize)]
struct Report {
    run: RunId,
    status: RunStatus,
    /// How long its last attempt ran, if that got to the end.
    time: Option<Duration>,
}

impl Pool {
    pub(super) async fn report_delivery(&self) {
        self.announce(TOPIC, &NEW_DELIVERY, KEEP).await;
    }

    /// Reports the entry's verdict, if it has one.
    pub(super) async fn report(&self, entry: &Entry, time: Option<Duration>) {
        if let Some(verdict) = &entry.verdict {
            self.announce(TOPIC, &Report { run: entry.id(), status: verdict.run.info.status, time }, KEEP)
                .await;
        }
    }
}

pub(super) struct RunCounter(Cursor);

impl RunCounter {
    /// From now on.
    pub(super) async fn start(pool: &Pool) -> graph_core::Result<Self> {
        let mut cursor = pool.cursor(TOPIC.into());
        cursor.skip_past().await.map(|()| Self(cursor))
    }

    pub(super) async fn run(mut self, metrics: &Metrics, records: &Records) {
        let (mut seen, mut order) = (HashSet::new(), VecDeque::new());
        loop {
            for message in self.0.read(A_READ, WAIT).await {
                if message.body.parse::<u8>() == Ok(NEW_DELIVERY) {
                    records.news(Chore::Delivery).notify_one();
                }
                let Ok(Report { run, status, time }) = serde_json::from_str(&message.body) else { continue };
                if !seen.insert(run) {
                    continue;
                }
                order.push_back(run);
                if order.len() > REMEMBERED
                    && let Some(oldest) = order.pop_front()
                {
                    seen.remove(&oldest);
                }
                metrics.count_run(status, time);
            }
        }
    }
}
