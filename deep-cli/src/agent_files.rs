//! Reading a file as a waiting agent has it, whichever backend holds it.

use std::collections::BTreeMap;
use std::sync::Arc;

use deep_harness::backend::{BackendErrorKind, FILES, FileData, Files, VirtualPath};
use deep_harness::middleware::Filesystem;
use graph_checkpoint::Memory;
use graph_core::reducer::Last;
use graph_core::{
    Archive, Channel, Channels, Namespace, NodeError, START, StateGraph, ThreadId, ThreadRecord, Update,
};

use crate::database::{Database, Storage};

/// A larger file is not compared.
const MAX_BYTES: u64 = 4 << 20;
const TEXT: Channel<Last<Option<String>>> = Channel::new("text");

pub(crate) struct AgentFiles {
    /// Only what its permissions allow is read.
    pub filesystem: Filesystem,
    archive: Archive,
    store: Arc<dyn Storage>,
}

impl AgentFiles {
    pub(crate) fn new(filesystem: Filesystem, database: &Database) -> Self {
        Self { filesystem, archive: database.archive.clone(), store: database.storage.clone() }
    }

    /// The text, or `None` if there is no such file. The state and store backends work only inside a run, so
    /// this is one, of a single node and with nothing saved in the database.
    pub(crate) async fn read(
        &self,
        thread: &ThreadId,
        agent: &Namespace,
        path: &str,
    ) -> Result<Option<String>, String> {
        let path = VirtualPath::new(path).map_err(|error| error.to_string())?;
        let (backend, filesystem) = (self.filesystem.backend().clone(), self.filesystem.clone());
        let channels = backend.channels().into_iter().chain([TEXT.spec()]);
        let graph = channels.fold(StateGraph::<Channels>::new(), StateGraph::channel);
        let graph = graph.edge(START, "read").node("read", move |state, context| {
            let (files, path) = (Files::new(backend.clone(), &context, &state), path.clone());
            let filesystem = filesystem.clone();
            async move {
                if !filesystem.allows_reading(&files, &path).await? {
                    return Err(NodeError::msg("the agent's permissions do not let it read this file"));
                }
                let text = match files.read_text(path.to_string(), MAX_BYTES).await {
                    Err(error) if error.kind() == BackendErrorKind::NotFound => None,
                    read => Some(read?),
                };
                Ok(Update::new().write(&TEXT, text))
            }
        });
        let read = async {
            let graph = graph.compile()?.with_store(self.store.clone());
            let (record, input) =
                (self.archive.thread(thread).await?, self.state_files(thread, agent).await?);
            let state = match record.as_ref().and_then(ThreadRecord::owner) {
                // A user has their own files, which only a run in a thread of theirs can reach.
                Some(owner) => {
                    let stand_in = graph.with_checkpointer(Memory::new()).thread(thread);
                    stand_in.run(input).thread_metadata(ThreadRecord::OWNER, owner).await?.state
                }
                None => graph.run(input).await?.state,
            };
            Ok(state.get(&TEXT)?.clone())
        };
        read.await.map_err(|error: graph_core::Error| error.message().to_owned())
    }

    /// A sub-agent has its own copy of the files that are kept in the state.
    async fn state_files(
        &self,
        thread: &ThreadId,
        agent: &Namespace,
    ) -> graph_core::Result<Update<Channels>> {
        let (archive, mut input) = (&self.archive, Update::new());
        if self.filesystem.backend().channels().is_empty() {
            return Ok(input);
        }
        if let Some(newest) = archive.history(thread, agent).limit(1).await?.pop()
            && let Some(stored) =
                archive.state_at(thread, &newest.id).await?.state.values.remove(FILES.name())
        {
            let files: BTreeMap<String, FileData> = serde_json::from_value(stored)
                .map_err(|error| graph_core::Error::new(graph_core::ErrorKind::Damaged, error.to_string()))?;
            input = files.into_iter().fold(input, |input, file| input.write(&FILES, [file]));
        }
        Ok(input)
    }
}
