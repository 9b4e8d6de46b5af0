use std::collections::VecDeque;

use super::pages::Pages;
use super::validator::EntryValidator;
use super::view::{ConsistentView, Log};
use crate::storage::{Entry, Shape, Signal};
use crate::{Archive, Error, ErrorKind, Namespace, Result, RunRecord, ThreadId, ThreadRecord};

const ATTEMPTS: usize = 6;

/// One piece of a thread. A thread is its record, then its runs, its signals, its entries, and the shapes that those need.
pub(super) enum Part {
    Thread(ThreadRecord),
    Run(RunRecord),
    Signal(Signal),
    Entry(Namespace, Entry),
    Shape(Shape),
}

/// Reads all of a thread as it was at one moment, a page at a time, and inspects it on the way.
pub(super) struct Walk {
    archive: Archive,
    pub validator: EntryValidator,
    ready: VecDeque<Part>,
    logs: VecDeque<(Option<Pages>, Log)>,
    finished: bool,
}

impl Walk {
    pub(super) async fn start(archive: &Archive, thread: &ThreadId) -> Result<Self> {
        let (ConsistentView { mut record, runs, logs }, inbox) = view_with_inbox(archive, thread).await?;
        record.kept_key = 0;
        let mut validator = EntryValidator::new(record.clone());
        runs.iter().for_each(|run| validator.run(run));
        let records = [Part::Thread(record)].into_iter().chain(runs.into_iter().map(Part::Run));
        let ready = records.chain(inbox.into_iter().map(Part::Signal)).collect();
        let logs = logs.into_iter().map(|log| (log.settled().map(Pages::new), log)).collect();
        Ok(Self { archive: archive.clone(), validator, ready, logs, finished: false })
    }

    /// The next part. What is damaged is noted in the validator, and does not stop the walk.
    pub(super) async fn next(&mut self) -> Result<Option<Part>> {
        while self.ready.is_empty() && !self.finished {
            self.read_more().await?;
        }
        Ok(self.ready.pop_front())
    }

    /// As [`next`](Self::next), but the first damage is an error.
    pub(super) async fn next_sound(&mut self) -> Result<Option<Part>> {
        let part = self.next().await?;
        let Some(damage) = self.validator.found.first() else { return Ok(part) };
        self.ensure_unchanged().await?;
        let why =
            format!("{damage}; fork a sound checkpoint to a new thread, or restore the database from a copy");
        Err(Error::new(ErrorKind::Damaged, why))
    }

    async fn read_more(&mut self) -> Result<()> {
        let Some((pages, log)) = self.logs.front_mut() else { return self.finish().await };
        let page = match pages {
            Some(pages) => pages.next(&*self.archive.0, &self.validator.record.id).await?,
            None => None,
        };
        let is_last = page.is_none();
        for entry in page.unwrap_or_else(|| std::mem::take(&mut log.tail)) {
            self.validator.entry(&log.namespace, &entry);
            self.ready.push_back(Part::Entry(log.namespace.clone(), entry));
        }
        if is_last {
            self.logs.pop_front();
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        let mut shapes = Vec::new();
        for (digest, user) in self.validator.shapes.clone() {
            let problem = match self.archive.0.shape(&digest).await {
                Ok(Some(shape)) if shape == Shape::new(&shape.body) && shape.digest == digest => {
                    shapes.push(Part::Shape(shape));
                    continue;
                }
                Err(error) if error.kind() != ErrorKind::Damaged => return Err(error),
                Ok(None) => "missing",
                _ => "damaged",
            };
            self.validator.report(Some(user), format!("the shape {digest} that it needs is {problem}"));
        }
        self.ensure_unchanged().await?;
        self.validator.finish();
        self.ready.extend(shapes);
        self.finished = true;
        Ok(())
    }

    /// Only housekeeping changes what is settled.
    async fn ensure_unchanged(&self) -> Result<()> {
        let (then, version) =
            (&self.validator.record, |record: &ThreadRecord| (record.created_ms, record.revision));
        if self.archive.0.thread(&then.id).await?.is_some_and(|now| version(&now) == version(then)) {
            return Ok(());
        }
        let why =
            format!("thread `{}` was pruned, rolled back or deleted while it was read; try again", then.id);
        Err(Error::new(ErrorKind::Busy, why))
    }
}

/// A signal that was taken between the two reads would be both unread and in a journal, or in neither.
async fn view_with_inbox(archive: &Archive, thread: &ThreadId) -> Result<(ConsistentView, Vec<Signal>)> {
    let taken = |inbox: &[Signal]| inbox.iter().filter(|signal| signal.taken_by.is_some()).count();
    let mut before = archive.inbox(thread).await?;
    for _ in 0..ATTEMPTS {
        let view = ConsistentView::take(&*archive.0, thread).await?;
        let inbox = archive.inbox(thread).await?;
        if taken(&inbox) == taken(&before) {
            return Ok((view, inbox));
        }
        before = inbox;
    }
    Err(Error::new(
        ErrorKind::Busy,
        format!("thread `{thread}` kept taking signals while it was read; try again"),
    ))
}
