//! What an agent's long threads store and read, in bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use deep_harness::middleware::{PRIVATE_FILES, Summarization};
use deep_harness::{Agent, MESSAGES};
use deepgraph_tests::Fallible;
use deepgraph_tests::long_chat::{chatter, editor, file_after, file_in, first_order, prompt};
use graph_checkpoint::Memory;
use graph_core::Archive;

use crate::engine::support::{Metered, entries};

const KB: usize = 1024;

async fn size(memory: &Memory) -> usize {
    entries(memory, "t").await.iter().map(|(_, entry)| entry.body.len()).sum()
}

#[tokio::test]
async fn a_prompt_and_its_replay_read_no_earlier_prompts() -> Fallible<()> {
    let (memory, read) = (Memory::new(), Arc::new(AtomicUsize::new(0)));
    let thread = chatter().checkpointer(Metered(memory.clone(), read.clone())).build()?.thread("t");
    for number in 0..30 {
        read.store(0, Ordering::Relaxed);
        let state = thread.run(prompt(number)).await?.state;
        assert_eq!(state.get(&MESSAGES)?.len() as u64, 4 * (number + 1));
        assert!(number < 3 || read.load(Ordering::Relaxed) < KB, "{read:?} bytes for prompt {number}");
    }
    assert!(Summarization::summary(&thread.state().await?.state).is_some());

    read.store(0, Ordering::Relaxed);
    thread.replay().assert_same().await;
    assert!(read.load(Ordering::Relaxed) < 2 * size(&memory).await, "{read:?}");
    Ok(())
}

#[tokio::test]
async fn edits_of_a_large_file_store_what_they_change() -> Fallible<()> {
    // In one run, several in a reply, and in a sub-agent. Each run is a new process's, which knows only what it loads.
    for (at_once, how) in [(1, ""), (3, ""), (1, "delegate ")] {
        let (memory, read) = (Memory::new(), Arc::new(AtomicUsize::new(0)));
        let open = || editor(at_once).checkpointer(Metered(memory.clone(), read.clone())).build();
        open()?.thread("t").run(first_order(&format!("{how}0 4"))).await?;
        open()?.thread("t").run(Agent::input(format!("{how}4 2"))).await?;
        let size = size(&memory).await;
        assert!(size < 250 * KB, "{size} bytes with {at_once} at once {how}");

        read.store(0, Ordering::Relaxed);
        let thread = open()?.thread("t");
        assert!(file_in(&thread.state().await?.state) == Some(file_after(6).as_str()));
        assert!(read.load(Ordering::Relaxed) < 450 * KB, "{read:?} bytes with {at_once} at once {how}");
        thread.replay().assert_same().await;
    }
    Ok(())
}

#[tokio::test]
async fn a_chats_tail_has_only_the_sizes_of_its_summarised_parts() -> Fallible<()> {
    let memory = Memory::new();
    let (thread, archive) =
        (chatter().checkpointer(memory.clone()).build()?.thread("t"), Archive::new(memory));
    let mut tail = None;
    for number in 0..20 {
        thread.run(prompt(number)).await?;
        tail = Some(archive.state_tail("t", None, 2, tail.as_ref()).await?);
    }
    let (tail, state) = (tail.ok_or("no tail")?, thread.state().await?.state);
    let files = state.get(&PRIVATE_FILES)?;
    assert!(files.len() > 1);
    for (path, file) in files.iter() {
        assert_eq!(tail.omitted[PRIVATE_FILES.name()][path.as_str()], file.as_bytes().len());
    }
    assert_eq!(
        tail.snapshot.state.values,
        archive.state_tail("t", None, 2, None).await?.snapshot.state.values
    );
    assert!(serde_json::to_string(&tail.snapshot.state)?.len() < 20 * KB);
    Ok(())
}
