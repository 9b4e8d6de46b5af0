//! The driver in a replay: it goes from checkpoint to checkpoint as the record does, and saves nothing.

pub(crate) mod compare;
mod resume;
mod step;

use std::sync::atomic::Ordering;

pub(crate) use self::resume::try_resume;
use self::resume::try_resume_nested;
use self::step::{replay_finished, replay_unfinished, stored_tasks};
use super::Driver;
use super::driver::{End, Outbox};
use super::restore::restore;
use super::schedule::Schedule;
use super::stamping::take_recorded_stamps;
use crate::codec::{Change, Op};
use crate::record::{Header, Link, Mismatch, Reader};
use crate::state::{StateRef, Writes};
use crate::task::{DifferenceKind, Halt, ReplayPosition, Replayer, Task, Work};
use crate::{CheckpointSource, Error, ErrorKind, Result};

/// Says whether the graph came to its end.
pub(crate) async fn replay_root(
    driver: &mut Driver,
    replayer: &Replayer,
    path: &[Link],
) -> Result<bool, Halt> {
    Ok(matches!(follow(driver, replayer, path, false).await?, Ok(End::Done)))
}

/// Takes the place of [`run`](Driver::run) for a graph that `task` has just opened.
pub(super) async fn replay_nested(
    driver: &mut Driver,
    replayer: &Replayer,
    task: &Task,
    work: &Work<'_>,
) -> Result<End> {
    if replayer.is_trying_resume() {
        return try_resume_nested(driver, replayer, task).await;
    }
    let (recorded_journal, namespace) = (replayer.recorded_journal(task)?, driver.instance.namespace.clone());
    let name = namespace.path().pop().unwrap_or_default();
    let followed = async {
        let path = Link::path(&*replayer.store, &replayer.thread, &namespace, None).await?;
        let first = path.first().ok_or(Halt::RecordEnds)?.header()?;
        // A fork or a prune leaves no input to compare.
        let is_at_input = first.source == CheckpointSource::Input;
        if is_at_input && let ([recorded], [now]) = (&first.next[..], &stored_tasks(driver)?[..]) {
            if !compare::same(&recorded.payload, &now.payload) {
                let mismatch = Mismatch::new(format!("the input of the graph `{name}` differs"))
                    .between_values(recorded.payload.as_ref(), now.payload.as_ref());
                return Err(recorded_journal.position.differs(DifferenceKind::Request, mismatch).into());
            }
            driver.writer = Some(Box::default());
        }
        follow(driver, replayer, &path, driver.writer.is_some()).await
    };
    let halt = match followed.await {
        // It was stopped from outside or by a limit, or it failed in a way that cannot be run again.
        Ok(Ok(_)) | Err(Halt::RecordEnds) if recorded_journal.has(&work.key) => {
            return Err(replayer.result_of(task, work).await.err().unwrap_or_else(Error::suspended));
        }
        Ok(end) => return end,
        Err(Halt::RecordEnds) => recorded_journal
            .lacks(Mismatch::new(format!("this run of the graph `{name}` is not in the record"))),
        Err(halt) => halt,
    };
    Err(recorded_journal.halt(halt).await)
}

/// Goes along `path`, and gives how the graph ends today.
async fn follow(
    driver: &mut Driver,
    replayer: &Replayer,
    path: &[Link],
    is_at_start: bool,
) -> Result<Result<End>, Halt> {
    let (first, fresh) = (path.first().ok_or(Halt::RecordEnds)?, driver.live.state.clone());
    if is_at_start {
        take_recorded_stamps(driver, &first.step_before()?.changes)?;
    } else {
        load(driver, replayer, first, &fresh).await?;
    }
    let mut run = first.header()?.run;
    for (link, next) in path.iter().zip(&path[1..]) {
        let (header, record, mut progress) = (next.header()?, next.step_before()?, link.progress()?);
        note_step_end(driver, replayer, Some(next));
        let is_step = header.source == CheckpointSource::Loop;
        // Else a prune has taken what was between them.
        let is_next = header.step == driver.step + 1;
        if is_next {
            progress.add_folded(&next.id, record.journal)?;
        }
        if is_step && header.run != run {
            begin_run(driver, &fresh)?;
        }
        run = header.run;
        if is_step && is_next {
            match replay_finished(driver, replayer, &link.id, progress, &record.changes, &header.next).await {
                Ok(()) => _ = replayer.steps.fetch_add(1, Ordering::Relaxed),
                Err(Halt::Unchecked) => load(driver, replayer, next, &fresh).await?,
                Err(halt) => return Err(halt),
            }
            take_recorded_stamps(driver, &record.changes)?;
            continue;
        }
        if is_next && take_input(driver, &header, &record.changes, &fresh)? {
            continue;
        }
        match replay_unfinished(driver, replayer, link, progress).await {
            Ok(_) | Err(Halt::RecordEnds | Halt::Unchecked) => load(driver, replayer, next, &fresh).await?,
            Err(halt) => return Err(halt),
        }
    }
    note_step_end(driver, replayer, None);
    match path.last().filter(|_| !driver.schedule.tasks.is_empty()) {
        Some(last) => replay_unfinished(driver, replayer, last, last.progress()?).await,
        None => Ok(Ok(End::Done)),
    }
}

fn note_step_end(driver: &Driver, replayer: &Replayer, end: Option<&Link>) {
    if driver.instance.namespace.is_root() {
        *replayer.step_end.lock() = end.map(|end| end.id.clone());
    }
}

/// Goes from the end of a run to the next run's input with the state at hand, and says whether it could. It cannot if
/// that checkpoint has other values than its parent, stamps aside.
fn take_input(driver: &mut Driver, header: &Header, changes: &[Change], fresh: &StateRef) -> Result<bool> {
    let plan = &driver.instance.plan;
    let is_stamp = |change: &Change| match plan.schema.find(&change.channel) {
        Some((_, spec)) => spec.options.stamped && change.task.is_none() && matches!(change.op, Op::Set(_)),
        None => plan.schema.has_dropped(&change.channel),
    };
    let follows = header.source == CheckpointSource::Input
        && driver.schedule.tasks.is_empty()
        && header.depth > 0
        && header.version == plan.schema.migrations.version()
        && changes.iter().all(is_stamp);
    // Input that does not fit the graph is left for the load to report.
    let Some(Ok(schedule)) = follows.then(|| Schedule::restore(plan, header, true)) else { return Ok(false) };
    (driver.schedule, driver.step) = (schedule, header.step);
    take_recorded_stamps(driver, changes)?;
    begin_run(driver, fresh).map(|()| true)
}

/// Takes a checkpoint as it was saved: input, an edit, or the oldest there is.
async fn load(driver: &mut Driver, replayer: &Replayer, link: &Link, fresh: &StateRef) -> Result<(), Halt> {
    let instance = driver.instance.clone();
    let reader = Reader::new(&*replayer.store, &replayer.thread).for_schema(&instance.plan.schema);
    let position = ReplayPosition { checkpoint: link.id.clone(), step: link.header()?.step + 1, node: None };
    let restored = reader.at(&link.id).await.and_then(|loaded| restore(instance.clone(), loaded, true));
    let restored = restored.map_err(|error| match error.kind() {
        ErrorKind::Incompatible => {
            let what = "the checkpoint does not fit the graph";
            let mismatch = Mismatch::new(format!("{what}: {error}")).in_general(what);
            position.differs(DifferenceKind::Failure, mismatch).into()
        }
        _ => Halt::Fault(error),
    })?;
    go_on_as(driver, restored, fresh)?;
    driver.progress = None;
    Ok(())
}

fn go_on_as(driver: &mut Driver, mut restored: Driver, fresh: &StateRef) -> Result<()> {
    restored.outbox = driver.outbox.take().zip(restored.outbox).map(|(Outbox { shared, .. }, loaded)| {
        let writes = loaded.writes.0.into_iter().filter(|write| shared[write.channel as usize]).collect();
        Outbox { shared, writes: Writes(writes) }
    });
    *driver = restored;
    begin_run(driver, fresh)
}

/// Each run starts with the unsaved channels as they were when the graph was opened, and the others as they load.
fn begin_run(driver: &mut Driver, fresh: &StateRef) -> Result<()> {
    let schema = &driver.instance.plan.schema;
    if let Some(writer) = &mut driver.writer {
        std::mem::take(&mut writer.touched).reload(schema, &mut driver.live.state)?;
    }
    schema.reset_unsaved(&mut driver.live.state, &**fresh)
}

pub(crate) fn into_output(driver: Driver) -> Result<StateRef> {
    driver.live.into_output(&driver.instance.plan.schema, &*driver.instance.plan.initial)
}
