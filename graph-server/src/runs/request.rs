//! From a request to a job.

use std::sync::Arc;
use std::time::Duration;

use graph_core::housekeeping::IfExists;
use graph_core::wire::Start;
use graph_core::{ErrorKind, ThreadId, ThreadRecord};
use serde_json::{Map, Value};

use super::services::Services;
use super::{busy, run_store};
use crate::access::Access;
use crate::protocol;
use crate::reply::{Refusal, Reply};
use crate::types::{Job, RunId, RunInfo, RunOptions, RunStatus, Strategy, StreamOptions, now};

/// How often, and how far apart, it is tried to create a thread that another process is creating.
const CREATIONS: (usize, Duration) = (40, Duration::from_millis(25));

/// A request for a run.
pub(crate) struct RunRequest {
    pub thread: ThreadId,
    pub creates_thread: bool,
    /// Not admitted yet.
    pub start: Start,
    pub terms: RunOptions,
    pub strategy: Strategy,
    pub metadata: Map<String, Value>,
    pub stream: StreamOptions,
    /// Whether the caller reads its events, from the first on.
    pub is_watched: bool,
}

/// A run that may be accepted. Nothing of it is saved yet.
pub(super) struct Draft {
    pub job: Job,
    /// The job as text.
    pub saved: Arc<str>,
    /// The metadata of its thread, if that has to be created.
    new_thread: Option<Map<String, Value>>,
}

impl Draft {
    pub(super) fn found_thread(&self) -> bool {
        self.new_thread.is_none()
    }
}

fn access_of(terms: &RunOptions) -> Access {
    Access::of(terms.caller.as_deref().cloned())
}

impl Services {
    /// Checks an order. `place` is the one after the thread's unfinished runs, if it has any.
    pub(super) async fn draft(&self, request: RunRequest, place: Option<u64>) -> Reply<Draft> {
        let RunRequest { thread, start, terms, strategy, .. } = request;
        let served = self.graphs.by_name(&terms.graph).ok_or_else(|| self.graphs.unknown(&terms.graph))?;
        let (record, access) = (self.archive.thread(&thread).await?, access_of(&terms));
        access.check(record.as_ref())?;
        let is_new = record.is_none();
        if is_new && !request.creates_thread {
            return Err(protocol::unknown_thread(&thread));
        } else if is_new {
            protocol::check_new_id(&thread)?;
        }
        if place.is_some() && strategy == Strategy::Reject {
            return Err(busy(&thread));
        }
        // The graph's `admit` hooks run here, so what they remove never reaches the disk.
        let start =
            served.graph.thread(&thread).prepare(start).await.map_err(|error| match error.kind() {
                ErrorKind::UnknownThread => {
                    Refusal::invalid("the thread has nothing to go on from; give `input`")
                }
                _ => error.into(),
            })?;
        let created_at = now();
        let info = RunInfo {
            run_id: RunId::generate(),
            thread_id: thread.clone(),
            assistant_id: terms.assistant.as_ref().unwrap_or(&served.id).clone(),
            graph_id: terms.assistant.is_some().then(|| served.name.clone()),
            status: RunStatus::Pending,
            metadata: request.metadata,
            kwargs: request.stream,
            multitask_strategy: strategy,
            updated_at: created_at.clone(),
            created_at,
            error: None,
            owner: record.as_ref().map_or(access.owner(), ThreadRecord::owner).map(str::to_owned),
        };
        let job = Job { info: info.clone(), place: place.unwrap_or(0), terms, start };
        Ok(Draft { saved: run_store::encode(&job)?, job, new_thread: is_new.then(|| served.labels()) })
    }

    /// Creates the draft's thread, if it needs one.
    pub(super) async fn make_room(&self, draft: &Draft) -> Reply<()> {
        if let Some(labels) = &draft.new_thread {
            let (access, mut labels) = (access_of(&draft.job.terms), labels.clone());
            access.own(&mut labels);
            // Another replica may have created it for someone else.
            access
                .check(Some(&self.create_thread(&draft.job.info.thread_id, labels, IfExists::Keep).await?))?;
        }
        Ok(())
    }

    /// Creates a thread whose id was found unused. Records of runs are dropped that an earlier thread of that id
    /// left, which was deleted by other means than the server.
    pub(super) async fn create_thread(
        &self,
        thread: &ThreadId,
        metadata: Map<String, Value>,
        if_exists: IfExists,
    ) -> Reply<ThreadRecord> {
        protocol::check_new_id(thread)?;
        self.run_store.forget_all(thread).await?;
        for _ in 1..CREATIONS.0 {
            match self.archive.create(thread, metadata.clone(), if_exists).await {
                Err(error) if error.kind() == ErrorKind::Busy => tokio::time::sleep(CREATIONS.1).await,
                created => return Ok(created?),
            }
        }
        Ok(self.archive.create(thread, metadata, if_exists).await?)
    }
}
