//! Replay of any recorded run reports no difference.

use super::graphs::{Shuffle, World};
use super::{check, echo, finish, unbroken};
use crate::engine::support::*;

/// Tasks finish in another order than they did.
async fn replays(thread: &Thread<World>, shuffle: u64) -> World {
    // A fork of the last checkpoint has no step, which `assert_same` would refuse.
    let replayed = thread.replay().provide(Shuffle(!shuffle)).await.unwrap();
    assert_eq!(replayed.difference, None);
    replayed.state
}

#[test]
fn a_run_replays_wherever_it_stopped() {
    check(12, async |sketch, random| {
        let memory = Memory::new();
        let thread = sketch.build().with_checkpointer(memory.clone()).thread("t");
        let mut run = thread.run(World::update());
        // Each run is stopped by a question, by the limit of steps, or by being dropped part of the way.
        for turn in 0.. {
            let luck = random.rotate_left(turn * 5);
            let mut running = run.provide(Shuffle(luck)).recursion_limit(2 + luck % 5).into_future();
            for _ in 0..if turn < 6 { 1 + luck % 16 } else { u64::MAX } {
                if futures::FutureExt::now_or_never(&mut running).is_some() {
                    break;
                }
                tokio::task::yield_now().await;
            }
            drop(running);
            let saved = stored(&memory).await;
            let (replayed, newest) = (replays(&thread, random).await, thread.state().await?);
            assert_eq!(stored(&memory).await, saved);
            if newest.checkpoint.next.is_empty() {
                assert_eq!(replayed, newest.state);
                break;
            }
            run = match luck % 4 {
                0 if turn < 4 => thread.run(World::update().log(["more input"])),
                _ => echo(&thread, newest.interrupts.get(..1).unwrap_or_default()),
            };
        }
        Ok(())
    });
}

#[test]
fn every_branch_and_fork_replays() {
    check(24, async |sketch, random| {
        let memory = Memory::new();
        let (graph, end) = unbroken(&sketch, &memory, random).await?;
        let (thread, archive) = (graph.thread("t"), Archive::new(memory));
        assert_eq!(replays(&thread, random).await, end);

        let mut checkpoints = thread.history().await?;
        let (tip, outer) =
            (checkpoints[0].id.clone(), checkpoints[random as usize % checkpoints.len()].id.clone());
        for nested in thread.nested().await? {
            checkpoints.extend(archive.history(thread.id(), &nested).await?);
        }
        let anywhere = &checkpoints[random as usize % checkpoints.len()].id;

        let copy = graph.thread("copy");
        archive.fork(thread.id(), anywhere, copy.id(), []).await?;
        assert_eq!(finish(&copy, copy.resume(), random).await?, replays(&copy, random).await);
        assert_eq!(finish(&thread, thread.rerun(anywhere), random).await?, replays(&thread, random).await);
        thread.fork(&outer, World::update().log(["edit"]).total(1)).await?;
        assert_eq!(finish(&thread, thread.resume(), random).await?, replays(&thread, random).await);
        assert_eq!(thread.replay().until(&tip).provide(Shuffle(0)).assert_same().await.state, end);
        Ok(())
    });
}
