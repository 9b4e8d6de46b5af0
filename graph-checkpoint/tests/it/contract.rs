//! Our checkpointers pass the suite, and refuse alike what the contract leaves open.

use graph_checkpoint::{Memory, suite};
use graph_core::storage::{Batch, Entry, EntryKind};
use graph_core::{Checkpointer, ErrorKind, Namespace, ThreadRecord};

pub(crate) async fn refuses_malformed_batches(checkpointer: impl Checkpointer) {
    let claim = checkpointer.claim(&"t".into(), false).await.unwrap();
    let (mut misplaced, mut too_high) = (Batch::default(), Batch::default());
    misplaced.thread = Some(ThreadRecord::new("other", "graph"));
    too_high.thread = Some(ThreadRecord::new("t", "graph"));
    too_high.entries.push((Namespace::root(), Entry::new(Entry::MAX_SEQ + 1, EntryKind::Note, "{}".into())));
    for batch in [misplaced, too_high] {
        assert_eq!(claim.commit(batch).await.unwrap_err().kind(), ErrorKind::Storage);
    }
    assert_eq!(checkpointer.threads(None, 10).await.unwrap(), []);
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_keeps_the_contract() {
    let report = suite::run(|| async { Memory::new() }).await;
    assert!(report.passed(), "{report}");
    refuses_malformed_batches(Memory::new()).await;
    let report = suite::run_store(|| async { Memory::new() }).await;
    assert!(report.passed(), "{report}");
    let report = suite::run_relay(|| async { Memory::new() }).await;
    assert!(report.passed(), "{report}");
}

#[cfg(feature = "sqlite")]
#[tokio::test(flavor = "multi_thread")]
async fn sqlite_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    let fresh = || {
        let path = folder.path().join(graph_core::ThreadId::generate().as_str());
        async { graph_checkpoint::Sqlite::open(path).await.unwrap() }
    };
    let report = suite::run(fresh).await;
    assert!(report.passed(), "{report}");
    refuses_malformed_batches(fresh().await).await;
    let report = suite::run_store(fresh).await;
    assert!(report.passed(), "{report}");
}

#[tokio::test]
async fn memory_is_a_fence() {
    let report = suite::run_fence(|| async { Memory::new() }).await;
    assert!(report.passed(), "{report}");
}
