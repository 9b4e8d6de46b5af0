//! Readers beside writers. A checkpointer that yields before each call lets the two interleave in every way.

use std::sync::atomic::{AtomicU64, Ordering};

use graph_core::storage::{Claim, Scan, Shape, async_trait};

use super::*;

struct Slow(Memory, AtomicU64);

impl Slow {
    fn archive(memory: &Memory, seed: u64) -> Archive {
        Archive::new(Self(memory.clone(), seed.into()))
    }

    async fn wait(&self) -> &Memory {
        let turn = self.1.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        yields(turn >> 62).await;
        &self.0
    }
}

async fn yields(count: u64) {
    for _ in 0..count {
        tokio::task::yield_now().await;
    }
}

#[async_trait]
impl Checkpointer for Slow {
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>> {
        self.0.claim(thread, take_over).await
    }

    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        self.0.is_claimed(thread).await
    }

    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>> {
        self.wait().await.thread(thread).await
    }

    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        self.0.threads(after, limit).await
    }

    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>> {
        self.wait().await.runs(thread).await
    }

    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>> {
        self.wait().await.namespaces(thread).await
    }

    async fn entries(&self, thread: &ThreadId, scan: Scan) -> Result<Vec<Entry>> {
        self.wait().await.entries(thread, scan).await
    }

    async fn shape(&self, digest: &str) -> Result<Option<Shape>> {
        self.0.shape(digest).await
    }
}

/// A loop around a subgraph and a sibling. The subgraph has parallel tasks, and one more inside it.
fn busy(pace: u64) -> StateGraph<Doc> {
    let slow = |name| {
        Node::new(name, move |doc, context| async move {
            yields(pace).await;
            logs(doc, context).await
        })
    };
    let innermost = chain([("x", slow("x")), ("y", slow("y"))]).compile().unwrap();
    let child = StateGraph::new()
        .add_node(slow("b"))
        .subgraph("deep", &innermost)
        .edge(START, "b")
        .edge(START, "deep");
    let graph =
        StateGraph::new().add_node(slow("a")).add_node(slow("c")).subgraph("sub", &child.compile().unwrap());
    let graph = graph.edge(START, "a").edge("a", "sub").edge("a", "c");
    graph.branch("c", ["a", END], |doc: &Doc| if doc.count < 100 { "a" } else { END })
}

#[tokio::test]
async fn an_export_during_a_run_resumes_to_the_same_end() -> Result<()> {
    let mut under_way = 0;
    for seed in 0..60 {
        let memory = Memory::new();
        let (thread, archive) =
            (thread_in(&memory, busy([1, 3, 40][seed as usize % 3])), Slow::archive(&memory, seed));
        let export = async {
            yields(1 + seed * 2).await;
            exported(&archive).await
        };
        let (outcome, text) = tokio::join!(thread.run(Doc::update()).into_future(), export);
        let elsewhere = Memory::new();
        let record = Archive::new(elsewhere.clone()).import(ExportedThread::read(text?.as_bytes())?).await?;
        under_way += u32::from(record.status == Status::Abandoned);
        assert_eq!(thread_in(&elsewhere, busy(0)).resume().await?.state, outcome?.state, "seed {seed}");
    }
    assert!(under_way > 30, "{under_way}");
    Ok(())
}

#[tokio::test]
async fn a_read_during_a_prune_gives_the_right_values_or_says_that_they_are_gone() -> Result<()> {
    let mut gone = 0;
    for delay in 0..12 {
        let (thread, archive, memory) = after_a_run(counter(120)).await?;
        thread.bookmark("early", &id("3")).await?;
        let (slow, t) = (Slow::archive(&memory, delay), t());
        let prune = async {
            yields(delay).await;
            archive.prune(Keep::last(10)).await
        };
        let (kept, old) = (id("118"), id("110"));
        let (pruned, head, kept, old, checked) = tokio::join!(
            prune,
            slow.state(&t),
            slow.state_at(&t, &kept),
            slow.state_at(&t, &old),
            slow.check()
        );
        assert_eq!((pruned?.kept, checked?.damage), (11, vec![]));
        let length =
            |snapshot: Snapshot<StoredValues>| snapshot.state.values["log"].as_array().unwrap().len();
        assert_eq!([length(head?), length(kept?)], [120, 117]);
        match old {
            Ok(old) => assert_eq!(length(old), 109),
            old => gone += u32::from(fails(old, ErrorKind::UnknownCheckpoint, &["`110`"]).step().is_none()),
        }
    }
    assert!((1..12).contains(&gone), "{gone}");
    Ok(())
}
