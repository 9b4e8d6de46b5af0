//! When a graph was at work, as opposed to waiting between runs.

use serde::Serialize;

use super::Archive;
use crate::clock::now_ms;
use crate::record::{Header, Note, NoteEvent, read};
use crate::storage::{EntryKind, Scan};
use crate::{CheckpointSource, Namespace, Result, RunRecord, Status, ThreadId};

/// The part of one run in which a graph was at work. See [`Archive::work_periods`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WorkPeriod {
    /// The run's number.
    pub run: u64,
    /// Where that run stands.
    pub status: Status,
    /// When the work began, in milliseconds since 1970.
    pub start_ms: u64,
    /// When it ended. While the run goes on that is the present, and after a crash the last sign of work.
    pub end_ms: u64,
}

impl WorkPeriod {
    fn of(run: &RunRecord) -> Self {
        let end_ms = match (run.ended_ms, run.status) {
            (Some(ended), _) => ended,
            (None, Status::Running) => now_ms(),
            (None, _) => run.started_ms.saturating_add(run.working_ms),
        };
        Self { run: run.number, status: run.status, start_ms: run.started_ms, end_ms }
    }
}

/// What is stored of how one step went.
#[derive(Default)]
struct Course {
    /// Oldest first.
    stops: Vec<Stop>,
    /// The last run that can have worked on it, and when it ended or was left, as far as those are known.
    last_run: Option<u64>,
    end_ms: Option<u64>,
}

/// A task paused, failed or handed off.
struct Stop {
    task: u32,
    run: u64,
    time_ms: Option<u64>,
    is_failure: bool,
    /// It failed or handed off.
    is_final: bool,
}

impl Archive {
    /// When one graph of a thread was at work, on all branches and oldest first: one period for each run that worked
    /// on it. Work that failed or was cancelled counts. In the gaps, the graph waited.
    pub async fn work_periods(
        &self,
        thread: impl Into<ThreadId>,
        graph: &Namespace,
    ) -> Result<Vec<WorkPeriod>> {
        self.work_periods_from(thread, graph, 0).await
    }

    /// As [`work_periods`](Self::work_periods), from the run with the number `first` on.
    pub async fn work_periods_from(
        &self,
        thread: impl Into<ThreadId>,
        graph: &Namespace,
        first: u64,
    ) -> Result<Vec<WorkPeriod>> {
        let thread = &thread.into();
        let mut periods: Vec<_> = self.runs_from(thread, first).await?.iter().map(WorkPeriod::of).collect();
        let (mut outer, mut enclosing) = (Namespace::root(), Vec::new());
        for level in graph.levels() {
            let Course { mut stops, last_run, end_ms } = self.course(thread, &outer, level.round).await?;
            end_at(&mut periods, last_run, end_ms);
            // The other tasks of its step can keep a run going long after this one has paused.
            stops.retain(|stop| stop.task == level.task);
            stops.iter().for_each(|stop| end_run_at(&mut periods, stop.run, stop.time_ms));
            (outer, enclosing) = (outer.child(level), stops);
        }
        if !graph.is_root() {
            self.narrow(thread, graph, &enclosing, &mut periods).await?;
        }
        periods.iter_mut().for_each(|period| period.end_ms = period.end_ms.max(period.start_ms));
        Ok(periods)
    }

    /// Narrows the periods of the task that ran a graph, which stopped at `enclosing`, to those of the graph itself.
    async fn narrow(
        &self,
        thread: &ThreadId,
        graph: &Namespace,
        enclosing: &[Stop],
        periods: &mut Vec<WorkPeriod>,
    ) -> Result<()> {
        let reader = self.reader(thread);
        let oldest = reader.history(graph, 1, 1).await?;
        let needs_all = oldest.is_empty() || periods.iter().any(|period| period.status == Status::Abandoned);
        let mut known = reader.history(graph, u64::MAX, if needs_all { usize::MAX } else { 1 }).await?;
        known.extend(oldest);
        let (Some(newest), Some(first)) = (known.first(), known.last()) else { return Ok(()) };

        periods.retain(|period| first.run.map_or(period.start_ms >= first.time_ms, |run| period.run >= run));
        for period in periods.iter_mut() {
            period.start_ms = period.start_ms.max(first.time_ms);
            if period.status == Status::Abandoned
                && let Some(last_saved) = known.iter().find(|checkpoint| checkpoint.run == Some(period.run))
            {
                period.end_ms = period.end_ms.max(last_saved.time_ms);
            }
        }
        if newest.next.is_empty() {
            end_at(periods, newest.run, Some(newest.time_ms));
            return Ok(());
        }
        let stops = self.course(thread, graph, newest.id.seq).await?.stops;
        let Some(last) = stops.last() else { return Ok(()) };
        let of_last_run = || stops.iter().filter(|stop| stop.run == last.run);
        if of_last_run().count() >= newest.next.len() {
            end_run_at(periods, last.run, last.time_ms);
        }
        // A failure that its task dealt with is not tried again by a later run.
        let was_passed_on = enclosing.iter().any(|stop| stop.run == last.run && stop.is_failure);
        if of_last_run().any(|stop| stop.is_final) && !was_passed_on {
            end_at(periods, Some(last.run), None);
        }
        Ok(())
    }

    /// The step of `graph` that the entry `round` opened.
    async fn course(&self, thread: &ThreadId, graph: &Namespace, round: u64) -> Result<Course> {
        let (mut course, end) = (Course::default(), self.reader(thread).end(graph).await?);
        // Most steps end within a few entries.
        let (mut first, mut size) = (round.saturating_add(1), 8);
        while first < end {
            let numbers = first..=first.saturating_add(size - 1);
            for entry in self.0.entries(thread, Scan::new(graph).range(numbers)).await?.iter().rev() {
                if entry.kind != EntryKind::Note {
                    let Header { source, run, time, .. } = read(graph, entry)?;
                    let is_other_work = source != CheckpointSource::Loop;
                    let last_run = run.map(|run| run.saturating_sub(u64::from(is_other_work)));
                    return Ok(Course { last_run, end_ms: Some(time), ..course });
                }
                let note: Note = read(graph, entry)?;
                match (note.event, note.run) {
                    (NoteEvent::Restart, run) => {
                        return Ok(Course { last_run: run.map(|run| run.saturating_sub(1)), ..course });
                    }
                    (NoteEvent::Stopped { task, error, attempt, time, .. }, Some(run))
                        if note.round == round =>
                    {
                        let is_failure = error.is_some();
                        let is_final = is_failure || attempt.is_some();
                        course.stops.push(Stop { task, run, time_ms: time, is_failure, is_final });
                    }
                    _ => {}
                }
            }
            (first, size) = (first.saturating_add(size), (size * 4).min(256));
        }
        Ok(course)
    }
}

/// Leaves out all that comes after a run, and after a time.
fn end_at(periods: &mut Vec<WorkPeriod>, last_run: Option<u64>, time_ms: Option<u64>) {
    let time_ms = time_ms.unwrap_or(u64::MAX);
    periods.retain(|period| last_run.map_or(period.start_ms < time_ms, |run| period.run <= run));
    periods.iter_mut().for_each(|period| period.end_ms = period.end_ms.min(time_ms));
}

fn end_run_at(periods: &mut [WorkPeriod], run: u64, time_ms: Option<u64>) {
    if let Some((period, time_ms)) = periods.iter_mut().find(|period| period.run == run).zip(time_ms) {
        period.end_ms = period.end_ms.min(time_ms);
    }
}
