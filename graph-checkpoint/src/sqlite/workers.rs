//! The callers' side of the threads that run SQLite.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Sender, unbounded};
use graph_core::{Result, ThreadId};
use tokio::sync::{Mutex, oneshot};

use super::connect::Database;
use super::fault::Fault;
use super::owner::OwnerId;
use super::reader::Reader;
use super::serve::{self, Read, Reply, Request};
use super::writer::{Change, Outcome, Ticket, Writer};
use super::{SqliteBuilder, handoff};

/// As many reads as one load has waiting.
const SHORT_QUEUE: usize = 4;

/// The callers' end of the queues. These are unbounded, so that dropping a claim never waits; every other
/// message has a caller waiting for it. Dropping this ends the threads.
pub(super) struct Workers {
    /// As the user gave it, for messages.
    path: PathBuf,
    /// `None` if read-only.
    pub owner: Option<OwnerId>,
    pub is_encrypted: bool,
    /// Whether an expired item was deleted since a sweep last emptied the log.
    pub has_expired_in_log: AtomicBool,
    next_epoch: AtomicI64,
    requests: Sender<Request>,
    reads: Sender<Read>,
    closed: Mutex<Option<oneshot::Receiver<Outcome>>>,
}

impl Workers {
    pub(super) async fn start(options: SqliteBuilder) -> Result<Self> {
        let (path, is_encrypted) = (options.path.clone(), options.cipher.0.is_some());
        let ((requests, request_queue), (reads, read_queue)) = (unbounded(), unbounded());
        let ((report_open, opened), (report_closed, closed)) = (oneshot::channel(), oneshot::channel());
        let reading = (reads.clone(), read_queue);
        let main = move || serve::run(&options, request_queue, reading, report_open, report_closed);
        let spawned = thread::Builder::new().name("sqlite-writer".into()).spawn(main);
        spawned.map_err(|error| Fault::from(error).at(&path))?;
        let owner = explain(opened.await, &path)?;
        Ok(Self {
            path,
            owner,
            is_encrypted,
            has_expired_in_log: AtomicBool::new(false),
            next_epoch: AtomicI64::new(super::schema::FIRST_EPOCH),
            requests,
            reads,
            closed: Mutex::new(Some(closed)),
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn ticket(&self, thread: &ThreadId) -> Result<Ticket> {
        self.owner.ok_or_else(|| Fault::OpenedReadOnly.at(&self.path))?;
        Ok(Ticket { thread: thread.clone(), epoch: self.next_epoch.fetch_add(1, Ordering::Relaxed) })
    }

    /// Gives the change back, with what the writer has noted in it.
    pub(super) async fn write(&self, ticket: &Ticket, change: Change) -> Result<Change> {
        let write = |reply| Request::Write((ticket.clone(), change), Some(reply));
        self.ask(&self.requests, write, if_next(&self.requests)).await
    }

    pub(super) fn release(&self, ticket: &Ticket) {
        // If the database is closed, the claim has ended with it.
        let _ = self.requests.send(Request::Write((ticket.clone(), Change::Release), None));
    }

    pub(super) async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        let id = thread.clone();
        match self.read(move |reader| reader.live_owner(&id)).await? {
            None => Ok(false),
            // The claim's release may still be in the queue, so ask from behind it.
            ours if ours == self.owner => {
                let id = thread.clone();
                self.on_writer(move |writer| writer.is_claimed(&id)).await
            }
            Some(_) => Ok(true),
        }
    }

    /// Runs `work` in a write transaction of its own.
    pub(super) async fn transaction<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.on_writer(|writer| writer.transaction(work)).await
    }

    pub(super) async fn on_writer<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Writer) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.owner.ok_or_else(|| Fault::OpenedReadOnly.at(&self.path))?;
        let job = |reply: Reply<T>| Request::Job(Box::new(|writer| drop(reply.send(job(writer)))));
        self.ask(&self.requests, job, if_next(&self.requests)).await
    }

    /// Runs `read` on a reader's thread. In a blank database, the answer is the default.
    pub(super) async fn read<T: Default + Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.on_reader(read, if_next(&self.reads)).await
    }

    /// As [`read`](Self::read), for a page of a load. Waking the caller for each would take the reader longer than
    /// reading it.
    pub(super) async fn scan<T: Default + Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.on_reader(read, (self.reads.len() < SHORT_QUEUE).then_some(handoff::SCAN)).await
    }

    async fn on_reader<T: Default + Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, Fault> + Send + 'static,
        patience: Option<Duration>,
    ) -> Result<T> {
        let job = |reply: Reply<T>| -> Read {
            Some(Box::new(move |reader| {
                let answer =
                    reader.has_tables().and_then(|any| if any { read(reader) } else { Ok(T::default()) });
                let _ = reply.send(answer);
            }))
        };
        self.ask(&self.reads, job, patience).await
    }

    pub(super) async fn close(&self) -> Result<()> {
        let _ = self.requests.send(Request::Close);
        let mut closed = self.closed.lock().await;
        let Some(report) = closed.as_mut() else { return Ok(()) };
        let outcome = report.await;
        *closed = None;
        explain(outcome, &self.path)
    }

    /// With `patience`, the caller stays awake that long for the answer.
    async fn ask<M, T>(
        &self,
        queue: &Sender<M>,
        message: impl FnOnce(Reply<T>) -> M,
        patience: Option<Duration>,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        // A closed queue drops the message, and the reply with it.
        let _ = queue.send(message(reply));
        let answer = match patience {
            Some(patience) => handoff::expect_soon(answer, patience).await,
            None => answer.await,
        };
        explain(answer, &self.path)
    }
}

/// Only a message with none before it is answered soon enough to stay awake for.
fn if_next<M>(queue: &Sender<M>) -> Option<Duration> {
    queue.is_empty().then_some(handoff::STEP)
}

fn explain<T>(answer: Result<Result<T, Fault>, oneshot::error::RecvError>, path: &Path) -> Result<T> {
    answer.unwrap_or(Err(Fault::Closed)).map_err(|fault| fault.at(path))
}
