//! Promises that hold for any graph.

mod graphs;
mod housekeeping;
mod replay;
mod texts;

use graph_checkpoint::Sqlite;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::graphs::{Shuffle, Sketch, World, sketches};
use super::support::*;

/// Tries the property on generated graphs, each with a random number.
fn check(cases: u32, property: impl AsyncFn(Sketch, u64) -> Result<()>) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(sketches(2), any::<u64>()), |(sketch, random)| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        Ok(runtime.block_on(property(sketch, random))?)
    });
    outcome.unwrap();
}

/// Answers each question with its own text.
fn echo(thread: &Thread<World>, asked: &[Interrupt]) -> Run<World> {
    thread.answer_each(asked.iter().map(|asked| (&asked.id, asked.question::<String>().unwrap())))
}

async fn finish(thread: &Thread<World>, start: Run<World>, shuffle: u64) -> Result<World> {
    let mut outcome = start.provide(Shuffle(shuffle)).await?;
    while outcome.is_paused() {
        outcome = echo(thread, &outcome.interrupts).provide(Shuffle(shuffle)).await?;
    }
    assert_eq!(thread.state().await?.state, outcome.state, "the state differs after a reload");
    Ok(outcome.state)
}

async fn unbroken(sketch: &Sketch, memory: &Memory, shuffle: u64) -> Result<(Graph<World>, World)> {
    let graph = sketch.build().with_checkpointer(memory.clone());
    let thread = graph.thread("t");
    Ok((graph, finish(&thread, thread.run(World::update()), shuffle).await?))
}

/// The state at each checkpoint of the root graph.
async fn past(thread: &Thread<World>) -> Result<Vec<World>> {
    let mut states = Vec::new();
    for checkpoint in thread.history().await? {
        states.push(thread.state_at(&checkpoint.id).await?.state);
    }
    Ok(states)
}

fn sorted(mut marks: Vec<String>) -> Vec<String> {
    marks.sort();
    marks
}

#[test]
fn any_order_of_task_completion_gives_the_same_state() {
    let reordered = std::cell::Cell::new(0);
    check(48, async |sketch, shuffle| {
        let (first, first_order) = (unbroken(&sketch, &Memory::new(), 0).await?.1, ran());
        let (second, second_order) = (unbroken(&sketch, &Memory::new(), shuffle).await?.1, ran());
        assert_eq!(first, second);
        reordered.set(reordered.get() + u32::from(first_order != second_order));
        Ok(())
    });
    assert!(reordered.get() > 24, "only {reordered:?} cases finished in another order");
}

#[test]
fn a_run_stopped_and_reopened_at_every_step_equals_an_unbroken_run() {
    check(16, async |sketch, shuffle| {
        let expected = past(&unbroken(&sketch, &Memory::new(), 0).await?.0.thread("t")).await?;
        let (work, folder) = (sorted(ran()), tempfile::tempdir().unwrap());
        loop {
            let sqlite = Sqlite::open(folder.path().join("runs.db")).await?;
            let thread = sketch.build().with_checkpointer(sqlite.clone()).thread("t");
            let run = match thread.record().await?.map(|record| record.status) {
                None => thread.run(World::update()),
                Some(Status::Done) => break assert_eq!(past(&thread).await?, expected),
                Some(_) => echo(&thread, thread.state().await?.interrupts.get(..1).unwrap_or_default()),
            };
            match run.provide(Shuffle(shuffle)).recursion_limit(1).await {
                Err(error) if error.kind() != ErrorKind::RecursionLimit => return Err(error),
                _ => sqlite.close().await?,
            }
        }
        assert_eq!(sorted(ran()), work, "each task's work is done once");
        Ok(())
    });
}

#[test]
fn a_fork_never_changes_its_source() {
    check(48, async |sketch, random| {
        let memory = Memory::new();
        let (graph, end) = unbroken(&sketch, &memory, 0).await?;
        let (source, archive) = (graph.thread("t"), Archive::new(memory.clone()));
        let (saved, old_entries, old_past) =
            (stored(&memory).await, entries(&memory, "t").await, past(&source).await?);
        let pick =
            |checkpoints: &[CheckpointInfo]| checkpoints[random as usize % checkpoints.len()].id.clone();
        let mut checkpoints = source.history().await?;
        let outer = pick(&checkpoints);
        for nested in source.nested().await? {
            checkpoints.extend(archive.history(source.id(), &nested).await?);
        }
        let (anywhere, edit) = (pick(&checkpoints), World::update().log(["edit"]).total(1));

        let (copy, edited) = (graph.thread("copy"), graph.thread("edited"));
        archive.fork(source.id(), &anywhere, copy.id(), []).await?;
        assert_eq!(finish(&copy, copy.resume(), random).await?.without_ids(), end.clone().without_ids());
        source.fork(&outer, edit.clone()).to_thread("edited").await?;
        let as_thread = finish(&edited, edited.resume(), random).await?;
        assert_eq!(stored(&memory).await, saved);

        source.fork(&outer, edit).await?;
        assert_eq!(finish(&source, source.resume(), random).await?.without_ids(), as_thread.without_ids());
        assert_eq!(finish(&source, source.rerun(&anywhere), random).await?.without_ids(), end.without_ids());
        let new_entries = entries(&memory, "t").await;
        assert!(old_entries.iter().all(|entry| new_entries.contains(entry)));
        assert!(past(&source).await?.ends_with(&old_past));
        Ok(())
    });
}
