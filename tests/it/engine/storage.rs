//! What is stored and what a load reads, in bytes and entries.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::support::*;

const KB: usize = 1024;

async fn size(memory: &Memory) -> usize {
    entries(memory, "t").await.iter().map(|(_, entry)| entry.body.len()).sum()
}

/// A node that counts its steps up to `steps`, and writes `update` in each.
fn looping(steps: u32, update: DocUpdate) -> StateGraph<Doc> {
    only(Node::new("n", move |_, _| std::future::ready(Ok(update.clone().count(1))))).branch(
        "n",
        ["n"],
        move |doc| (doc.count < steps).then_some("n"),
    )
}

#[tokio::test]
async fn size_grows_with_what_was_written() -> Result<()> {
    let (memory, update) = (Memory::new(), Doc::update().log(["x".repeat(KB)]));
    thread_in(&memory, looping(400, update)).run(Doc::update().title("y".repeat(100 * KB))).await?;
    let size = size(&memory).await;
    assert!(size < 100 * KB + 400 * (KB + 300), "{size}");
    Ok(())
}

#[tokio::test]
async fn a_lone_tasks_step_is_one_small_entry() -> Result<()> {
    let memory = Memory::new();
    thread_in(&memory, looping(500, Doc::update())).run(Doc::update()).await?;
    let entries = entries(&memory, "t").await;
    assert_eq!(entries.len(), 2 + 500);
    assert!(entries.iter().all(|(_, entry)| entry.body.len() < 300));
    Ok(())
}

#[tokio::test]
async fn a_load_is_bounded_by_the_state_and_not_by_history() -> Result<()> {
    let rewrite = Doc::update().title("x".repeat(10 * KB));
    for (steps, runs, update, bound) in
        [(2000, 1, Doc::update(), 17 * KB), (100, 1, rewrite.clone(), 80 * KB), (1, 100, rewrite, 80 * KB)]
    {
        let (memory, read) = (Memory::new(), Arc::new(AtomicUsize::new(0)));
        let thread = looping(steps, update)
            .compile()?
            .with_checkpointer(Metered(memory.clone(), read.clone()))
            .thread("t");
        for _ in 0..runs {
            thread.run(Doc::update()).await?;
        }
        assert!(size(&memory).await > 10 * bound);
        let history = thread.history().await?;
        for checkpoint in history.iter().step_by(history.len() / 13) {
            read.store(0, Ordering::Relaxed);
            let count = thread.state_at(&checkpoint.id).await?.state.count;
            assert!(runs > 1 || i64::from(count) == checkpoint.step.max(0));
            assert!(read.load(Ordering::Relaxed) < bound, "{read:?} bytes for step {}", checkpoint.step);
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_child_does_not_copy_its_parents_values() -> Result<()> {
    for breakpoints in [vec![], vec!["sub"]] {
        let memory = Memory::new();
        let thread = thread_in(&memory, around(around(interview())).interrupt_before(breakpoints));
        // A longer text would be stored once in any case.
        thread.run(Doc::update().title("x".repeat(30 * KB))).await?;
        thread.resume().await?;
        assert_eq!(thread.answer("yes").await?.state.count, 6);
        let nested = entries(&memory, "t").await.into_iter().filter(|(namespace, _)| !namespace.is_root());
        assert!(nested.map(|(_, entry)| entry.body.len()).sum::<usize>() < 10 * KB);
        let innermost = thread.inside(&interview().compile()?, &thread.nested().await?[1]);
        assert_eq!(innermost.state().await?.state.title.len(), 30 * KB);
    }
    Ok(())
}

#[tokio::test]
async fn a_subgraphs_writes_survive_its_snapshots() -> Result<()> {
    let child = looping(60, Doc::update().title("x".repeat(KB)).log(["line"]));
    let thread = thread(around(child));
    fails(thread.run(Doc::update()).recursion_limit(50).await, ErrorKind::RecursionLimit, &[]);
    let state = thread.resume().await?.state;
    assert_eq!((state.count, state.log.len()), (61, 61));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn saving_only_at_exit_saves_the_same_history_at_the_end() -> Result<()> {
    let thread = thread(chain([
        ("a", node("a")),
        ("slow", Node::new("slow", dawdles)),
        ("ask", Node::new("ask", asks)),
    ]));
    let (outcome, meanwhile) =
        tokio::join!(thread.run(Doc::update()).save_only_at_exit().into_future(), async {
            tokio::time::sleep(SECOND).await;
            thread.record().await
        });
    assert_eq!((outcome?.status, meanwhile?), (Status::Paused, None));
    assert_eq!(thread.history().await?.len(), 4);
    assert_eq!(thread.answer("yes").save_only_at_exit().await?.state, thread.state().await?.state);
    assert_eq!(ran(), ["a", "slow", "ask", "ask"]);
    Ok(())
}
