//! What a thread's runs have spent, without reading its old runs again at each step.

use std::collections::HashMap;

use graph_core::{Archive, Result, RunRecord, Spent, ThreadId};
use parking_lot::Mutex;

/// How many of a thread's runs the page lists.
const LISTED: usize = 200;
const MOST_THREADS: usize = 1024;

/// By thread, for those that have more runs than are listed.
#[derive(Default)]
pub(super) struct Totals(Mutex<HashMap<ThreadId, Older>>);

/// The runs before those that are listed. They change only with their thread's past.
#[derive(Clone, Default)]
struct Older {
    /// The thread's salt and revision.
    past: (u64, u64),
    /// The number of the first run that is listed.
    end: u64,
    count: usize,
    spent: Spent,
}

#[derive(Default)]
pub(super) struct Runs {
    pub count: usize,
    pub spent: Spent,
    /// Oldest first.
    pub listed: Vec<RunRecord>,
}

impl Totals {
    pub(super) async fn read(&self, archive: &Archive, thread: &ThreadId) -> Result<Runs> {
        let Some(record) = archive.thread(thread).await? else { return Ok(Runs::default()) };
        let past = (record.salt, record.revision);
        let known = self.0.lock().get(thread).cloned();
        let older = known.filter(|older| older.past == past && older.end <= record.runs).unwrap_or_default();
        let mut unlisted = archive.runs_from(thread, older.end).await?;
        let listed = unlisted.split_off(unlisted.len().saturating_sub(LISTED));
        let (count, spent) = (older.count + unlisted.len(), sum(&older.spent, &unlisted));
        if let Some(first) = listed.first().filter(|_| !unlisted.is_empty()) {
            let mut all = self.0.lock();
            if all.len() >= MOST_THREADS {
                all.clear();
            }
            all.insert(thread.clone(), Older { past, end: first.number, count, spent: spent.clone() });
        }
        Ok(Runs { count: count + listed.len(), spent: sum(&spent, &listed), listed })
    }
}

fn sum(earlier: &Spent, runs: &[RunRecord]) -> Spent {
    let mut spent = Spent::by(runs);
    spent.usage = [&earlier.usage, &spent.usage].into_iter().sum();
    spent.working_time = spent.working_time.saturating_add(earlier.working_time);
    spent
}
