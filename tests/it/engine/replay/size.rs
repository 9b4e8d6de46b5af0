//! A result is stored once.

use super::*;

/// How often each text in the log is in the thread's entries. Nothing here is large enough for a snapshot.
async fn copies(memory: &Memory, thread: &Thread<Doc>) -> Result<Vec<usize>> {
    let bodies: String = entries(memory, "t").await.into_iter().map(|(_, entry)| entry.body).collect();
    Ok(thread.state().await?.state.log.iter().map(|text| bodies.matches(&**text).count()).collect())
}

#[tokio::test]
async fn alone_in_parallel_and_across_pauses() -> Result<()> {
    let pauses = |name| {
        task(name, |context| async move {
            let paid = context.once("pay", |_| outside("pay")).await?;
            context.save_partial::<Doc>(&Doc::update().log([&*paid]).into()).await?;
            let read = context.record("read", |_| outside("read")).await?;
            context.interrupt::<()>("?").map(|()| Doc::update().log([paid, read]))
        })
    };
    for at_exit in [false, true] {
        let options = |run: Run<Doc>| if at_exit { run.save_only_at_exit() } else { run };
        let graph = side_by_side([("a", fetches("a")), ("b", pauses("b")), ("c", pauses("c"))])
            .add_node(pauses("lone"))
            .edge("a", "lone")
            .keep_finished_on_new_input();
        let memory = Memory::new();
        let thread = thread_in(&memory, graph);
        let asked = options(thread.run(Doc::update())).await?.interrupts;
        assert_eq!(copies(&memory, &thread).await?, [1]);
        options(thread.answer_each([(&asked[0].id, ())])).await?;
        assert_eq!(copies(&memory, &thread).await?, [1; 3]);
        options(thread.answer(())).await?;
        options(thread.answer(())).await?;
        assert_eq!(copies(&memory, &thread).await?, [1; 7]);

        // New input abandons a step: one result and two parts are kept, and a new result is pending.
        options(thread.run(Doc::update())).await?;
        options(thread.run(Doc::update())).await?;
        assert_eq!(copies(&memory, &thread).await?, [1; 11]);
        thread.replay().assert_same().await;
    }
    Ok(())
}
