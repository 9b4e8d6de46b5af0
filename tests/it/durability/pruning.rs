//! A run that starts while its thread is being pruned.

use std::time::Duration;

use graph_core::housekeeping::Keep;
use graph_core::storage::{Batch, Claim, Entry, Scan, Shape, async_trait};
use tokio::time::sleep;

use super::support::*;

const SECOND: Duration = Duration::from_secs(1);

/// Takes two seconds to list a thread's logs, which a prune does while it holds the thread.
struct Slow(Memory);

#[async_trait]
impl Checkpointer for Slow {
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>> {
        self.0.claim(thread, take_over).await
    }

    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        self.0.is_claimed(thread).await
    }

    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>> {
        self.0.thread(thread).await
    }

    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        self.0.threads(after, limit).await
    }

    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>> {
        self.0.runs(thread).await
    }

    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>> {
        sleep(2 * SECOND).await;
        self.0.namespaces(thread).await
    }

    async fn entries(&self, thread: &ThreadId, scan: Scan) -> Result<Vec<Entry>> {
        self.0.entries(thread, scan).await
    }

    async fn shape(&self, digest: &str) -> Result<Option<Shape>> {
        self.0.shape(digest).await
    }
}

#[derive(Clone, Debug, Default, State)]
struct Talk {
    #[reducer(sum)]
    turns: u32,
}

async fn after_one_turn(memory: &Memory) -> Thread<Talk> {
    let graph =
        StateGraph::new().node("say", |_, _| async { Ok(Talk::update().turns(1)) }).edge(START, "say");
    let thread = thread_in(memory, graph);
    thread.run(Talk::update()).await.unwrap();
    thread
}

/// Does `work` in the middle of a prune, and gives how many checkpoints that removed.
async fn during_a_prune<T>(memory: &Memory, keep: usize, work: impl IntoFuture<Output = T>) -> (u64, T) {
    let prune = Archive::new(Slow(memory.clone())).prune(Keep::last(keep));
    let (pruned, done) = tokio::join!(prune.into_future(), async {
        sleep(SECOND).await;
        work.await
    });
    (pruned.unwrap().removed, done)
}

#[tokio::test(start_paused = true)]
async fn a_run_or_an_edit_waits_for_a_prune() -> Result<()> {
    let memory = Memory::new();
    let thread = after_one_turn(&memory).await;
    let (removed, ran) = during_a_prune(&memory, 1, thread.run(Talk::update())).await;
    assert_eq!((removed, ran?.state.turns), (2, 2));
    let (removed, edited) = during_a_prune(&memory, 99, thread.update(Talk::update().turns(5))).await;
    assert_eq!((removed, edited?.state.turns), (0, 7));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_thread_whose_run_died_does_not_look_running_during_a_prune() -> Result<()> {
    let memory = Memory::new();
    let thread = after_one_turn(&memory).await;
    let (mut batch, mut record) = (Batch::default(), memory.thread(thread.id()).await?.unwrap());
    record.status = Status::Running;
    batch.thread = Some(record);
    memory.claim(thread.id(), false).await?.commit(batch).await?;
    let (_, record) = during_a_prune(&memory, 1, thread.record()).await;
    assert_eq!(record?.unwrap().status, Status::Abandoned);
    Ok(())
}
