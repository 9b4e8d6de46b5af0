//! Threads whose entries were written in format 1.

use graph_core::storage::{Batch, Entry, EntryKind};

use super::support::*;

/// A thread `t` whose node `n` has paused on the question `count 0?`, with this journal.
async fn paused(journal: serde_json::Value) -> Result<Memory> {
    let checkpoint = json!({
        "values": { "title": "", "log": [], "count": 0 },
        "step": 0, "source": "loop", "run": 1, "time": 1, "depth": 0, "next": [{ "node": "n" }],
    });
    let asked = json!([{ "id": "0.0#0", "node": "n", "question": "count 0?" }]);
    let note = json!({ "round": 0, "run": 1, "event": { "stopped": { "task": 0, "asked": asked, "journal": journal } } });
    let (memory, mut batch) = (Memory::new(), Batch::default());
    batch.thread = Some(ThreadRecord::new("t", "graph"));
    batch.entries = vec![
        (Namespace::root(), Entry::new(0, EntryKind::Checkpoint { parent: None }, checkpoint.to_string())),
        (Namespace::root(), Entry::new(1, EntryKind::Note, note.to_string())),
    ];
    memory.claim(&"t".into(), false).await?.commit(batch).await?;
    memory.put(&["c"], "n", json!(1)).await?;
    Ok(memory)
}

fn counter(memory: &Memory) -> Thread<Doc> {
    let counts = Node::new("n", |_: Arc<Doc>, context: Context| async move {
        let store = context.store()?;
        let count = store.get(&["c"], "n").await?.and_then(|item| item.value.as_u64()).unwrap_or(0);
        store.put(&["c"], "n", json!(count + 1)).await?;
        context.interrupt::<()>(format!("count {count}?"))
    });
    only(counts).compile().unwrap().with_checkpointer(memory.clone()).with_store(memory.clone()).thread("t")
}

#[tokio::test]
async fn its_reads_and_writes_are_recalled_and_replayed() -> Result<()> {
    let read =
        json!({ "namespace": ["c"], "key": "n", "value": 0, "version": 7, "created_ms": 1, "updated_ms": 1 });
    let memory = paused(json!([
        { "key": r#"store get ["c"] "n":0"#, "result": read },
        { "key": r#"store write ["c"] "n":0"#, "request": "26884bf855563806", "result": true },
    ]))
    .await?;
    let item = memory.get(&["c"], "n").await?;
    assert_eq!(counter(&memory).answer(()).await?.status, Status::Done);
    assert_eq!(memory.get(&["c"], "n").await?, item);
    counter(&memory).replay().assert_same().await;
    Ok(())
}

#[tokio::test]
async fn its_answer_is_bound_to_its_question() -> Result<()> {
    let asked = counter(&paused(json!([])).await?).answer(()).await?.interrupts;
    assert_eq!(asked[0].question::<String>()?, "count 1?");
    Ok(())
}
