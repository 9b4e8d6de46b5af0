//! Starting one run for each of a cron's due times.
//!
//! The cron and the queue share no transaction. But a cron moves past a due time before that time's run leaves its
//! queue, so a cron that is still due has either no run or one in the queue. A process first takes the cron, which
//! changes its version, and then looks in the queue. It adds a run only while the cron still has that version.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use graph_core::ThreadId;
use graph_core::storage::now_ms;
use graph_core::store::Expect;
use serde_json::json;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use super::{Next, RETRY, from_now};
use crate::access::Access;
use crate::app::App;
use crate::records::{Cron, Hold};
use crate::reply::Reply;
use crate::routes::cron_request;
use crate::types::{Firing, time};

/// How long other replicas leave a due time to the one that has taken it.
const HOLD: Duration = Duration::from_secs(10);
/// A cron whose runs take longer than its period waits at this many, and does not fill the server's queue.
const MAX_UNFINISHED: usize = 10;
/// A due time waits this long for its user's limit on runs to start again, and is otherwise skipped.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Keys in the metadata of its runs.
const CRON_ID: &str = "cron_id";
const SCHEDULED_AT: &str = "scheduled_at";

pub(super) async fn start_run(app: &App, id: &str, is_pooled: bool) -> Next {
    let (records, all) = (&app.records, Access::default());
    let Some((mut cron, item)) = records.cron(&all, id).await? else { return Ok(None) };
    let Some(at_ms) = cron.next_ms.filter(|at_ms| *at_ms <= now_ms()) else { return Ok(cron.next_ms) };
    if let Some(hold) = cron.hold.as_ref().filter(|hold| is_pooled && hold.until_ms > now_ms()) {
        return Ok(Some(hold.until_ms));
    }
    let thread = match &cron.thread {
        Some((thread, created_ms)) => match app.archive.thread(thread).await? {
            Some(record) if record.created_ms == *created_ms => record.id,
            // A program without a server has deleted it.
            _ => return Ok(records.remove_cron(&cron).await.map(|()| None)?),
        },
        // The same in each try, so that its queue can be found.
        None => Uuid::new_v8(xxh3_128(format!("{id}/{at_ms}").as_bytes()).to_be_bytes()).to_string().into(),
    };

    cron.hold = Some(Hold { token: Uuid::now_v7().to_string(), until_ms: from_now(HOLD) });
    if !records.save_cron(&cron, Expect::Version(item.version)).await? {
        return Ok(Some(now_ms()));
    }
    let mut queued: Vec<_> =
        app.runs.unfinished(&thread).await?.iter().map(|run| run.info().metadata).collect();
    queued.retain(|metadata| metadata.get(CRON_ID).is_some_and(|cron| cron == id));
    if !queued.iter().any(|metadata| metadata.get(SCHEDULED_AT) == Some(&json!(time(at_ms)))) {
        if queued.len() >= MAX_UNFINISHED {
            return Ok(Some(from_now(RETRY)));
        }
        let is_taken = |found: &Cron| found.hold == cron.hold && found.next_ms == Some(at_ms);
        let Some((mut cron, guard)) = records.cron(&all, id).await?.filter(|(found, _)| is_taken(found))
        else {
            return Ok(Some(now_ms()));
        };
        let unchanged = Expect::Version(guard.version);
        let firing = Firing { cron: id.to_owned(), at_ms, guard: Some(Arc::new(guard)) };
        if let Err(refusal) = submit(app, &cron, thread, firing).await {
            // After a failure of the database, the run may be in the queue all the same.
            if refusal.status.is_server_error() {
                return Err(refusal);
            }
            let wait = Duration::from_secs(refusal.retry_after);
            let next_ms = if refusal.status == StatusCode::TOO_MANY_REQUESTS && wait <= LONGEST_WAIT {
                (cron.last_error, cron.hold) = (Some(refusal.detail), None);
                from_now(wait.max(RETRY))
            } else {
                cron.pass(at_ms, Some(refusal.detail));
                now_ms()
            };
            records.save_cron(&cron, unchanged).await?;
            return Ok(Some(next_ms));
        }
    }
    records.mark_started(id, at_ms).await?;
    Ok(records.cron(&all, id).await?.and_then(|(cron, _)| cron.next_ms))
}

async fn submit(app: &App, cron: &Cron, thread: ThreadId, firing: Firing) -> Reply<()> {
    let app = match cron.caller.clone() {
        Some(saved) => app.seen_by(app.runs.confirm(saved).await?),
        None => app.clone(),
    };
    let mut request = cron_request(&app, cron).await?;
    request.thread = thread;
    request.metadata.insert(CRON_ID.into(), json!(cron.id));
    request.metadata.insert(SCHEDULED_AT.into(), json!(time(firing.at_ms)));
    request.terms.afterwards.get_or_insert_default().firing = Some(firing);
    app.runs.submit(request).await.map(drop)
}
