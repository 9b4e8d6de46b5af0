//! How often each user may do something. The count is in the database, so it holds across restarts and replicas.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use graph_core::Store;
use graph_core::storage::now_ms;
use graph_core::store::RESERVED;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::reply::{Refusal, Reply};

/// A count in each period. Periods are counted from 1970, so a day begins at midnight UTC.
#[derive(Clone, Copy)]
pub(crate) struct Rate {
    pub count: u64,
    pub period: Duration,
}

/// A user's item. Each period replaces the last.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Taken {
    ends_ms: u64,
    count: u64,
}

/// What this process has taken from a user's count, and not yet used.
#[derive(Default)]
struct Held {
    left: u64,
    /// The database has no more, so it need not be asked again in this period.
    is_all: bool,
}

type Turn = Arc<tokio::sync::Mutex<Held>>;

pub(crate) struct RateLimit {
    store: Arc<dyn Store>,
    /// In the plural. It also names the items' namespace.
    what: &'static str,
    rate: Rate,
    /// How many are taken with one write. A process that stops takes the rest of them along.
    batch: u64,
    /// The end of the period, and what is held in it for each user.
    held: Mutex<(u64, HashMap<String, Turn>)>,
}

impl RateLimit {
    /// A request may write nothing, so most must not cost a write.
    pub(crate) fn of_requests(store: Arc<dyn Store>, rate: Rate) -> Self {
        Self { store, what: "requests", rate, batch: (rate.count / 50).max(1), held: Mutex::default() }
    }

    pub(crate) fn of_runs(store: Arc<dyn Store>, rate: Rate) -> Self {
        Self { store, what: "runs", rate, batch: 1, held: Mutex::default() }
    }

    /// Counts one, or refuses with 429.
    pub(crate) async fn take(&self, user: &str) -> Reply<()> {
        let (ends_ms, turn) = self.turn(user);
        let mut held = turn.lock().await;
        if held.left == 0 && !held.is_all {
            held.left = self.take_batch(user, ends_ms).await?;
            held.is_all = held.left == 0;
        }
        if held.left == 0 {
            let Rate { count, period } = self.rate;
            let (period, wait) =
                (humantime::format_duration(period), ends_ms.saturating_sub(now_ms()) / 1000 + 1);
            let why = format!(
                "a user's limit of {count} {} in {period} is reached; try again in {wait} s",
                self.what
            );
            return Err(Refusal { retry_after: wait, ..Refusal::new(StatusCode::TOO_MANY_REQUESTS, why) });
        }
        held.left -= 1;
        Ok(())
    }

    /// For one that was counted and then refused for another cause.
    pub(crate) async fn give_back(&self, user: &str) {
        let (_, turn) = self.turn(user);
        turn.lock().await.left += 1;
    }

    fn turn(&self, user: &str) -> (u64, Turn) {
        let (period_ms, now) =
            (u64::try_from(self.rate.period.as_millis()).unwrap_or(u64::MAX).max(1), now_ms());
        let (ends_ms, users) = &mut *self.held.lock();
        if now >= *ends_ms {
            (*ends_ms, *users) = ((now - now % period_ms).saturating_add(period_ms), HashMap::new());
        }
        (*ends_ms, users.entry(user.to_owned()).or_default().clone())
    }

    async fn take_batch(&self, user: &str, ends_ms: u64) -> graph_core::Result<u64> {
        let period = self.rate.period.as_millis().to_string();
        let namespace = [RESERVED, "rates", self.what, period.as_str()];
        loop {
            let item = self.store.get(&namespace, user).await?;
            let version = item.as_ref().map(|item| item.version);
            let taken = item.and_then(|item| serde_json::from_value::<Taken>(item.value).ok());
            // A replica whose clock is behind must not start the period again.
            let mut taken =
                taken.filter(|taken| taken.ends_ms >= ends_ms).unwrap_or(Taken { ends_ms, count: 0 });
            let batch = self.batch.min(self.rate.count.saturating_sub(taken.count));
            taken.count += batch;
            if batch == 0 || self.store.compare_and_put(&namespace, user, version, json!(taken)).await? {
                return Ok(batch);
            }
        }
    }
}
