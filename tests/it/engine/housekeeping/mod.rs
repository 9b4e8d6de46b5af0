//! Finding, comparing, pruning, moving and checking threads.

mod check;
mod diff;
mod prune;
mod races;
mod threads;
mod transfer;

use graph_checkpoint::Sqlite;
use graph_core::housekeeping::*;
use graph_core::storage::{Batch, Entry, EntryKind};

use super::support::*;

fn t() -> ThreadId {
    "t".into()
}

fn id(text: &str) -> CheckpointId {
    text.parse().unwrap()
}

/// A loop that ends when the count is a multiple of `steps`.
fn counter(steps: u32) -> StateGraph<Doc> {
    let graph = StateGraph::new().add_node(node("n")).edge(START, "n");
    graph.branch("n", ["n", END], move |doc: &Doc| if doc.count.is_multiple_of(steps) { END } else { "n" })
}

/// The thread `t` after one run of the graph.
async fn after_a_run(graph: StateGraph<Doc>) -> Result<(Thread<Doc>, Archive, Memory)> {
    let memory = Memory::new();
    let thread = thread_in(&memory, graph);
    thread.run(Doc::update().title("naïve 你 🦀")).await?;
    Ok((thread, Archive::new(memory.clone()), memory))
}

/// The root graph's checkpoints, oldest first.
async fn ids(thread: &Thread<Doc>) -> Vec<String> {
    thread.history().await.unwrap().iter().rev().map(|checkpoint| checkpoint.id.to_string()).collect()
}

async fn exported(archive: &Archive) -> Result<String> {
    let mut text = Vec::new();
    archive.export(&t()).await?.write_to(&mut text).await?;
    Ok(String::from_utf8(text).unwrap())
}

/// Replaces an entry of the root graph, or removes it.
async fn tamper(memory: &Memory, seq: u64, change: impl FnOnce(Entry) -> Option<Entry>) {
    let mut entries = entries(memory, "t").await.into_iter();
    let (root, entry) = entries.find(|(namespace, entry)| namespace.is_root() && entry.seq == seq).unwrap();
    let mut batch = Batch::default();
    batch.removed.push((root.clone(), seq..=seq));
    batch.entries.extend(change(entry).map(|entry| (root, entry)));
    memory.claim(&t(), false).await.unwrap().commit(batch).await.unwrap();
}
