//! Expiring threads that have been idle for their lifetime.

use std::sync::Weak;
use std::time::Duration;

use axum::http::StatusCode;
use graph_core::storage::now_ms;
use graph_core::store::Expect;
use graph_core::{Status, ThreadId, ThreadRecord};

use super::{Next, from_now};
use crate::app::{App, Shared};
use crate::records::OnExpiry;
use crate::reply::Reply;

/// However short a lifetime is, the least pause before a busy thread is looked at again, and before any other is.
const SOON: Duration = Duration::from_secs(1);
const LATER: Duration = Duration::from_secs(60);
const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);

/// Looks at a thread that has a lifetime of its own.
pub(super) async fn expire(app: &App, thread: ThreadId) -> Next {
    let records = &app.records;
    let Some((mut lifetime, item)) = records.stored_lifetime(&thread).await? else { return Ok(None) };
    let unchanged = Expect::Version(item.version);
    let Some(record) = app.archive.thread(&thread).await?.filter(|record| lifetime.is_of(record)) else {
        return Ok((!records.remove_lifetime(&thread, unchanged).await?).then(now_ms));
    };
    if lifetime.end_ms(&record) > now_ms() {
        return Ok(Some(lifetime.end_ms(&record)));
    }
    // Whatever happens to the thread next starts its time again.
    let time = Duration::from_millis(lifetime.ms);
    if record.wake.is_some() || lifetime.pruned_as_of_ms == record.updated_ms {
        return Ok(Some(from_now(time.max(LATER))));
    }
    if !try_expiry(app, &record, lifetime.on_expiry).await? {
        return Ok(Some(from_now(time.max(SOON))));
    }
    if lifetime.on_expiry == OnExpiry::Delete {
        return Ok(None);
    }
    lifetime.pruned_as_of_ms = record.updated_ms;
    records.save_lifetime(&thread, &lifetime, unchanged).await?;
    Ok(Some(from_now(time.max(SOON))))
}

/// `false` if the thread is in use, or gone.
async fn try_expiry(app: &App, record: &ThreadRecord, how: OnExpiry) -> Reply<bool> {
    match app.runs.expire_thread(record, how).await {
        Err(refusal) if matches!(refusal.status, StatusCode::CONFLICT | StatusCode::NOT_FOUND) => Ok(false),
        expired => expired.map(|()| true),
    }
}

/// Applies the server's lifetime to the threads that have none. Their runs store nothing for it, so they are searched for.
pub(super) async fn sweep(app: Weak<Shared>, ttl: Duration) {
    while let Some(app) = app.upgrade() {
        match app.archive.search().older_than(ttl).without_metadata().await {
            Ok(old) => {
                for thread in &old {
                    if let Err(refusal) = expire_by_default(&app, thread).await {
                        tracing::warn!(thread = %thread.id, why = refusal.detail, "a thread could not be expired");
                    }
                }
            }
            Err(error) => tracing::warn!(%error, "the threads that have expired cannot be read"),
        }
        drop(app);
        tokio::time::sleep((ttl / 10).clamp(SOON, LONGEST_BETWEEN_SWEEPS)).await;
    }
}

async fn expire_by_default(app: &App, found: &ThreadRecord) -> Reply<()> {
    let Some(record) = app.archive.thread(&found.id).await? else { return Ok(()) };
    // The command line and the library can have threads in the same database.
    let is_served = record.status == Status::Empty || record.metadata.contains_key("graph_id");
    if is_served && record.wake.is_none() && app.records.lifetime(&record).await?.is_none() {
        try_expiry(app, found, OnExpiry::Delete).await?;
    }
    Ok(())
}
