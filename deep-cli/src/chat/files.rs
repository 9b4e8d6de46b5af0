//! Reading a file as a waiting agent has it, whichever backend holds it.

use std::collections::BTreeMap;
use std::sync::Arc;

use deep_harness::backend::{Backend, BackendErrorKind, FILES, FileData, Files};
use graph_core::reducer::Last;
use graph_core::{Channel, Channels, Namespace, START, StateGraph, ThreadId, Update};

use crate::database::Database;

/// A larger file is not compared.
const MAX_BYTES: u64 = 4 << 20;
const TEXT: Channel<Last<Option<String>>> = Channel::new("text");

pub(super) struct AgentFiles<'a> {
    pub backend: Arc<dyn Backend>,
    pub database: &'a Database,
}

impl AgentFiles<'_> {
    /// The text, or `None` if there is no such file. The state and store backends work only inside a run, so
    /// this is one, of a single node and with nothing saved.
    pub(super) async fn read(
        &self,
        thread: &ThreadId,
        agent: &Namespace,
        path: &str,
    ) -> Result<Option<String>, String> {
        let (backend, path) = (self.backend.clone(), path.to_owned());
        let channels = backend.channels().into_iter().chain([TEXT.spec()]);
        let graph = channels.fold(StateGraph::<Channels>::new(), StateGraph::channel);
        let graph = graph.edge(START, "read").node("read", move |state, context| {
            let (files, path) = (Files::new(backend.clone(), &context, &state), path.clone());
            async move {
                let text = match files.read_text(path, MAX_BYTES).await {
                    Err(error) if error.kind() == BackendErrorKind::NotFound => None,
                    read => Some(read?),
                };
                Ok(Update::new().write(&TEXT, text))
            }
        });
        let read = async {
            let graph = graph.compile()?.with_store(self.database.storage.clone());
            let state = graph.run(self.state_files(thread, agent).await?).await?.state;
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
        let (archive, mut input) = (&self.database.archive, Update::new());
        if self.backend.channels().is_empty() {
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
