//! Why throughput grows with the workers, shown without a clock. `benches/pool.rs` measures it.

use std::collections::{BTreeMap, BTreeSet};

use deepgraph_tests::workloads::errand::LAST;
use futures::future::join_all;

use super::evidence::errand;
use super::pool::{Pool, until};

const SLOTS: usize = 3;

#[tokio::test]
#[ignore = "needs tests/services.sh"]
async fn as_many_runs_work_at_once_as_the_workers_have_slots() {
    let pool = Pool::new(30);
    let (replica, workers) = (pool.replica(), [(); 3].map(|()| pool.worker(SLOTS)));
    let holds = workers.each_ref().map(|worker| pool.hold(worker));
    let runs = join_all((0..4 * workers.len() * SLOTS).map(|_| replica.submit(errand("a", 1)))).await;
    until("every slot is full", async || workers.iter().all(|worker| pool.held(worker) >= SLOTS)).await;
    drop(holds);
    replica.all_succeed(&runs).await;

    let (mut working, mut peaks, mut peak) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::new(), 0);
    for line in pool.trace() {
        let (process, threads) = (line.process(), working.entry(line.process()).or_default());
        if !line.is_start && line.key.ends_with(LAST) {
            threads.remove(&line.thread);
        } else {
            threads.insert(line.thread);
        }
        let own_peak = peaks.entry(process).or_default();
        *own_peak = threads.len().max(*own_peak);
        peak = working.values().map(BTreeSet::len).sum::<usize>().max(peak);
    }
    assert_eq!(peaks, workers.iter().map(|worker| (worker.id(), SLOTS)).collect());
    assert_eq!(peak, workers.len() * SLOTS);
}
