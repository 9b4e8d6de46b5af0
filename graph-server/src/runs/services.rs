//! What every process that handles runs has: the database and the graphs.

use std::sync::Arc;

use graph_core::wire::JsonGraph;
use graph_core::{Archive, Checkpointer, ErrorKind, Result, Store, ThreadId};
use tokio::sync::Notify;

use super::run_store::RunStore;
use super::sequel::WOKEN_BY;
use super::unknown_run;
use crate::fence::Fenced;
use crate::graphs::Graphs;
use crate::records::Records;
use crate::reply::Reply;
use crate::settings::ErrorCodes;
use crate::types::{Afterwards, Ending, Failure, Finish, Finished, Job, Output, RunId};

/// The code of a run that is refused because the files on disk are not those of its checkpoint.
const FILES_DIFFER: &str = "FILES_DIFFER";
const HOW_TO_REWIND: &str =
    "Over HTTP, a rewind is a POST of the `checkpoint_id` to /threads/{thread_id}/rewind.";

pub(crate) struct Services {
    pub archive: Archive,
    pub graphs: Arc<Graphs>,
    pub records: Records,
    pub(super) checkpointer: Arc<dyn Checkpointer>,
    pub(super) run_store: RunStore,
    /// Told when this process has done something that may make a thread due.
    pub(super) has_news: Arc<Notify>,
    error_codes: Option<ErrorCodes>,
}

impl Services {
    /// The database becomes the graphs' checkpointer and store.
    pub(crate) fn new(
        database: &Database,
        graphs: Vec<(String, JsonGraph)>,
        error_codes: Option<ErrorCodes>,
    ) -> crate::Result<Arc<Self>> {
        let (checkpointer, store) = (database.checkpointer.clone(), Arc::new(Fenced(database.store.clone())));
        let attach = |(name, graph): (String, JsonGraph)| {
            (name, graph.with_checkpointer(checkpointer.clone()).with_store(store.clone()))
        };
        let graphs = Arc::new(Graphs::new(graphs.into_iter().map(attach).collect())?);
        let (archive, run_store) = (Archive::new(checkpointer.clone()), RunStore(database.store.clone()));
        let records = Records::new(database.store.clone());
        Ok(Arc::new(Self {
            archive,
            graphs,
            records,
            checkpointer,
            run_store,
            has_news: Arc::default(),
            error_codes,
        }))
    }

    pub(super) fn failed(&self, error: &graph_core::Error) -> Finish {
        let code = self.error_codes.and_then(|code_of| code_of(error));
        Finish::Failed(match code {
            Some(FILES_DIFFER) => Failure::new(FILES_DIFFER, format!("{error}. {HOW_TO_REWIND}")),
            Some(code) => Failure::new(code, error.to_string()),
            None => error.into(),
        })
    }

    /// Saves a run's webhook, and moves its cron on. It must come before the run leaves its queue, and is safe to repeat.
    pub(super) async fn settle(&self, afterwards: &Afterwards, ending: &Ending) -> Result<()> {
        let settling = async {
            if let Some(firing) = &afterwards.firing {
                self.records.mark_started(&firing.cron, firing.at_ms).await?;
            }
            // A run that found nothing to wake has left no trace.
            let is_void = ending.is_rolled_back && ending.run.metadata.contains_key(WOKEN_BY);
            match &afterwards.webhook {
                Some(url) if !is_void => self.records.add_delivery(url, ending).await,
                _ => Ok(()),
            }
        };
        match settling.await {
            // Trying again would not help, and the run must end.
            Err(error) if error.kind() != ErrorKind::Storage => {
                tracing::error!(run = %ending.run.run_id, %error, "a run's webhook or cron could not be saved");
                Ok(())
            }
            settled => settled,
        }
    }

    /// Saves what stays of a run, and removes what does not through `archive`. It is safe to repeat.
    pub(super) async fn record(
        &self,
        archive: &Archive,
        run: &Finished,
        is_temporary: bool,
        is_rolled_back: bool,
        job: impl Future<Output = Result<Option<Job>>>,
    ) -> Result<()> {
        if is_temporary {
            match archive.delete(&run.info.thread_id).await {
                Err(error) if error.kind() == ErrorKind::UnknownThread => Ok(()),
                deleted => deleted,
            }
        } else if is_rolled_back {
            self.run_store.forget(&run.info.thread_id, run.info.run_id).await
        } else {
            self.finish(run, job).await
        }
    }

    /// The thread's newest finished run, or `only` that one.
    pub(super) async fn last_finished(
        &self,
        thread: &ThreadId,
        only: Option<RunId>,
    ) -> Reply<Option<Finished>> {
        Ok(match only {
            None => self.run_store.list(thread, None, 1).await?.pop(),
            Some(id) => {
                Some(self.run_store.finished(thread, id).await?.ok_or_else(|| unknown_run(thread, id))?)
            }
        })
    }

    /// An ending as it was, however the thread has gone on. It has no values if its checkpoint or its graph is gone.
    pub(super) async fn recall(&self, run: Finished) -> Result<Ending> {
        let mut ending = Ending::from(run);
        let served = self.graphs.by_name_or_id(ending.run.graph());
        let Some((checkpoint, served)) = ending.checkpoint.as_ref().zip(served) else { return Ok(ending) };
        match served.graph.thread(&ending.run.thread_id).lazily().state_at(checkpoint).await {
            Ok(mut state) => {
                ending.output = Some(Output::Loaded(served.output(&mut state)));
                ending.is_paused = !state.next.is_empty() || !state.interrupts.is_empty();
                (ending.interrupts, ending.waits) = (state.interrupts, state.waits);
            }
            Err(error) if error.kind() == ErrorKind::UnknownCheckpoint => {}
            Err(error) => return Err(error),
        }
        Ok(ending)
    }
}

pub(crate) struct Database {
    pub checkpointer: Arc<dyn Checkpointer>,
    pub store: Arc<dyn Store>,
}

impl Database {
    pub(crate) fn of(database: Arc<impl Checkpointer + Store>) -> Self {
        Self { checkpointer: database.clone(), store: database }
    }
}
