//! The `seq` of a thread's events. It must rise across runs, restarts and processes, so it is a time: a thousand
//! numbers for each millisecond since 1970.

use crate::types::{RunId, RunInfo};

pub(super) const PER_MS: u64 = 1000;

/// Every event of the run has a greater one.
pub(crate) fn before_run(run: RunId) -> u64 {
    (run.time_ms() + 1) * PER_MS + PER_MS / 2
}

/// That of a finished run's last event. The rest of its millisecond is for the run's state and questions.
pub(crate) fn end_of_run(run: &RunInfo) -> u64 {
    // A worker's clock can be behind that of the replica which made the id.
    (run.updated_ms().max(run.run_id.time_ms() + 1) + 2) * PER_MS - 1
}
