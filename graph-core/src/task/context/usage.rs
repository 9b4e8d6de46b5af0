//! The run's ledger, and what the thread spent before it.

use std::time::Duration;

use futures::FutureExt;

use super::Context;
use crate::storage::Batch;
use crate::{EarlierRuns, Result, Usage};

impl Context {
    /// Adds to counters in the ledger of the whole run. They are saved with the next commit.
    pub fn add_usage<'a>(&self, amounts: impl IntoIterator<Item = (&'a str, u64)>) {
        self.update_usage(|ledger| {
            amounts.into_iter().for_each(|(counter, amount)| ledger.add(counter, amount))
        });
    }

    /// Reads and adds to the ledger while no other task can. `change` must not use the context.
    pub fn update_usage<T>(&self, change: impl FnOnce(&mut Usage) -> T) -> T {
        self.task.instance.session.update_usage(change)
    }

    /// Saves the ledger and the working time now, so that a crash cannot lose them.
    pub async fn save_usage(&self) -> Result<()> {
        let Some(recorder) = self.task.instance.session.recorder.as_deref() else { return Ok(()) };
        self.update_usage(|_| ());
        async move { recorder.commit(&mut Batch::default()).await }.boxed().await
    }

    /// What the whole run has spent so far.
    pub fn usage(&self) -> Usage {
        self.task.instance.session.usage()
    }

    /// How long the whole run has lasted so far.
    pub fn working_time(&self) -> Duration {
        self.task.instance.session.started.elapsed()
    }

    /// What the thread's other runs spent. It is read once a run, when first asked for.
    pub async fn earlier_runs(&self) -> Result<&EarlierRuns> {
        if let Some(known) = self.task.instance.session.earlier.get() {
            return Ok(known);
        }
        let session = &*self.task.instance.session;
        let read = move || async move {
            match &session.recorder {
                Some(recorder) => recorder.earlier_runs().await,
                None => Ok(EarlierRuns::default()),
            }
        };
        session.earlier.get_or_try_init(read).boxed().await
    }
}
