//! Runs on disk, in the store's reserved namespace.
//!
//! A single server's unfinished runs are apart from finished ones, so that a start reads only those.

use std::sync::Arc;

use graph_core::store::{Comparison, RESERVED, Search};
use graph_core::{Error, ErrorKind, Result, Store, ThreadId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::types::{Finished, Job, RunId, RunStatus, Stop};

const QUEUE: [&str; 2] = [RESERVED, "queue"];
/// By thread, the options of its last run. They can hold secrets, so they are there only while the server has a run to
/// start with them.
pub(super) const CARRIED: [&str; 2] = [RESERVED, "carried"];

pub(super) fn history(thread: &ThreadId) -> [&str; 3] {
    [RESERVED, "runs", thread.as_str()]
}

pub(super) struct RunStore(pub Arc<dyn Store>);

/// An unfinished run. Its job is kept as text, so that a cancel can write it again as it was.
#[derive(Deserialize)]
pub(super) struct Queued {
    pub job: Arc<str>,
    pub stop: Option<Stop>,
    /// How many servers have begun it, and not lived to end it or to leave it. The death of the one that accepted
    /// it may show only in the thread.
    #[serde(default)]
    pub deaths: u32,
}

impl RunStore {
    pub(super) async fn queue(&self, id: RunId, job: &str, stop: Option<Stop>, deaths: u32) -> Result<()> {
        self.0.put(&QUEUE, &id.to_string(), json!({ "job": job, "stop": stop, "deaths": deaths })).await
    }

    pub(super) async fn dequeue(&self, id: RunId) -> Result<()> {
        self.0.delete(&QUEUE, &id.to_string()).await
    }

    pub(super) async fn has_unfinished(&self) -> Result<bool> {
        Ok(!self.0.search(Search::within(&QUEUE).limit(1)).await?.is_empty())
    }

    /// In the order in which they must run.
    pub(super) async fn unfinished(&self) -> Result<Vec<(Job, Queued)>> {
        let mut jobs = Vec::new();
        for item in self.0.search(Search::within(&QUEUE)).await? {
            let queued: Queued = decode(item.value)?;
            jobs.push((parse::<Job>(&queued.job)?, queued));
        }
        jobs.sort_by_key(|(job, _)| (job.place, job.info.run_id));
        Ok(jobs)
    }

    pub(super) async fn finish(&self, run: &Finished) -> Result<()> {
        self.0.put(&history(&run.info.thread_id), &run.info.run_id.descending(), to_value(run)?).await
    }

    pub(super) async fn finished(&self, thread: &ThreadId, id: RunId) -> Result<Option<Finished>> {
        self.0.get(&history(thread), &id.descending()).await?.map(|item| decode(item.value)).transpose()
    }

    /// Newest first.
    pub(super) async fn list(
        &self,
        thread: &ThreadId,
        status: Option<RunStatus>,
        limit: usize,
    ) -> Result<Vec<Finished>> {
        let mut search = Search::within(&history(thread)).limit(limit);
        if let Some(status) = status {
            search = search.filter(&["info", "status"], Comparison::Equal, json!(status));
        }
        self.0.search(search).await?.into_iter().map(|item| decode(item.value)).collect()
    }

    pub(super) async fn forget(&self, thread: &ThreadId, id: RunId) -> Result<()> {
        self.0.delete(&history(thread), &id.descending()).await
    }

    pub(super) async fn forget_all(&self, thread: &ThreadId) -> Result<()> {
        let namespace = history(thread);
        let (items, carried) = tokio::try_join!(
            self.0.search(Search::within(&namespace)),
            self.0.get(&CARRIED, thread.as_str())
        )?;
        if carried.is_some() {
            self.0.delete(&CARRIED, thread.as_str()).await?;
        }
        let deletions = items.iter().map(|item| self.0.delete(&namespace, &item.key));
        futures::future::try_join_all(deletions).await.map(drop)
    }
}

pub(super) fn encode(job: &impl Serialize) -> Result<Arc<str>> {
    serde_json::to_string(job).map(Arc::from).map_err(unwritable)
}

pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(unreadable)
}

pub(super) fn to_value(record: &impl Serialize) -> Result<Value> {
    serde_json::to_value(record).map_err(unwritable)
}

pub(super) fn decode<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(unreadable)
}

fn unreadable(error: serde_json::Error) -> Error {
    let why = format!("a saved run cannot be read ({error}); a newer version may have written it");
    Error::new(ErrorKind::Incompatible, why)
}

fn unwritable(error: serde_json::Error) -> Error {
    Error::new(ErrorKind::Encode, format!("the run cannot be saved: {error}"))
}
