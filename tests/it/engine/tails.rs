//! States with only the ends of their lists, which are brought up to date from the changes alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use deep_harness::{MESSAGES, MessagesState};
use deep_models::Message;
use graph_checkpoint::Memory;
use graph_core::reducer::ListEdits;
use graph_core::{Archive, Result, START, StateGraph, StateTail};
use serde_json::Value;

use super::support::{Metered, thread_in};

const ITEMS: usize = 3;

fn message(id: usize, text: &str) -> Message {
    Message::user(text.repeat(500)).with_id(id.to_string())
}

/// Brings the tail up to date, compares it with the whole state, and gives how many bytes that took to read.
async fn follow(memory: &Memory, tail: &mut Option<StateTail>) -> Result<usize> {
    let read = Arc::new(AtomicUsize::new(0));
    let metered = Archive::new(Metered(memory.clone(), read.clone()));
    let newer = metered.state_tail("t", None, ITEMS, tail.as_ref()).await?;
    let whole = Archive::new(memory.clone()).state("t").await?;
    let all = whole.state.values[MESSAGES.name()].as_array().unwrap();
    let start = all.len().saturating_sub(ITEMS);
    assert_eq!(
        (&newer.snapshot.checkpoint, &newer.snapshot.state.kinds),
        (&whole.checkpoint, &whole.state.kinds)
    );
    assert_eq!(newer.starts[MESSAGES.name()], start);
    assert_eq!(newer.snapshot.state.values[MESSAGES.name()], Value::from(&all[start..]));
    *tail = Some(newer);
    Ok(read.load(Ordering::Relaxed))
}

#[tokio::test]
async fn a_tail_follows_every_kind_of_change_and_reads_only_the_change() -> Result<()> {
    let graph = StateGraph::<MessagesState>::new().node("n", |_, _| async { Ok(()) }).edge(START, "n");
    let (memory, mut tail, edits) = (Memory::new(), None, ListEdits::new);
    let thread = thread_in(&memory, graph);
    let write = async |edits: ListEdits<Message>| thread.run(MessagesState::update().messages(edits)).await;
    write((0..50).map(|id| message(id, "a")).collect()).await?;
    assert!(follow(&memory, &mut tail).await? > 25_000);

    let (grown, in_tail, before_tail) = (message(50, "b"), message(49, "c"), message(0, "d"));
    for change in
        [edits().put(grown), edits().put(in_tail), edits().put(before_tail), edits().remove("1"), edits()]
    {
        write(change).await?;
        assert!(follow(&memory, &mut tail).await? < 5_000);
    }
    for change in [edits().remove("50"), edits().clear().put(message(7, "e")), edits().remove("7")] {
        write(change).await?;
        follow(&memory, &mut tail).await?;
    }

    // The numbers of these checkpoints are used again.
    write(edits().put(message(8, "f"))).await?;
    follow(&memory, &mut tail).await?;
    let archive = Archive::new(memory.clone());
    archive.roll_back("t", archive.runs("t").await?.len() as u64).await?;
    write(edits().put(message(9, "g"))).await?;
    follow(&memory, &mut tail).await.map(drop)
}
