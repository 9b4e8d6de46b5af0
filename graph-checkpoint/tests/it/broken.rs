//! The suite finds the bugs that a checkpointer's author is likely to make.

use std::mem;

use graph_checkpoint::{Memory, suite};
use graph_core::storage::{Batch, Claim, Entry, Metadata, Scan, Shape, async_trait};
use graph_core::{Checkpointer, Namespace, Result, RunRecord, ThreadId, ThreadRecord};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    None,
    AlwaysTakesOver,
    NeverLetsGo,
    IgnoresRelease,
    HidesStaleWrites,
    SavesEntriesOneByOne,
    ReordersCommits,
    OldestFirst,
    LimitsBeforeFiltering,
    WrapsRangeEnds,
    RecomputesChecksums,
    CutsIdsAtNul,
    SortsNamespaces,
    SortsRunsAsText,
    IgnoresCursor,
    PanicsOnShapes,
    KeepsUnusedShapes,
    IgnoresRemovals,
}

/// Each bug, with a check that must find it.
const CAUGHT_BY: [(Bug, &str); 17] = [
    (Bug::KeepsUnusedShapes, "records::compacting_removes_unused_shapes_and_nothing_else"),
    (Bug::IgnoresRemovals, "removals::a_range_is_removed_from_its_namespace_alone"),
    (Bug::AlwaysTakesOver, "claims::a_second_claim_is_busy"),
    (Bug::NeverLetsGo, "claims::a_dropped_claim_is_gone_at_once"),
    (Bug::IgnoresRelease, "claims::a_release_saves_its_batch_and_frees_the_thread"),
    (Bug::HidesStaleWrites, "claims::a_takeover_supersedes_the_writer"),
    (Bug::SavesEntriesOneByOne, "batches::a_taken_number_fails_the_whole_batch"),
    (Bug::ReordersCommits, "batches::commits_land_in_order_of_first_poll"),
    (Bug::OldestFirst, "scans::the_highest_number_comes_first"),
    (Bug::LimitsBeforeFiltering, "scans::limits_apply_after_filters"),
    (Bug::WrapsRangeEnds, "scans::ranges_include_both_ends"),
    (Bug::RecomputesChecksums, "scans::entries_come_back_unchanged"),
    (Bug::CutsIdsAtNul, "ids::any_text_names_a_thread"),
    (Bug::SortsNamespaces, "scans::namespaces_are_in_order_of_first_entry"),
    (Bug::SortsRunsAsText, "records::runs_are_kept_by_number"),
    (Bug::IgnoresCursor, "records::threads_are_listed_in_pages"),
    (Bug::PanicsOnShapes, "records::shapes_are_shared_and_kept_once"),
];

struct Broken(Memory, Bug);

#[async_trait]
impl Checkpointer for Broken {
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>> {
        let claim = self.0.claim(thread, take_over || self.1 == Bug::AlwaysTakesOver).await?;
        Ok(Box::new(BrokenClaim(Some(claim), self.1)))
    }

    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        self.0.is_claimed(thread).await
    }

    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>> {
        match thread.as_str().split_once('\0') {
            Some((start, _)) if self.1 == Bug::CutsIdsAtNul => self.0.thread(&start.into()).await,
            _ => self.0.thread(thread).await,
        }
    }

    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        self.0.threads(after.filter(|_| self.1 != Bug::IgnoresCursor), limit).await
    }

    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>> {
        let mut runs = self.0.runs(thread).await?;
        if self.1 == Bug::SortsRunsAsText {
            runs.sort_by_key(|run| run.number.to_string());
        }
        Ok(runs)
    }

    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>> {
        let mut namespaces = self.0.namespaces(thread).await?;
        if self.1 == Bug::SortsNamespaces {
            namespaces.sort();
        }
        Ok(namespaces)
    }

    async fn entries(&self, thread: &ThreadId, mut scan: Scan) -> Result<Vec<Entry>> {
        if self.1 == Bug::WrapsRangeEnds {
            scan.range = scan.range.start() & Entry::MAX_SEQ..=scan.range.end() & Entry::MAX_SEQ;
        }
        let filter_late = self.1 == Bug::LimitsBeforeFiltering && mem::take(&mut scan.checkpoints_only);
        let mut entries = self.0.entries(thread, scan).await?;
        entries.retain(|entry| !filter_late || entry.kind != graph_core::storage::EntryKind::Note);
        Ok(match self.1 {
            Bug::OldestFirst => entries.into_iter().rev().collect(),
            Bug::RecomputesChecksums => {
                entries.into_iter().map(|old| Entry::new(old.seq, old.kind, old.body)).collect()
            }
            _ => entries,
        })
    }

    async fn shape(&self, digest: &str) -> Result<Option<Shape>> {
        assert_ne!(self.1, Bug::PanicsOnShapes);
        self.0.shape(digest).await
    }

    async fn merge_metadata(&self, thread: &ThreadId, metadata: Metadata) -> Result<Option<ThreadRecord>> {
        self.0.merge_metadata(thread, metadata).await
    }

    async fn compact(&self) -> Result<u64> {
        if self.1 == Bug::KeepsUnusedShapes { Ok(0) } else { self.0.compact().await }
    }
}

struct BrokenClaim(Option<Box<dyn Claim>>, Bug);

#[async_trait]
impl Claim for BrokenClaim {
    async fn commit(&self, mut batch: Batch) -> Result<()> {
        let claim = self.0.as_ref().unwrap();
        match self.1 {
            Bug::IgnoresRelease => batch.release = false,
            Bug::IgnoresRemovals => batch.removed.clear(),
            Bug::HidesStaleWrites => return claim.commit(batch).await.or(Ok(())),
            Bug::ReordersCommits
                if batch.entries.iter().any(|(namespace, _)| namespace.as_str().contains('3')) =>
            {
                tokio::task::yield_now().await;
            }
            Bug::SavesEntriesOneByOne => {
                for entry in mem::take(&mut batch.entries) {
                    let mut single = Batch::default();
                    single.entries.push(entry);
                    claim.commit(single).await?;
                }
            }
            _ => {}
        }
        claim.commit(batch).await
    }
}

impl Drop for BrokenClaim {
    fn drop(&mut self) {
        if self.1 == Bug::NeverLetsGo {
            mem::forget(self.0.take());
        }
    }
}

#[tokio::test]
async fn the_wrapper_passes_without_a_bug() {
    let report = suite::run(|| async { Broken(Memory::new(), Bug::None) }).await;
    assert!(report.passed(), "{report}");
}

#[tokio::test]
async fn each_bug_fails_its_check() {
    for (bug, check) in CAUGHT_BY {
        let report = suite::run(|| async { Broken(Memory::new(), bug) }).await;
        assert!(report.failures().iter().any(|failure| failure.check == check), "{bug:?}: {report}");
        assert!(!report.passed() && report.to_string().contains(check));
    }
}
