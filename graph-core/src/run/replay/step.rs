//! One recorded step, run again.

use std::future::poll_fn;
use std::sync::Arc;

use futures::future::join_all;

use super::compare;
use crate::codec::Change;
use crate::command::RawCommand;
use crate::record::{Link, Mismatch, Progress, StoredTask, TaskProgress};
use crate::run::Driver;
use crate::run::driver::End;
use crate::run::schedule::Planned;
use crate::run::task::{Stop, StopReason, judge};
use crate::state::Writes;
use crate::task::{Difference, DifferenceKind, Halt, RecordedJournal, ReplayPosition, Replayer, Task};
use crate::{CheckpointId, Error, ErrorKind, Result, TaskId, Text};

/// How a task ended today.
pub(super) struct Played {
    pub task: Arc<Task>,
    position: ReplayPosition,
    pub end: Result<Result<RawCommand, Box<Stop>>, Halt>,
}

/// All its tasks must finish, with these `changes` and with `next` to run.
pub(super) async fn replay_finished(
    driver: &mut Driver,
    replayer: &Replayer,
    checkpoint: &CheckpointId,
    mut progress: Progress,
    changes: &[Change],
    next: &[StoredTask],
) -> Result<(), Halt> {
    let (plan, nodes) = (driver.instance.plan.clone(), task_nodes(driver));
    let position = position_of(driver, checkpoint, &nodes);
    let (mut cast, mut writes) = (Vec::new(), Vec::new());
    for index in 0..nodes.len() as u32 {
        match progress.tasks.remove(&index).unwrap_or_default() {
            recorded if recorded.copied => {
                let (stored, routes) = recorded.result.unwrap_or_default();
                let mut copied = Writes::from_stored(&stored, &plan.schema)?;
                copied.resolve(&plan.schema, index)?;
                writes.append(&mut copied.0);
                for route in &routes {
                    driver.routing.chosen.push(Planned::from_stored(route, index, &plan)?);
                }
            }
            recorded => cast.push((index, true, recorded)),
        }
    }
    let is_alone = nodes.len() == 1 && cast.len() == 1;
    let mut is_unchecked = false;
    for Played { task, position, end } in play(driver, replayer, &position, progress.round, cast).await {
        if matches!(end, Err(Halt::Unchecked)) {
            is_unchecked = true;
            continue;
        }
        let mut command = end?.map_err(|stop| no_longer_finishes(&position, &stop))?;
        let taken = if is_alone {
            task.prepare(&mut command.writes).and_then(|()| driver.finish_alone(&plan, task.node, command))
        } else {
            driver.route(&plan, &task, command).map(|mut routed| writes.append(&mut routed.0))
        };
        taken.map_err(|error| fails(&position, &error))?;
    }
    if is_unchecked {
        return Err(Halt::Unchecked);
    }
    if !is_alone {
        writes.sort_by_key(|write| write.task);
        driver.finish_together(&plan, writes).map_err(|error| fails(&position, &error))?;
    }

    let mut writer = driver.writer.replace(Box::default()).unwrap_or_default();
    let changed =
        writer.changes.take(&plan.schema, &*driver.live.state).map_err(|error| fails(&position, &error))?;
    writer.touched.note(&changed);
    driver.writer.get_or_insert_default().touched = writer.touched;
    compare::changes(&position, &nodes, changes, &changed)?;
    compare::routes(&position, next, &stored_tasks(driver).map_err(|error| fails(&position, &error))?)?;
    driver.step += 1;
    Ok(())
}

/// Runs the tasks of which the record says enough, each as far as that goes, and gives how the step ends today.
pub(super) async fn replay_unfinished(
    driver: &mut Driver,
    replayer: &Replayer,
    link: &Link,
    mut progress: Progress,
) -> Result<Result<End>, Halt> {
    if !link.has_step {
        return Err(Halt::RecordEnds);
    }
    let (plan, nodes) = (driver.instance.plan.clone(), task_nodes(driver));
    let (position, round) = (position_of(driver, &link.id, &nodes), progress.round);
    let (mut cast, mut expected, mut is_whole) = (Vec::new(), Vec::new(), true);
    for index in 0..nodes.len() as u32 {
        let mut recorded = progress.tasks.remove(&index).unwrap_or_default();
        let (result, stop) = (recorded.result.take(), recorded_stop(driver, &recorded));
        let has_nested = replayer.nesting.contains(&TaskId::new(&driver.instance.namespace, round, index));
        let has_ended = result.is_some()
            || stop.is_some()
            || recorded.attempt.as_ref().is_some_and(|attempt| attempt.failed.is_none());
        // Any other was cancelled or timed out, perhaps in a wait that has no end.
        if !recorded.copied && (has_ended || has_nested || !recorded.journal.is_empty()) {
            cast.push((index, result.is_some(), recorded));
            expected.push((result, stop));
        } else {
            is_whole &= recorded.copied;
        }
    }

    let (mut stops, played) = (Vec::new(), play(driver, replayer, &position, round, cast).await);
    for (Played { task, position, end }, (result, stop)) in played.into_iter().zip(expected) {
        driver.routing.chosen.clear();
        let end = match end {
            Err(Halt::RecordEnds) => {
                is_whole = false;
                continue;
            }
            end => end?.and_then(|command| driver.route(&plan, &task, command).map_err(Stop::failed)),
        };
        match (end, result, stop) {
            (Ok(writes), Some((stored, routes)), _) => {
                let now = writes.to_stored(&plan.schema).map_err(|error| fails(&position, &error))?;
                compare::writes(&position, &stored, &now)?;
                let chosen = driver.routing.chosen.iter().map(|to| to.to_stored(&plan));
                compare::routes(&position, &routes, &chosen.collect::<Result<Vec<_>>>()?)?;
            }
            (Ok(_), None, Some((kind, mismatch))) => return Err(position.differs(kind, mismatch).into()),
            (Ok(_), None, None) => is_whole = false,
            (Err(stop), Some(_), _) => return Err(no_longer_finishes(&position, &stop).into()),
            (Err(stop), None, _) => stops.push((task.node, *stop)),
        }
    }
    let is_decided = stops.iter().any(|(_, stop)| !matches!(stop.reason, StopReason::Paused));
    if is_decided || (is_whole && !stops.is_empty()) {
        Ok(driver.stopped(stops))
    } else {
        Err(Halt::RecordEnds)
    }
}

/// If the recorded task stopped by its own doing: what to say should it finish now.
fn recorded_stop(driver: &Driver, recorded: &TaskProgress) -> Option<(DifferenceKind, Mismatch)> {
    if let Some(ErrorKind::Node | ErrorKind::Panic) =
        recorded.attempt.as_ref().and_then(|attempt| attempt.failed)
    {
        let mismatch = Mismatch::new("it finishes, where it failed").between(recorded.error.clone(), None);
        return Some((DifferenceKind::Failure, mismatch));
    }
    let open = recorded.asked.iter().find(|asked| !driver.instance.session.has_answer(&asked.id))?;
    if !open.is_question() {
        let mismatch = Mismatch::new("it finishes, where it waited for a time or a signal");
        return Some((DifferenceKind::Request, mismatch));
    }
    let mismatch = Mismatch::new("it finishes, where it waited for an answer")
        .between_values(open.question::<serde_json::Value>().ok().as_ref(), None);
    Some((DifferenceKind::Question, mismatch))
}

/// Runs these tasks, each with whether it finished and what it recorded. All end before any is judged, so that
/// the first difference does not depend on which is quickest.
pub(super) async fn play(
    driver: &mut Driver,
    replayer: &Replayer,
    position: &ReplayPosition,
    round: u64,
    cast: Vec<(u32, bool, TaskProgress)>,
) -> Vec<Played> {
    driver.round = round;
    let mut plays = Vec::new();
    for (index, finished, mut recorded) in cast {
        let planned = &mut driver.schedule.tasks[index as usize];
        let (node, payload) = (planned.node, planned.payload.take());
        let (id, position) = (
            TaskId::new(&driver.instance.namespace, round, index),
            position.in_node(&driver.instance.plan.node(node).name),
        );
        recorded.attempt.take_if(|_| finished);
        let recorded_journal = Arc::new(RecordedJournal::new(
            position.clone(),
            driver.live.state.clone(),
            finished,
            recorded.into_journal(),
        ));
        replayer.journals.lock().insert(id.clone(), recorded_journal.clone());
        let mut running = driver.start(index, node, payload);
        plays.push(async move {
            let returned =
                recorded_journal.halted.run_until_cancelled(poll_fn(|waking| running.poll(waking))).await;
            let task = running.end();
            replayer.journals.lock().remove(&id);
            let end = match (recorded_journal.take_halt(), returned) {
                (None, Some(returned)) => {
                    let used = if finished { recorded_journal.check_used(&task) } else { Ok(()) };
                    match judge(&task, returned, &mut Vec::new()) {
                        Ok(command) => used.map(|()| Ok(command)).map_err(Halt::Differs),
                        Err(stop) => match changed_question(&task, &stop) {
                            Some(mismatch) => {
                                Err(position.differs(DifferenceKind::Question, mismatch).into())
                            }
                            None => Ok(Err(stop)),
                        },
                    }
                }
                (halt, _) => Err(halt.unwrap_or(Halt::RecordEnds)),
            };
            Played { task, position, end }
        });
    }
    join_all(plays).await
}

pub(super) fn stored_tasks(driver: &Driver) -> Result<Vec<StoredTask>> {
    driver.schedule.tasks.iter().map(|task| task.to_stored(&driver.instance.plan)).collect()
}

fn task_nodes(driver: &Driver) -> Vec<Text> {
    driver.schedule.tasks.iter().map(|task| driver.instance.plan.node(task.node).name.clone()).collect()
}

pub(super) fn position_of(driver: &Driver, checkpoint: &CheckpointId, nodes: &[Text]) -> ReplayPosition {
    let node = nodes.first().filter(|first| nodes.iter().all(|node| node == *first)).cloned();
    ReplayPosition { checkpoint: checkpoint.clone(), step: driver.step + 1, node }
}

fn changed_question(task: &Task, stop: &Stop) -> Option<Mismatch> {
    stop.asked.iter().find_map(|now| {
        let recorded = task
            .instance
            .session
            .question(&now.id)?
            .asked
            .as_ref()
            .filter(|recorded| recorded.id != now.id)?;
        let [before, after] = [recorded, now].map(|asked| asked.question::<serde_json::Value>().ok());
        let what = format!("the question `{}` differs", recorded.id);
        Some(
            Mismatch::new(what)
                .in_general("a question differs")
                .between_values(before.as_ref(), after.as_ref()),
        )
    })
}

fn fails(position: &ReplayPosition, error: &Error) -> Box<Difference> {
    let mismatch = Mismatch::new("it fails, where it finished").between(None, Some(error.to_string()));
    position.differs(DifferenceKind::Failure, mismatch)
}

fn no_longer_finishes(position: &ReplayPosition, stop: &Stop) -> Box<Difference> {
    match &stop.reason {
        StopReason::Failed(error) => fails(position, error),
        StopReason::Handoff(_) => {
            position.differs(DifferenceKind::Route, Mismatch::new("its result now goes to the parent graph"))
        }
        StopReason::Paused => {
            let question = stop.asked.first().and_then(|asked| asked.question::<serde_json::Value>().ok());
            let mismatch = Mismatch::new("it asks a question that has no answer in the record");
            position.differs(DifferenceKind::Question, mismatch.between_values(None, question.as_ref()))
        }
    }
}
