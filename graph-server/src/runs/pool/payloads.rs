//! What is too large for a queue: the jobs of unfinished runs, and the endings of temporary ones.

use std::sync::Arc;
use std::time::Duration;

use graph_core::storage::now_ms;
use graph_core::store::{Item, Listing, RESERVED, Search};
use graph_core::{Interrupt, Result, Store, ThreadId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::queue::PoolQueue;
use crate::runs::run_store::{decode, encode, parse};
use crate::types::{Ending, Finished, Job, Output, RunId, StateJson};

const JOBS: [&str; 2] = [RESERVED, "jobs"];
const REMAINS: [&str; 2] = [RESERVED, "remains"];
/// How long remains are kept, and a job that no queue names: its replica may be about to queue it.
const KEEP: Duration = Duration::from_secs(300);
const PAGE: usize = 64;

fn jobs(thread: &str) -> [&str; 3] {
    [JOBS[0], JOBS[1], thread]
}

/// Each record is one text, so that its depth is no concern of the store's.
#[derive(Deserialize)]
struct StoredJob {
    text: String,
}

/// An ending that cannot be recalled from its thread.
#[derive(Serialize, Deserialize)]
struct Remains {
    run: Finished,
    is_paused: bool,
    interrupts: Vec<Interrupt>,
    output: Option<Value>,
}

pub(super) fn remains_of(ending: &Ending) -> Result<Arc<str>> {
    let (run, interrupts) = (ending.finished(), ending.interrupts.clone());
    encode(&Remains { run, is_paused: ending.is_paused, interrupts, output: ending.values() })
}

pub(super) struct PayloadStore(pub Arc<dyn Store>);

impl PayloadStore {
    async fn get<T: serde::de::DeserializeOwned>(&self, namespace: &[&str], key: &str) -> Result<Option<T>> {
        let item = self.0.get(namespace, key).await?;
        item.map(|item| parse(&decode::<StoredJob>(item.value)?.text)).transpose()
    }

    pub(super) async fn put_job(&self, thread: &ThreadId, key: &str, job: &str) -> Result<()> {
        self.0.put(&jobs(thread.as_str()), key, json!({ "text": job })).await
    }

    pub(super) async fn job(&self, thread: &ThreadId, key: &str) -> Result<Option<Job>> {
        self.get(&jobs(thread.as_str()), key).await
    }

    pub(super) async fn remove_job(&self, thread: &ThreadId, key: &str) -> Result<()> {
        self.0.delete(&jobs(thread.as_str()), key).await
    }

    pub(super) async fn threads_with_jobs(&self) -> Result<Vec<ThreadId>> {
        let namespaces = self.0.list_namespaces(Listing::under(&JOBS)).await?;
        Ok(namespaces.into_iter().filter_map(|mut labels| labels.pop()).map(ThreadId::from).collect())
    }

    /// Removes the jobs of runs whose replica died before it had accepted them.
    pub(super) async fn remove_strays(&self, thread: &ThreadId, queue: &PoolQueue) -> Result<()> {
        let items = self.0.search(Search::within(&jobs(thread.as_str()))).await?;
        for item in
            items.iter().filter(|item| is_old(item) && queue.runs.iter().all(|run| run.job != item.key))
        {
            self.remove_job(thread, &item.key).await?;
        }
        Ok(())
    }

    pub(super) async fn put_remains(&self, id: RunId, remains: &str) -> Result<()> {
        self.0.put(&REMAINS, &id.to_string(), json!({ "text": remains })).await
    }

    pub(super) async fn remains(&self, id: RunId) -> Result<Option<Ending>> {
        Ok(self.get(&REMAINS, &id.to_string()).await?.map(
            |Remains { run, is_paused, interrupts, output }| Ending {
                is_paused,
                interrupts,
                output: output.map(StateJson::Built).map(Output::Loaded),
                ..run.into()
            },
        ))
    }

    /// Ids sort by age, so only the first few are read unless they have expired.
    pub(super) async fn expire_remains(&self) -> Result<()> {
        loop {
            let mut items = self.0.search(Search::within(&REMAINS).limit(PAGE)).await?;
            items.retain(is_old);
            if items.is_empty() {
                return Ok(());
            }
            futures::future::try_join_all(items.iter().map(|item| self.0.delete(&REMAINS, &item.key)))
                .await?;
        }
    }
}

fn is_old(item: &Item) -> bool {
    Duration::from_millis(now_ms().saturating_sub(item.updated_ms)) > KEEP
}
