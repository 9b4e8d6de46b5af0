//! Doing recorded work again in a replay, to see whether it still gives its recorded result.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::context::TaskRef;
use super::running::{Task, TaskPosition};
use super::{DifferenceKind, counted};
use crate::record::{Mismatch, Tally};
use crate::{CheckpointId, Context, Result};

const NEEDS_RUN: &str = "it uses the store, a question, a nested graph or other journalled work";

/// What came of doing recorded work again. See [`Context::recheck`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Recheck {
    /// It gave the recorded result.
    Same,
    /// It gave another, which ends the replay.
    Differs(Mismatch),
    /// The results cannot be compared. The reason is a clause that names no thread, so that equal ones add up.
    Skipped(String),
}

/// How much recorded work, such as tool calls, a replay did again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rechecks {
    /// How many results were made again and compared.
    pub compared: u64,
    /// How many could not be compared, by the reason.
    pub skipped: BTreeMap<String, u64>,
}

impl Rechecks {
    /// Whether no work was to be done again.
    pub fn is_empty(&self) -> bool {
        self.compared == 0 && self.skipped.is_empty()
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.compared += more.compared;
        for (why, count) in more.skipped {
            *self.skipped.entry(why).or_default() += count;
        }
    }
}

impl fmt::Display for Rechecks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Made {} again to compare with the record.", counted(self.compared, "result"))?;
        for (why, count) in &self.skipped {
            write!(f, "\n  {count} not compared: {why}")?;
        }
        Ok(())
    }
}

impl Context {
    /// In a [replay](crate::replay), runs `compare`, which does again some work that changes nothing and says whether
    /// its result is the one that the record gave. Another result ends the replay with a difference of the kind
    /// [`Result`](DifferenceKind::Result). Outside a replay this does nothing.
    ///
    /// `compare` gets a context of its own, on which the store, nested graphs and journalled work fail. If it tries
    /// one of those, its result counts as not compared. Whoever has that context can get `stand_in` from it, to use
    /// in the place of the outside world.
    pub async fn recheck<Fut>(
        &self,
        stand_in: Arc<dyn Any + Send + Sync>,
        compare: impl FnOnce(Self) -> Fut,
    ) -> Result<()>
    where
        Fut: Future<Output = Recheck>,
    {
        let task = &*self.task;
        let replayer = task.instance.session.settings.replayer.as_ref();
        let Some(replayer) = replayer.filter(|replayer| !replayer.is_trying_resume()) else { return Ok(()) };
        let recorded_journal = replayer.recorded_journal(task)?;
        let Task { round, step, index, node, resumed, .. } = *task;
        let position = TaskPosition { round, step, index, node, resumed, snapshot: &recorded_journal.state };
        let twin = TaskRef::from(Arc::new(Task::new(task.instance.clone(), position)));
        twin.log().recheck = Some(stand_in);
        let mut context = self.clone();
        context.task = twin.clone();

        // Tallied as the work was, so that new list items get the same ids.
        let verdict = twin.tallied(&mut Tally::new(), compare(context)).await;
        let verdict = twin.ensure_running().map_or_else(|_| Recheck::Skipped(NEEDS_RUN.into()), |()| verdict);
        match verdict {
            Recheck::Skipped(why) => *replayer.rechecks.lock().skipped.entry(why).or_default() += 1,
            Recheck::Same => replayer.rechecks.lock().compared += 1,
            Recheck::Differs(mismatch) => {
                replayer.rechecks.lock().compared += 1;
                return Err(recorded_journal
                    .halt(recorded_journal.position.differs(DifferenceKind::Result, mismatch).into())
                    .await);
            }
        }
        Ok(())
    }

    /// Inside a [`recheck`](Self::recheck), the value that it was given, if that is a `T`.
    pub fn stand_in<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.is_replaying().then(|| self.task.log().recheck.clone())??.downcast().ok()
    }

    /// In a replay, the root graph's checkpoint that follows the step in which this task ran, if the record has one.
    pub fn recorded_step_end(&self) -> Option<CheckpointId> {
        self.task.instance.session.settings.replayer.as_ref()?.step_end.lock().clone()
    }
}
