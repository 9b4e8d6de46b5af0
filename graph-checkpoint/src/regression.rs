//! A recorded run as a regression test.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use graph_core::housekeeping::ExportedThread;
use graph_core::{Archive, Checkpointer, Graph, State};

use crate::{Memory, Sqlite};

const NO_STEP: &str = "has no step to replay, so any code would pass; record a run, and do not prune it";

/// For tests: [replays](graph_core::replay) each thread of this graph in a database or an export. The file is only
/// read, and the graph's own checkpointer is not used.
///
/// # Panics
///
/// With the first difference; or if the file cannot be read, has no step of a graph with this name, or has a
/// thread of it whose steps have all been pruned.
#[expect(clippy::panic, reason = "it is an assertion")]
pub async fn assert_replays<S: State>(graph: &Graph<S>, file: impl AsRef<Path>) {
    let file = file.as_ref();
    if let Err(error) = replay_file(graph, file).await {
        panic!("{}: {error}", file.display());
    }
}

async fn replay_file<S: State>(graph: &Graph<S>, file: &Path) -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut start = Vec::new();
    File::open(file)?.take(6).read_to_end(&mut start)?;
    if start == b"SQLite" {
        let sqlite = Sqlite::builder(file).read_only(true).open().await?;
        replay_all(graph, sqlite.clone()).await?;
        return Ok(sqlite.close().await?);
    }
    let memory = Memory::new();
    Archive::new(memory.clone()).import(ExportedThread::read(File::open(file)?)?).await?;
    replay_all(graph, memory).await
}

async fn replay_all<S: State>(
    graph: &Graph<S>,
    record: impl Checkpointer + Clone,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut threads = Archive::new(record.clone()).threads(None, usize::MAX).await?;
    threads.retain(|thread| thread.graph == graph.name());
    if threads.is_empty() {
        return Err(format!("it has no thread of the graph `{}`", graph.name()).into());
    }
    let graph = graph.clone().with_checkpointer(record);
    let mut has_compared = false;
    for thread in threads {
        let (id, replay) = (&thread.id, graph.thread(&thread.id).replay());
        let replayed = replay.await.map_err(|error| format!("thread `{id}` cannot be replayed: {error}"))?;
        if let Some(difference) = &replayed.difference {
            return Err(format!("thread `{id}` differs from its record {difference}").into());
        }
        // A fork that never ran has no step either, but it has lost none.
        if thread.pruned && replayed.compared_nothing() {
            return Err(format!("thread `{id}` {NO_STEP}").into());
        }
        has_compared |= !replayed.compared_nothing();
    }
    if has_compared { Ok(()) } else { Err(format!("it {NO_STEP}").into()) }
}
