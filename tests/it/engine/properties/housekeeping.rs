//! Housekeeping changes nothing that it keeps.

use std::cell::Cell;

use graph_core::housekeeping::{ExportedThread, Keep};

use super::*;

/// Each checkpoint of the thread at any depth, with all that can be read of it.
async fn checkpoints(archive: &Archive, thread: &ThreadId) -> Result<Vec<(CheckpointId, String)>> {
    let mut all = Vec::new();
    for namespace in [Namespace::root()].into_iter().chain(archive.nested(thread).await?) {
        for CheckpointInfo { id, .. } in archive.history(thread, &namespace).await? {
            let Snapshot { checkpoint, state, next, waiting_joins, .. } =
                archive.state_at(thread, &id).await?;
            all.push((id, format!("{:?}", (checkpoint.step, state, next, waiting_joins))));
        }
    }
    Ok(all)
}

async fn pick(archive: &Archive, thread: &ThreadId, random: u64) -> Result<CheckpointId> {
    let mut all = checkpoints(archive, thread).await?;
    Ok(all.swap_remove(random as usize % all.len()).0)
}

/// Answers the first question, or else takes at most two steps.
async fn nudge(thread: &Thread<World>) -> Result<()> {
    let asked = thread.state().await?.interrupts;
    match echo(thread, asked.get(..1).unwrap_or_default()).provide(Shuffle(0)).recursion_limit(2).await {
        Err(error) if error.kind() != ErrorKind::RecursionLimit => Err(error),
        _ => Ok(()),
    }
}

/// The thread `t`, with a finished branch, a rerun from any depth, and a fork that has stopped somewhere.
async fn tangled(sketch: &Sketch, memory: &Memory, random: u64) -> Result<Graph<World>> {
    let (graph, archive) = (unbroken(sketch, memory, 0).await?.0, Archive::new(memory.clone()));
    let thread = graph.thread("t");
    finish(&thread, thread.rerun(&pick(&archive, thread.id(), random >> 8).await?), 0).await?;
    thread.fork(&(random >> 16 & 1).to_string().parse()?, World::update().log(["edit"])).await?;
    for _ in 0..(random >> 24) % 4 {
        nudge(&thread).await?;
    }
    Ok(graph)
}

#[test]
fn prune_export_and_import_leave_every_kept_checkpoint_equal() {
    let (removed, paused_inside) = (Cell::new(0), Cell::new(0));
    check(16, async |sketch, random| {
        let (memory, folder) = (Memory::new(), tempfile::tempdir().unwrap());
        let (graph, archive) = (tangled(&sketch, &memory, random).await?, Archive::new(memory));
        let (thread, whole) = (graph.thread("t"), graph.thread("whole"));
        let marked = pick(&archive, thread.id(), random >> 32).await?;
        thread.bookmark("mark", &marked).await?;
        archive.copy(thread.id(), whole.id()).await?;
        let (before, asked) = (checkpoints(&archive, thread.id()).await?, thread.state().await?.interrupts);
        assert_eq!(checkpoints(&archive, whole.id()).await?, before);

        let prune = || archive.prune(Keep::last(random as usize % 4)).thread("t");
        let pruned = prune().await?;
        let kept = checkpoints(&archive, thread.id()).await?;
        assert!(kept.iter().all(|checkpoint| before.contains(checkpoint)));
        assert_eq!([pruned.kept, pruned.removed], [kept.len(), before.len() - kept.len()].map(|n| n as u64));
        assert_eq!(prune().await?.removed, 0, "a second prune finds nothing");
        archive.compact().await?;

        let (mut text, sqlite) = (Vec::new(), Sqlite::open(folder.path().join("runs.db")).await?);
        archive.export(thread.id()).await?.write_to(&mut text).await?;
        let elsewhere = Archive::new(sqlite.clone());
        let imported = elsewhere.import(ExportedThread::read(&text[..])?.renamed("moved")).await?.id;
        assert_eq!(checkpoints(&elsewhere, &imported).await?, kept);
        let moved = sketch.build().with_checkpointer(sqlite).thread(imported);

        let mut ends = Vec::new();
        for thread in [&whole, &thread, &moved] {
            assert_eq!(thread.state().await?.interrupts, asked);
            let replayed = thread.replay().provide(Shuffle(0)).await?;
            assert!(replayed.difference.is_none(), "{}: {:?}", thread.id(), replayed.difference);
            ran();
            let resumed = finish(thread, thread.resume(), 0).await?;
            let rerun = finish(thread, thread.rerun(&thread.resolve("mark").await?), 0).await?;
            ends.push((resumed, rerun, sorted(ran())));
        }
        assert_eq!([&ends[1], &ends[2]], [&ends[0]; 2], "the same results, from the same work");
        assert_eq!([archive.check().await?.damage, elsewhere.check().await?.damage], [[], []]);

        removed.set(removed.get() + pruned.removed);
        paused_inside
            .set(paused_inside.get() + u32::from(asked.iter().any(|one| one.id.as_str().contains('/'))));
        Ok(())
    });
    assert!(removed.get() > 100 && paused_inside.get() > 0, "{removed:?}, {paused_inside:?}");
}

#[test]
fn a_run_that_is_rolled_back_leaves_the_thread_as_it_was() {
    check(12, async |sketch, random| {
        let memory = Memory::new();
        let (graph, archive) = (tangled(&sketch, &memory, random).await?, Archive::new(memory));
        let (thread, twin) = (graph.thread("t"), graph.thread("twin"));
        archive.copy(thread.id(), twin.id()).await?;
        let view = async |thread: &Thread<World>| {
            let (state, status) = (thread.state().await?, thread.record().await?.map(|record| record.status));
            let stored = (checkpoints(&archive, thread.id()).await?, thread.runs().await?);
            Ok::<_, Error>(format!("{:?}", (state, status, stored)))
        };

        for kind in 0..3 {
            let run = match kind {
                0 => echo(&thread, &thread.state().await?.interrupts),
                1 => thread.run(World::update().total(1)),
                _ => thread.rerun(&pick(&archive, thread.id(), random >> 32).await?),
            };
            run.provide(Shuffle(random)).await?;
            archive.roll_back(thread.id(), thread.record().await?.unwrap().runs).await?;
            assert_eq!(view(&thread).await?, view(&twin).await?, "after a run of kind {kind}");
        }
        ran();
        let expected = (finish(&twin, twin.resume(), 0).await?, sorted(ran()));
        assert_eq!((finish(&thread, thread.resume(), 0).await?, sorted(ran())), expected);
        assert_eq!(archive.check().await?.damage, []);
        Ok(())
    });
}
