//! Leaving a run's state in memory, and starting the thread's next run from it.

use super::Driver;
use super::writer::LIGHT;
use crate::record::{Kept, Loaded, Recorder, StateSize};
use crate::task::{Plan, Session};
use crate::{CheckpointId, Namespace, Spent, ThreadRecord};

/// The state of a root graph that has ended or paused, if it is worth keeping: the thread has come back before, and
/// a load would not be quick. Most threads run once, and keep nothing.
pub(super) fn state_to_keep(driver: &Driver) -> Option<Box<Kept>> {
    let (writer, plan) = (driver.writer.as_deref()?, &*driver.instance.plan);
    let mut size = writer.size.filter(|_| !writer.needs_snapshot && writer.changes.is_empty())?;
    if size.measured + size.written.max(writer.weight) < LIGHT {
        return None;
    }
    if size.written > size.measured {
        size = StateSize { measured: plan.schema.least_size(&*driver.live.state).ok()?, written: 0 };
    }
    // A small state with a long history still takes some room.
    size.measured = size.measured.max(LIGHT);
    let mut state = driver.live.state.clone();
    plan.schema.reset_unsaved(&mut state, &*plan.initial).ok()?;
    writer.touched.reload(&plan.schema, &mut state).ok()?;
    Some(Box::new(Kept {
        key: ThreadRecord::new_salt() | 1,
        head: writer.head?,
        state,
        size,
        weight: writer.weight,
        state_size: writer.state_size,
        shape_is_stored: writer.shape_is_stored,
        spent: None,
        texts: None,
    }))
}

/// Call it once the run's last commit, which has the state's key, has landed.
pub(super) fn keep(mut kept: Box<Kept>, plan: &Plan, session: &Session, recorder: &Recorder) {
    kept.spent = session.earlier.get().zip(recorder.run_record()).map(|(earlier, run)| earlier.and(&run));
    kept.texts = recorder.texts.get().cloned();
    plan.kept.put(&recorder.thread, kept);
}

/// The thread's newest checkpoint and first unused entry number, if its state was kept and it is the checkpoint `at`.
/// An error is left for the load to find.
pub(super) async fn kept_head(
    plan: &Plan,
    session: &Session,
    at: Option<&CheckpointId>,
    has_input: bool,
) -> Option<(Loaded, u64)> {
    let recorder = session.recorder.as_deref().filter(|recorder| recorder.kept_key != 0)?;
    let mut kept = plan.kept.take(&recorder.thread, recorder.kept_key)?;
    if let Some(texts) = kept.texts.take() {
        recorder.texts.get_or_init(|| texts);
    }
    if let Some(mut spent) = kept.spent.take() {
        if has_input {
            spent.since_input = Spent::default();
        }
        let _ = session.earlier.set(spent);
    }
    let (mut loaded, end) = recorder.reader().without_values().head(&Namespace::root()).await.ok()??;
    if loaded.id.seq != kept.head || at.is_some_and(|at| *at != loaded.id) {
        return None;
    }
    loaded.kept = Some(kept);
    Some((loaded, end))
}
