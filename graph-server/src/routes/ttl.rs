//! A thread's `ttl`.

use std::time::Duration;

use graph_core::ThreadRecord;
use graph_core::storage::now_ms;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::app::App;
use crate::records::{Lifetime, OnExpiry};
use crate::reply::{Refusal, Reply};
use crate::types::time;

/// How long a thread lasts after it was last run or edited.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ttl {
    #[schemars(with = "f64")]
    ttl: Minutes,
    #[serde(default)]
    strategy: OnExpiry,
}

/// It holds milliseconds.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Minutes(u64);

impl TryFrom<f64> for Minutes {
    type Error = &'static str;

    fn try_from(minutes: f64) -> Result<Self, Self::Error> {
        let time = Duration::try_from_secs_f64(minutes * 60.0).ok().filter(|time| !time.is_zero());
        let time = time.ok_or("expected a number of minutes above 0")?;
        Ok(Self(u64::try_from(time.as_millis()).unwrap_or(u64::MAX)))
    }
}

impl Ttl {
    pub(super) async fn set(self, app: &App, thread: &ThreadRecord) -> Reply<()> {
        let (ms, on_expiry, thread_created_ms) = (self.ttl.0, self.strategy, thread.created_ms);
        let lifetime = Lifetime { ms, on_expiry, set_ms: now_ms(), thread_created_ms, pruned_as_of_ms: 0 };
        app.records.set_lifetime(thread, &lifetime).await.map_err(Refusal::from)
    }

    /// A request to create a thread can be repeated, and then leaves the lifetime that the thread has.
    pub(super) async fn set_first(self, app: &App, thread: &ThreadRecord) -> Reply<()> {
        if app.records.lifetime(thread).await?.is_some() { Ok(()) } else { self.set(app, thread).await }
    }
}

/// The thread's own lifetime, or null.
pub(super) async fn shown(app: &App, thread: &ThreadRecord) -> Reply<Value> {
    let show = |lifetime: Lifetime| {
        let (minutes, end) = (lifetime.ms as f64 / 60_000.0, time(lifetime.end_ms(thread)));
        json!({ "strategy": lifetime.on_expiry, "ttl_minutes": minutes, "expires_at": end })
    };
    Ok(app.records.lifetime(thread).await?.map(show).unwrap_or_default())
}
